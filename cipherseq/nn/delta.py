"""The gated delta rule (Yang et al., 2025). Each head keeps one matrix S, which maps keys to values:

    S_t = alpha_t S_(t-1) (I - beta_t k_t k_t^T) + beta_t v_t k_t^T,    o_t = S_t q_t.

alpha lets the whole matrix fade, and beta says how far the value under k_t gives way to v_t.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cipherseq.nn.mixers import Mixer
from cipherseq.nn.norm import RMSNorm
from cipherseq.nn.precision import at_least_fp32

SLOW_FADE = 4.0  # added to alpha's gate, which then starts near 0.98 and not at 0.5


class GatedDeltaRule(Mixer):
    """Its state is S, [B, H, d, d], however long the line is. As in the paper, each head's output is normalised."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.key, self.value, self.output = (nn.Linear(width, width) for _ in range(4))
        self.alpha, self.beta = nn.Linear(width, heads), nn.Linear(width, heads)
        self.norm = RMSNorm(width // heads)

    def forward(self, x: Tensor, state: Tensor | None) -> tuple[Tensor, Tensor]:
        q, k, v, alpha, beta = (
            at_least_fp32(layer(x)).unflatten(2, (self.heads, -1)).transpose(1, 2)
            for layer in (self.query, self.key, self.value, self.alpha, self.beta)
        )
        q, k = F.normalize(q, dim=-1), F.normalize(k, dim=-1)
        state = q.new_zeros(len(x), self.heads, q.shape[-1], q.shape[-1]) if state is None else state
        with torch.autocast(x.device.type, enabled=False):  # rounding would add up along the line
            mixed, state = self.recur(q, k, v, F.logsigmoid(alpha + SLOW_FADE), beta.sigmoid(), state)
        return self.output(self.norm(mixed).transpose(1, 2).flatten(2)), state

    def recur(
        self, q: Tensor, k: Tensor, v: Tensor, log_alpha: Tensor, beta: Tensor, state: Tensor
    ) -> tuple[Tensor, Tensor]:
        """q, k and v [B, H, L, d], and the gates [B, H, L, 1] -> ([B, H, L, d], the last S)."""
        outputs = []
        columns = (x.unsqueeze(-1).unbind(2) for x in (q, k, v, log_alpha.exp(), beta))
        for q_t, k_t, v_t, alpha_t, beta_t in zip(*columns, strict=True):
            state = alpha_t * state
            state = state + beta_t * (v_t - state @ k_t) @ k_t.mT
            outputs.append(state @ q_t)
        return torch.stack(outputs, dim=2).squeeze(-1), state
