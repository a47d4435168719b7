"""The gated delta rule on a chunk of tokens at a time, as a few matrix products (Yang et al., 2024).

Each token adds u_t k_t^T to the fading state, where u_t = beta_t (v_t - alpha_t S_(t-1) k_t). Within a chunk, u_t
depends linearly on the earlier u, so one triangular solve gives them all.
"""

import math

import torch
from torch import Tensor

from cipherseq.kernels.guards import needs_plain_form
from cipherseq.nn.delta import GatedDeltaRule

CHUNK = 40  # tokens, at most


class ChunkedDeltaRule(GatedDeltaRule):
    def recur(
        self, q: Tensor, k: Tensor, v: Tensor, log_alpha: Tensor, beta: Tensor, state: Tensor
    ) -> tuple[Tensor, Tensor]:
        if q.shape[2] == 1 or needs_plain_form():
            return super().recur(q, k, v, log_alpha, beta, state)
        outputs, count = [], math.ceil(q.shape[2] / CHUNK)
        for chunk in zip(*(x.chunk(count, dim=2) for x in (q, k, v, log_alpha, beta)), strict=True):
            output, state = self._chunk(*chunk, state=state)
            outputs.append(output)
        return torch.cat(outputs, dim=2), state

    def _chunk(self, *inputs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        q, k, v, log_alpha, beta = inputs
        total = log_alpha.cumsum(2)
        left = total.exp()  # [B, H, C, 1] the share of the first state that is left at each token
        between = (total - total.mT).tril().exp().tril()  # [B, H, C, C] the same from one token to a later one
        overlaps, wanted = beta * between * (k @ k.mT), beta * (v - left * (k @ state.mT))
        u = torch.linalg.solve_triangular(overlaps, wanted, upper=False, unitriangular=True)
        output = left * (q @ state.mT) + (between * (q @ k.mT)) @ u
        return output, left[:, :, -1:] * state + (u.mT * between[:, :, -1:]) @ k
