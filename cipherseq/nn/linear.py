"""The affine layer."""

from torch import nn

Linear = nn.Linear
