"""H-Net (Hwang, Wang and Gu, 2025) with one stage: a decoder-only model that learns where to cut its bytes.

A small encoder gives each byte a state h. The main network runs only on the bytes at which the router opens a chunk,
and a small decoder predicts the next byte from its outputs and from h. d is the local width, D the main one, and N the
most chunks in a row.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cipherseq.errors import require
from cipherseq.markers import PAD
from cipherseq.models.decoder import Decoder
from cipherseq.nn.cache import Cache
from cipherseq.nn.losses import add_loss
from cipherseq.nn.parts import Parts, Place
from cipherseq.nn.pattern import ABSENT, byte_positions
from cipherseq.nn.precision import at_least_fp32
from cipherseq.protocol import take_columns

SUREST = 1 - 1e-4


class Router(nn.Module):
    """p_t = (1 - cos(A h_(t-1), B h_t)) / 2, so a chunk opens where a byte's state turns away from the last one."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.a, self.b = nn.Parameter(torch.eye(width)), nn.Parameter(torch.eye(width))

    def forward(self, h: Tensor, before: Tensor, positions: Tensor) -> Tensor:
        """h and the states before them [..., d] at positions [...] -> p [..., 1], which is 1 at the line's start."""
        cosine = F.cosine_similarity(at_least_fp32(before @ self.a), at_least_fp32(h @ self.b), dim=-1)
        return ((1 - cosine) / 2).masked_fill(positions == 0, 1).unsqueeze(-1)


def ratio_loss(p: Tensor, real: Tensor, length: float) -> Tensor:
    """p and real [B, L]. It pushes the mean p towards whichever side brings the share of openings to 1 / `length`."""
    share, mean = (((one * real).sum() / real.sum()) for one in (p > 0.5, p))
    return length / (length - 1) * ((length - 1) * share * mean + (1 - share) * (1 - mean))


def smoothed(z: Tensor, p: Tensor, last: Tensor) -> Tensor:
    """s_j = P_j z_j + (1 - P_j) s_(j-1). A doubtful opening changes little, which gives the router a gradient."""
    p = p.clamp(1 - SUREST, SUREST)
    return p * z + (1 - p) * last


@dataclass
class Progress:
    encoder: Cache
    main: Cache
    decoder: Cache
    h: Tensor  # [R, d] of the latest byte
    s: Tensor  # [R, d] of the latest opening


class HNet(Decoder):
    def __init__(
        self,
        source_widths: Sequence[float],
        target_widths: Sequence[float],
        *,
        parts: Parts,
        layers: int,
        local_width: int,
        local_heads: int,
        local_feedforward: int,
        local_layers: int,
        chunk_length: float,
        ratio_weight: float,
        tie_embeddings: str = "none",
    ) -> None:
        require(parts.width >= local_width, f"model.width must be at least model.local_width, which is {local_width}.")
        require(chunk_length > 1, f"model.chunk_length must be above 1, not {chunk_length}.")
        local = replace(parts, width=local_width, heads=local_heads, feedforward=local_feedforward)
        super().__init__(
            source_widths, target_widths, parts=local, decoder_layers=local_layers, tie_embeddings=tie_embeddings
        )
        self.chunk_length, self.ratio_weight = chunk_length, ratio_weight
        self.encoder = local.stack(local, Place("encoder", True, local_layers), cross=False)
        self.router = Router(local_width)
        self.widening = nn.Parameter(torch.zeros(parts.width - local_width))
        self.main = parts.stack(parts, Place("main", True, layers), cross=False)
        self.skip = nn.Parameter(torch.zeros(local_width, local_width))  # W

    def widened(self, h: Tensor) -> Tensor:
        """[..., d] -> [..., D]."""
        return torch.cat([h, self.widening.expand(*h.shape[:-1], -1)], dim=-1)

    def route(self, x: Tensor, ids: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """x [B, L, d] -> (h [B, L, d], p [B, L, 1], whether each byte opens a chunk [B, L])."""
        positions = byte_positions(ids)
        h = self.encoder(x, positions, ids)
        p = self.router(h, h.roll(1, dims=1), positions)
        return h, p, (p.squeeze(2) > 0.5) & (ids != PAD)

    def read_line(self, x: Tensor, ids: Tensor) -> Tensor:
        h, p, opens = self.route(x, ids)
        add_loss("ratio", ratio_loss(p.squeeze(2), ids != PAD, self.chunk_length), self.ratio_weight)
        # Down: the places of each row's openings [B, N], and then padding.
        places = (~opens).int().argsort(dim=1, stable=True)[:, : int(opens.sum(1).max())]
        z = self.main(self.widened(take_columns(h, places)), places.masked_fill(~opens.gather(1, places), ABSENT))
        # Up: each byte takes the s of the latest opening.
        s = [torch.zeros_like(h[:, 0])]
        for z_j, p_j in zip(z[..., : h.shape[2]].unbind(1), take_columns(p, places).unbind(1), strict=True):
            s.append(smoothed(z_j, p_j, s[-1]))
        latest = take_columns(torch.stack(s, dim=1), opens.cumsum(1))
        c = torch.maximum(p, 1 - p)  # it counts as 1, and keeps its gradient
        return self.decoder(latest * (1 + (c - c.detach())) + h @ self.skip, byte_positions(ids), ids)

    def openings(self, source: Tensor, target_in: Tensor) -> tuple[Tensor, Tensor]:
        """-> (the ids of the joined line [B, L], True where one of them opens a chunk)."""
        x, ids = self.joined(source, target_in)
        return ids, self.route(x, ids)[2]

    def facts(self, source: Tensor, target_in: Tensor) -> dict[str, float]:
        ids, opens = self.openings(source, target_in)
        return {"chunk_length": float((ids != PAD).sum() / opens.sum())}

    def new_cache(self, rows: int, device: torch.device) -> Progress:
        encoder, main, decoder = (stack.start(rows, device) for stack in (self.encoder, self.main, self.decoder))
        zeros = self.skip.new_zeros(rows, len(self.skip))
        return Progress(encoder, main, decoder, h=zeros, s=zeros)

    def read_token(self, x: Tensor, positions: Tensor, ids: Tensor, cache: Progress, idle: Tensor | None) -> Tensor:
        h = self.encoder.step(x, positions, ids, cache.encoder)
        p = self.router(h, cache.h, positions)
        real = torch.ones_like(p, dtype=torch.bool) if idle is None else ~idle.unsqueeze(1)
        cache.h, opens = torch.where(real, h, cache.h), real & (p > 0.5)
        if opens.any():  # the main network steps in every row, and forgets that in those that open nothing
            z = self.main.step(self.widened(h), positions, None, cache.main)
            cache.main.forget_latest(~opens.squeeze(1))
            cache.s = torch.where(opens, smoothed(z[:, : h.shape[1]], p, cache.s), cache.s)
        if idle is not None:
            cache.encoder.forget_latest(idle)
        return super().read_token(cache.s + h @ self.skip, positions, ids, cache.decoder, idle)
