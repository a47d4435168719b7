"""All that exists only for speed. `fuse` swaps it into a built model.

Each fast form is a subclass of a plain one. It has the same parameters and gives the same results, and
wherever it could not, it calls the plain form.
"""

from typing import TypeVar

from torch import nn

from cipherseq.kernels.attention import FusedDotProduct
from cipherseq.kernels.delta import ChunkedDeltaRule
from cipherseq.kernels.dropout import FastDropout
from cipherseq.kernels.linear import FastLinear
from cipherseq.kernels.norm import FusedLayerNorm, FusedRMSNorm
from cipherseq.kernels.recurrent import FusedRNN
from cipherseq.kernels.rope import CompilableRoPE
from cipherseq.kernels.stack import FastStack
from cipherseq.models.base import Model

FAST_FORMS = (
    FastLinear,
    FastDropout,
    FusedLayerNorm,
    FusedRMSNorm,
    FusedDotProduct,
    FastStack,
    FusedRNN,
    ChunkedDeltaRule,
    CompilableRoPE,
)
Module = TypeVar("Module", bound=nn.Module)


def fuse(model: Module) -> Module:
    """Give every plain module its fast form, in place. A user's subclass of a plain module is left alone."""
    fast_form_of = {form.__base__: form for form in FAST_FORMS}
    for module in model.modules():
        # Changing the class keeps the parameters, their names and ties, and any hooks.
        module.__class__ = fast_form_of.get(type(module), type(module))
        if isinstance(module, Model):
            module.fused = True
    return model
