"""All that exists only for speed. `fuse` swaps it into a built model.

Each fast form is a subclass of a plain one. It has the same parameters and gives the same results, and
wherever it could not, it calls the plain form. One whose plain form has been edited is left out.
"""

from typing import TypeVar

from torch import nn

from cipherseq.edits import FORMULAS, edits
from cipherseq.kernels.attention import FusedDotProduct
from cipherseq.kernels.delta import ChunkedDeltaRule
from cipherseq.kernels.dropout import FastDropout
from cipherseq.kernels.linear import FastLinear
from cipherseq.kernels.norm import FusedLayerNorm, FusedRMSNorm
from cipherseq.kernels.recurrent import FusedRNN
from cipherseq.kernels.stack import FastStack
from cipherseq.models.base import Model
from cipherseq.nn.stack import Stack

# Each fast form of a layer, and the files whose code it stands in for.
FAST_FORMS: dict[type[nn.Module], tuple[str, ...]] = {
    FastLinear: (),
    FastDropout: (),
    FusedLayerNorm: ("nn/norm.py",),
    FusedRMSNorm: ("nn/norm.py",),
    FusedDotProduct: ("nn/attention.py", "nn/pattern.py"),
    FusedRNN: ("nn/recurrent.py",),
    ChunkedDeltaRule: ("nn/delta.py",),
}
# FastStack and decoding in passes only call these, as they would a user's own part, so they follow an edit.
POSITION_WISE = {"nn/feedforward.py", "nn/norm.py", "nn/residual.py"}
Module = TypeVar("Module", bound=nn.Module)


def fuse(model: Module) -> Module:
    """Give every plain module its fast form, in place. A user's subclass of a plain module is left alone."""
    edited = edits(FORMULAS).keys() - {"search/parallel.py"}  # which is itself a fast form
    usable = (form for form, files in FAST_FORMS.items() if edited.isdisjoint(files))
    fast_form_of = {form.__base__: form for form in usable}
    if stacks_follow := edited <= POSITION_WISE:
        fast_form_of[Stack] = FastStack
    for module in model.modules():
        # Changing the class keeps the parameters, their names and ties, and any hooks.
        module.__class__ = fast_form_of.get(type(module), type(module))
        if isinstance(module, Model):
            module.fused = stacks_follow
        if isinstance(module, FastStack):
            module.may_flatten = not edited  # the flat step is a copy of a whole block
    return model
