"""The Byte Latent Transformer (Pagnoni et al., 2024) as an encoder-decoder.

Bytes pass a small local encoder and are pooled into patches. The global transformer runs on patches. A
small local decoder turns the latest completed patch back into bytes. d is the local width, D the global
one, and P the slots of a patch.

By default, the local decoder adds one slice of that patch to a fresh embedding of each byte. The paper's starts from
the local encoder's byte states and cross-attends to all the slices, which is `local_decoder="cross_attention"`.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from cipherseq.errors import require
from cipherseq.markers import PAD
from cipherseq.models.base import Model, counts_characters
from cipherseq.nn.cache import Cache, Memory
from cipherseq.nn.embedding import Embedding, HashedNgrams
from cipherseq.nn.parts import Parts, Place
from cipherseq.nn.patch_attention import PatchAttention
from cipherseq.nn.pattern import ABSENT, byte_positions
from cipherseq.nn.pooling import POOLINGS, Pooling, Unpool
from cipherseq.nn.stack import BeforeBlock
from cipherseq.patching.entropy import EntropyPatcher
from cipherseq.patching.layout import PatchLayout, places_in_patch
from cipherseq.patching.patcher import Patcher

Encoded = tuple[Memory, Memory | None]  # the source as the global decoder reads it, and the local one if at all


class LocalEncoder(nn.Module):
    """One side's way from bytes to patches."""

    def __init__(
        self,
        vocabulary: int,
        layers: int,
        local: Parts,
        global_width: int,
        patcher: Callable[[], Patcher],
        pooling: str,
        ngram_sizes: Sequence[int],
        ngram_buckets: int,
        causal: bool,
    ) -> None:
        super().__init__()
        require(pooling in POOLINGS, f"model.pooling must be one of {', '.join(POOLINGS)}, not {pooling!r}.")
        self.embedding = Embedding(vocabulary, local.width, local.embedding_init)
        self.ngrams = HashedNgrams(ngram_sizes, ngram_buckets, local.width) if ngram_sizes else None
        self.stack = local.stack(local, Place("target" if causal else "source", causal, layers), cross=False)
        self.patcher = patcher()
        self.pool = POOLINGS[pooling](local.width, global_width, self.patcher.longest)
        self.lookback = max([self.patcher.lookback, *ngram_sizes])

    def embed(self, ids: Tensor) -> Tensor:
        return self.embedding(ids) + self.ngrams(ids) if self.ngrams else self.embedding(ids)

    def forward(self, ids: Tensor) -> tuple[Tensor, Tensor, PatchLayout]:
        """ids [B, L] -> (byte states [B, L, d], patches [B, N, D], their layout)."""
        states = self.stack(self.embed(ids), byte_positions(ids), ids)
        count = self.patcher.patches_in(ids.shape[1])
        layout = PatchLayout(self.patcher.closes(ids), ids != PAD, self.pool.slots, self.pool.ring, count)
        return states, self.pool(layout.group(states), layout.mask), layout


class LocalDecoder(nn.Module):
    """The way back from patches to bytes. Each byte reads only the latest patch that is complete."""

    def __init__(
        self, vocabulary: int, layers: int, local: Parts, global_width: int, pool: Pooling, form: str, cross: bool
    ) -> None:
        super().__init__()
        require(
            form in ("added", "cross_attention"), f"model.local_decoder must be added or cross_attention, not {form!r}."
        )
        attends = form == "cross_attention"
        self.unpool = Unpool(global_width, local.width, pool.slots, pool.keeps_slots or attends)
        self.embedding = None if attends else Embedding(vocabulary, local.width, local.embedding_init)
        place = Place("local_decoder", True, layers)
        self.patch_attentions = nn.ModuleList(
            PatchAttention(local.at(replace(place, layer=layer), "patch")) for layer in range(layers if attends else 0)
        )
        self.stack = local.stack(local, place, cross=cross)

    def forward(
        self, ids: Tensor, states: Tensor, slices: Tensor, layout: PatchLayout, source: Memory | None
    ) -> Tensor:
        """ids [B, T], the local encoder's states [B, T, d] and the unpooled patches [B, N, P, d] -> [B, T, d]."""
        positions = byte_positions(ids)
        if self.embedding:
            return self.stack(self.embedding(ids) + layout.from_latest(slices), positions, ids, source)
        return self.stack(states, positions, ids, source, self._attending_to(layout.all_of_latest(slices)))

    def step(self, ids: Tensor, states: Tensor, slices: Tensor, slot: Tensor, position: Tensor, cache: Cache) -> Tensor:
        """The same for one byte a row: ids [R], states [R, d], and the latest patch [R, P, d] -> [R, d]."""
        if self.embedding:
            rows = torch.arange(len(ids), device=ids.device)
            return self.stack.step(self.embedding(ids) + slices[rows, slot], position, ids, cache)
        return self.stack.step(states, position, ids, cache, self._attending_to(slices))

    def _attending_to(self, slices: Tensor) -> BeforeBlock:
        """slices [bytes, P, d] of each byte's latest completed patch."""
        return lambda layer, x: self.patch_attentions[layer](x, slices)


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
        source_widths: Sequence[float],
        target_widths: Sequence[float],
        *,
        # The global transformer, on patches.
        parts: Parts,
        encoder_layers: int,
        decoder_layers: int,
        position_unit: str = "character",
        # The local encoders and the local decoder, on bytes.
        local_width: int,
        local_heads: int,
        local_feedforward: int,
        local_layers: int,
        source_layers: int | None = None,
        ngram_sizes: Sequence[int] = (),
        ngram_buckets: int = 4096,
        # From bytes to patches, and back.
        patcher: Callable[[], Patcher],
        pooling: str = "slots",
        local_decoder: str = "added",
        source_bytes: bool = False,
        blind_start: bool = False,
    ) -> None:
        super().__init__()
        self.by_character, self.source_bytes = counts_characters(position_unit), source_bytes
        width, local = parts.width, replace(parts, width=local_width, heads=local_heads, feedforward=local_feedforward)
        both_sides = local, width, patcher, pooling, ngram_sizes, ngram_buckets
        source_ids, target_ids = len(source_widths), len(target_widths)

        # Bytes to patches. The target's side is causal, or a patch would hold bytes that decoding has yet to write.
        self.source = LocalEncoder(source_ids, source_layers or local_layers, *both_sides, causal=False)
        self.target = LocalEncoder(target_ids, local_layers, *both_sides, causal=True)
        # Patches to patches.
        self.encoder = parts.stack(parts, Place("encoder", False, encoder_layers), cross=False)
        self.decoder = parts.stack(parts, Place("decoder", True, decoder_layers), cross=True)
        self.start_patch = nn.Parameter(torch.zeros(width)) if blind_start else None
        # Patches to bytes.
        self.local_decoder = LocalDecoder(
            target_ids, local_layers, local, width, self.target.pool, form=local_decoder, cross=source_bytes
        )
        self.head = nn.Linear(local_width, target_ids)

    def fit(self, sources: Iterable[list[int]], targets: Iterable[list[int]]) -> None:
        # One table a side: English statistics say nothing about cipher bytes.
        self.source.patcher.fit(sources)
        self.target.patcher.fit(targets)

    def facts(self, source: Tensor, target_in: Tensor) -> dict[str, float]:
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
        return memory, self.local_decoder.stack.read(states, byte_positions(source)) if self.source_bytes else None

    def _context(self, outputs: Tensor, positions: Tensor) -> Tensor:
        """Global outputs [..., D] at positions [...] -> [..., P, d] for the bytes that follow each."""
        if self.start_patch is not None:
            outputs = torch.where((positions == 0).unsqueeze(-1), self.start_patch, outputs)
        return self.local_decoder.unpool(outputs)

    def forward(self, source: Tensor, target_in: Tensor) -> Tensor:
        """source [B, S], target_in [B, T] -> logits [B, T, V]."""
        return self.decode(self.encode(source), target_in)

    def decode(self, encoded: Encoded, target_in: Tensor) -> Tensor:
        """The decoder's half of `forward`."""
        memory, byte_memory = encoded
        states, patches, layout = self.target(target_in)
        # A target patch stands at its last byte, which is where the text that it predicts begins.
        positions = self._patch_positions(layout.starts + layout.lengths - 1, layout)
        context = self._context(self.decoder(patches, positions, memory=memory), positions)
        return self.head(self.local_decoder(target_in, states, context, layout, byte_memory))

    def start(self, source: Tensor) -> Progress:
        rows, device, (memory, byte_memory) = len(source), source.device, self.encode(source)
        zeros, slots = source.new_zeros(rows), self.head.weight.new_zeros(rows, *self.local_decoder.unpool.shape)
        return Progress(
            local_encoder=self.target.stack.start(rows, device),
            global_decoder=self.decoder.start(rows, device, memory),
            local_decoder=self.local_decoder.stack.start(rows, device, byte_memory),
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
        x = self.target.stack.step(self.target.embed(state.recent)[:, -1], state.position, tokens, state.local_encoder)
        state.open_states = state.open_states.index_put((rows, self._slot(state)), x)
        state.open_length = state.open_length + 1
        closes = self.target.patcher.closes_now(state.recent, state.open_length)
        if closes.any():
            self._close_patches(closes, state)

        x = self.local_decoder.step(tokens, x, state.context, self._slot(state), state.position, state.local_decoder)
        state.position = state.position + 1
        return self.head(x), state

    def _slot(self, state: Progress) -> Tensor:
        return state.position % self.target.pool.slots if self.target.pool.ring else state.open_length

    def _close_patches(self, closes: Tensor, state: Progress) -> None:
        """Run the global decoder on every row, and keep its result in the rows where closes [R] is True."""
        pool, starts = self.target.pool, state.position + 1 - state.open_length
        used = places_in_patch(starts, pool.slots, pool.ring) < state.open_length.unsqueeze(1)
        positions = state.position if self.by_character else state.patches
        outputs = self.decoder.step(pool(state.open_states, used), positions, None, state.global_decoder)
        state.global_decoder.forget_latest(~closes)

        closed = closes.view(-1, 1, 1)
        state.context = torch.where(closed, self._context(outputs, positions), state.context)
        state.open_states = state.open_states.masked_fill(closed, 0)
        state.open_length = state.open_length.masked_fill(closes, 0)
        state.patches = state.patches + closes
