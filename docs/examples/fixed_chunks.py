"""H-Net with a chunk at every n-th byte. It shows what the router and its smoothing are worth."""

from torch import nn

from cipherseq.models.hnet import HNet


class EveryNth(nn.Module):
    def __init__(self, n):
        super().__init__()
        self.n = n

    def forward(self, h, before, positions):
        """h [..., d] at positions [...] -> p [..., 1], which is 1 where a chunk opens and else 0."""
        return (positions % self.n == 0).to(h.dtype).unsqueeze(-1)


class FixedChunks(HNet):
    def __init__(self, *args, **settings):
        super().__init__(*args, **settings)
        self.router = EveryNth(round(self.chunk_length))
