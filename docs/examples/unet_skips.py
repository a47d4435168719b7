"""Each block of the second half adds, by a learned weight, the input of its mirror in the first half."""

import torch

from cipherseq.nn.stack import Stack


class UNetSkips(Stack):
    def __init__(self, parts, place, cross):
        super().__init__(parts, place, cross)
        self.weights = torch.nn.Parameter(torch.ones(place.layers // 2))

    def connect(self, x, layers):
        inputs = []
        for depth, layer in enumerate(layers):
            mirror = len(layers) - 1 - depth
            if mirror < depth:
                x = x + self.weights[mirror] * inputs[mirror]
            inputs.append(x)
            x = layer(x)
        return x
