"""Attention of a recurrent decoder over all the encoder's states (Bahdanau et al., 2015).

It has the form of Luong et al. (2015): the scores are products, and the context joins the decoder's output and not
its next input. So training still runs the decoder over a whole line at once.
"""

import torch
from torch import Tensor, nn

from cipherseq.nn.attention import ScaledDotProduct
from cipherseq.nn.pattern import Pattern

Source = tuple[Tensor, Tensor, Tensor]  # keys [B, S, cells], states [B, S, cells], and [B, S] False on padding


class SourceAttention(nn.Module):
    def __init__(self, cells: int) -> None:
        super().__init__()
        self.key = nn.Linear(cells, cells, bias=False)
        self.product = ScaledDotProduct(0.0)
        self.output = nn.Linear(2 * cells, cells)

    def read(self, states: Tensor, real: Tensor) -> Source:
        return self.key(states), states, real

    def forward(self, hidden: Tensor, source: Source) -> Tensor:
        """The decoder's outputs [B, T, cells] -> the same, each mixed with what it finds in the source."""
        keys, states, real = source
        pattern = Pattern(real[:, None, None, :])
        context = self.product(hidden.unsqueeze(1), keys.unsqueeze(1), states.unsqueeze(1), pattern).squeeze(1)
        return self.output(torch.cat([hidden, context], dim=-1)).tanh()
