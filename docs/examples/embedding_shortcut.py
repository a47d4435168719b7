"""Each block's input is a learned mix of the stream and the first embedding."""

import torch

from cipherseq.nn.stack import Stack


class EmbeddingShortcut(Stack):
    def __init__(self, parts, place, cross):
        super().__init__(parts, place, cross)
        self.of_stream = torch.nn.Parameter(torch.ones(place.layers))
        self.of_first = torch.nn.Parameter(torch.zeros(place.layers))

    def connect(self, x, layers):
        first = x
        for of_stream, of_first, layer in zip(self.of_stream, self.of_first, layers, strict=True):
            x = layer(of_stream * x + of_first * first)
        return x
