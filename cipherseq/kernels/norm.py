"""Both norms through torch's fused kernels."""

import torch.nn.functional as F
from torch import Tensor

from cipherseq.nn.norm import LayerNorm, RMSNorm
from cipherseq.nn.precision import at_least_fp32


class FusedLayerNorm(LayerNorm):
    def forward(self, x: Tensor) -> Tensor:
        x, weight = at_least_fp32(x), self.weight
        if x.dtype != weight.dtype:
            return super().forward(x)
        return F.layer_norm(x, weight.shape, weight, self.bias, self.eps)


class FusedRMSNorm(RMSNorm):
    def forward(self, x: Tensor) -> Tensor:
        x, weight = at_least_fp32(x), self.weight
        if x.dtype != weight.dtype:
            return super().forward(x)
        return F.rms_norm(x, weight.shape, weight, self.eps)
