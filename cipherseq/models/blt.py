"""The Byte Latent Transformer (Pagnoni et al., 2024) as an encoder-decoder.

Bytes pass a small local encoder and are pooled into patches. The global transformer runs on patches. A
small local decoder turns the latest completed patch back into bytes. d is the local width, D the global
one, and P the slots of a patch.

By default, the local decoder adds one slice of that patch to a fresh embedding of each byte. The paper's starts from
the local encoder's byte states and cross-attends to all the slices, which is `local_decoder="cross_attention"`.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from cipherseq.errors import require
from cipherseq.models.base import Model, counts_characters
from cipherseq.nn.blocks import Parts
from cipherseq.nn.cache import Cache, Memory
from cipherseq.nn.embedding import Embedding, HashedNgrams
from cipherseq.nn.feedforward import GELU
from cipherseq.nn.patch_attention import PatchAttention
from cipherseq.nn.pattern import ABSENT, byte_positions
from cipherseq.nn.pooling import POOLINGS, Pooling, Unpool
from cipherseq.nn.residual import PreNorm
from cipherseq.nn.stack import BeforeBlock, Stack
from cipherseq.patching.entropy import EntropyPatcher
from cipherseq.patching.layout import PatchLayout, places_in_patch
from cipherseq.patching.patcher import Patcher
from cipherseq.protocol import PAD

Encoded = tuple[Memory, Memory | None]  # the source as the global decoder reads it, and the local one if at all


class LocalEncoder(nn.Module):
    """One side's way from bytes to patches."""

    def __init__(
        self,
        embedding: Embedding,
        ngrams: HashedNgrams | None,
        stack: Stack,
        patcher: Patcher,
        pool: Pooling,
    ) -> None:
        super().__init__()
        self.embedding, self.ngrams, self.stack, self.patcher, self.pool = (embedding, ngrams, stack, patcher, pool)
        self.lookback = max([patcher.lookback, *(ngrams.sizes if ngrams else [])])

    def embed(self, ids: Tensor) -> Tensor:
        return self.embedding(ids) + self.ngrams(ids) if self.ngrams else self.embedding(ids)

    def forward(self, ids: Tensor, start: int = 0) -> tuple[Tensor, Tensor, PatchLayout]:
        """ids [B, L] -> (byte states [B, L, d], patches [B, N, D], their layout)."""
        states = self.stack(self.embed(ids), byte_positions(ids, start))
        layout = PatchLayout(self.patcher.closes(ids), ids != PAD, self.pool.slots, self.pool.ring)
        return states, self.pool(layout.group(states), layout.mask), layout


@dataclass
class Progress:
    """Where each hypothesis stands. Rows close their patches at different steps."""

    local_encoder: Cache
    global_decoder: Cache
    local_decoder: Cache
    recent: Tensor  # [R, lookback] the latest ids
    position: Tensor  # [R] of the next byte
    patches: Tensor  # [R] completed so far
    open_length: Tensor  # [R] bytes in the open patch
    open_states: Tensor  # [R, P, d] their states
    context: Tensor  # [R, P, d] the latest completed patch, unpooled


class ByteLatentTransformer(Model):
    needs_bytes = True

    def __init__(
        self,
        source_widths: Sequence[int],
        target_widths: Sequence[int],
        *,
        positional: Callable[..., Any],
        attention: Callable[..., Any],
        norm: Callable[..., Any],
        patcher: Callable[[], Patcher],
        width: int,
        heads: int,
        feedforward: int,
        encoder_layers: int,
        decoder_layers: int,
        local_width: int,
        local_heads: int,
        local_feedforward: int,
        local_layers: int,
        source_layers: int | None = None,
        pooling: str = "slots",
        ngram_sizes: Sequence[int] = (),
        ngram_buckets: int = 4096,
        source_bytes: bool = False,
        blind_start: bool = False,
        local_decoder: str = "added",
        ffn: Callable[..., Any] = GELU,
        residual: Callable[..., Any] = PreNorm,
        qk_norm: bool = False,
        dropout: float = 0.0,
        attention_dropout: float = 0.0,
        window: int | None = None,
        position_unit: str = "character",
        embedding_init: str = "scaled",
    ) -> None:
        super().__init__()
        require(pooling in POOLINGS, f"model.pooling must be one of {', '.join(POOLINGS)}, not {pooling!r}.")
        require(all(n >= 1 for n in ngram_sizes), "model.ngram_sizes must be positive, such as [3,4,5].")
        require(
            local_decoder in ("added", "cross_attention"),
            f"model.local_decoder must be added or cross_attention, not {local_decoder!r}.",
        )
        as_the_paper = local_decoder == "cross_attention"
        parts = Parts(positional, attention, norm, dropout, attention_dropout, window, ffn, residual, qk_norm)
        self.by_character = counts_characters(position_unit)

        def local_stack(layers: int, causal: bool, cross: bool = False) -> Stack:
            return Stack(local_width, local_heads, local_feedforward, layers, parts, causal, cross)

        def local_encoder(vocabulary: int, layers: int, causal: bool) -> LocalEncoder:
            rule = patcher()
            return LocalEncoder(
                Embedding(vocabulary, local_width, embedding_init),
                HashedNgrams(ngram_sizes, ngram_buckets, local_width) if ngram_sizes else None,
                local_stack(layers, causal),
                rule,
                POOLINGS[pooling](local_width, width, rule.longest),
            )

        self.source = local_encoder(len(source_widths), source_layers or local_layers, causal=False)
        # Causal, or each patch would be trained on bytes that decoding has not produced yet.
        self.target = local_encoder(len(target_widths), local_layers, causal=True)
        self.encoder = Stack(width, heads, feedforward, encoder_layers, parts)
        self.decoder = Stack(width, heads, feedforward, decoder_layers, parts, causal=True, cross=True)
        self.unpool = Unpool(width, local_width, self.target.pool.slots, self.target.pool.keeps_slots or as_the_paper)
        self.start_patch = nn.Parameter(torch.zeros(width)) if blind_start else None
        self.byte_embedding = None if as_the_paper else Embedding(len(target_widths), local_width, embedding_init)
        self.patch_attentions = nn.ModuleList(
            PatchAttention(local_width, local_heads, parts) for _ in range(local_layers if as_the_paper else 0)
        )
        self.local_decoder = local_stack(local_layers, causal=True, cross=source_bytes)
        self.source_bytes = source_bytes
        self.head = nn.Linear(local_width, len(target_widths))

    def fit(self, sources: Iterable[list[int]], targets: Iterable[list[int]]) -> None:
        # One table a side: English statistics say nothing about cipher bytes.
        self.source.patcher.fit(sources)
        self.target.patcher.fit(targets)

    def facts(self) -> dict[str, float]:
        return {
            f"{name}_patch_length": float(side.patcher.achieved_length)
            for name, side in (("source", self.source), ("target", self.target))
            if isinstance(side.patcher, EntropyPatcher)
        }

    def _patch_positions(self, offsets: Tensor, layout: PatchLayout) -> Tensor:
        if not self.by_character:
            offsets = torch.arange(offsets.shape[1], device=offsets.device).expand_as(offsets)
        return offsets.masked_fill(layout.lengths == 0, ABSENT)

    def encode(self, source: Tensor) -> Encoded:
        states, patches, layout = self.source(source)
        positions = self._patch_positions(layout.starts, layout)
        memory = self.decoder.read(self.encoder(patches, positions), positions)
        return memory, self.local_decoder.read(states, byte_positions(source)) if self.source_bytes else None

    def _context(self, outputs: Tensor, positions: Tensor) -> Tensor:
        """Global outputs [..., D] at positions [...] -> [..., P, d] for the bytes that follow each."""
        if self.start_patch is not None:
            outputs = torch.where((positions == 0).unsqueeze(-1), self.start_patch, outputs)
        return self.unpool(outputs)

    def _attending_to(self, slices: Tensor) -> BeforeBlock:
        """For the paper's local decoder: slices [bytes, P, d] of each byte's latest completed patch."""
        return lambda layer, x: self.patch_attentions[layer](x, slices)

    def forward(self, source: Tensor, target_in: Tensor) -> Tensor:
        """source [B, S], target_in [B, T] -> logits [B, T, V]."""
        return self.decode(self.encode(source), target_in)

    def decode(self, encoded: Encoded, target_in: Tensor, start: int = 0) -> Tensor:
        """The decoder's half of `forward`, for a target whose first byte stands at offset `start`."""
        memory, byte_memory = encoded
        states, patches, layout = self.target(target_in, start)
        # A target patch stands at its last byte, which is where the text that it predicts begins.
        positions = self._patch_positions(start + layout.starts + layout.lengths - 1, layout)
        context = self._context(self.decoder(patches, positions, memory), positions)
        if self.byte_embedding:
            x, before = self.byte_embedding(target_in) + layout.from_latest(context), None
        else:
            x, before = states, self._attending_to(layout.all_of_latest(context))
        return self.head(self.local_decoder(x, byte_positions(target_in, start), byte_memory, before))

    def start(self, source: Tensor) -> Progress:
        rows, device, (memory, byte_memory) = len(source), source.device, self.encode(source)
        zeros, slots = source.new_zeros(rows), self.head.weight.new_zeros(rows, *self.unpool.shape)
        return Progress(
            local_encoder=self.target.stack.start(rows, device),
            global_decoder=self.decoder.start(rows, device, memory),
            local_decoder=self.local_decoder.start(rows, device, byte_memory),
            recent=source.new_full((rows, self.target.lookback), PAD),
            position=zeros,
            patches=zeros,
            open_length=zeros,
            open_states=slots,
            context=slots,
        )

    def step(self, tokens: Tensor, state: Progress) -> tuple[Tensor, Progress]:
        """The latest bytes [R] -> (logits [R, V] for the next ones, the new state)."""
        rows = torch.arange(len(tokens), device=tokens.device)
        state.recent = torch.cat([state.recent[:, 1:], tokens.unsqueeze(1)], dim=1)
        x = self.target.stack.step(self.target.embed(state.recent)[:, -1], state.position, state.local_encoder)
        state.open_states = state.open_states.index_put((rows, self._slot(state)), x)
        state.open_length = state.open_length + 1
        closes = self.target.patcher.closes_now(state.recent, state.open_length)
        if closes.any():
            self._close_patches(closes, state)

        if self.byte_embedding:
            x, before = self.byte_embedding(tokens) + state.context[rows, self._slot(state)], None
        else:
            before = self._attending_to(state.context)
        x = self.local_decoder.step(x, state.position, state.local_decoder, before)
        state.position = state.position + 1
        return self.head(x), state

    def _slot(self, state: Progress) -> Tensor:
        return state.position % self.target.pool.slots if self.target.pool.ring else state.open_length

    def _close_patches(self, closes: Tensor, state: Progress) -> None:
        """Run the global decoder on every row, and keep its result in the rows where closes [R] is True."""
        pool, starts = self.target.pool, state.position + 1 - state.open_length
        used = places_in_patch(starts, pool.slots, pool.ring) < state.open_length.unsqueeze(1)
        positions = state.position if self.by_character else state.patches
        outputs = self.decoder.step(pool(state.open_states, used), positions, state.global_decoder)
        state.global_decoder.forget_latest(~closes)

        closed = closes.view(-1, 1, 1)
        state.context = torch.where(closed, self._context(outputs, positions), state.context)
        state.open_states = state.open_states.masked_fill(closed, 0)
        state.open_length = state.open_length.masked_fill(closes, 0)
        state.patches = state.patches + closes
