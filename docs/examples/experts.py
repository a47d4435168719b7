"""A mixture of experts (Fedus et al., 2022): each token goes to its best few of several feed-forwards."""

import torch

from cipherseq.nn.feedforward import GELU
from cipherseq.nn.losses import add_loss


class Experts(torch.nn.Module):
    def __init__(self, width, hidden, dropout, place, count, best):
        super().__init__()
        self.shared, self.best = place.shared, best
        self.router = torch.nn.Linear(width, count)
        self.experts = torch.nn.ModuleList(GELU(width, hidden, dropout) for _ in range(count))

    def forward(self, x):
        tokens, real = x.flatten(0, 1), self.shared.real.flatten()
        chances = self.router(tokens).softmax(-1)  # [B * L, experts]
        chosen = torch.zeros_like(chances).scatter(1, chances.topk(self.best).indices, 1)
        shares = chosen[real].mean(0) / self.best
        add_loss("balance", len(self.experts) * (shares * chances[real].mean(0)).sum(), weight=0.01)
        mixed = torch.zeros_like(tokens)
        for number, expert in enumerate(self.experts):
            rows = chosen[:, number].nonzero().squeeze(1)
            mixed = mixed.index_add(0, rows, (chances[rows, number, None] * expert(tokens[rows])).to(x.dtype))
        return mixed.view_as(x)
