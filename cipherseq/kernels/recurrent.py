"""The recurrent cells through torch's fused kernels."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from cipherseq.kernels.guards import needs_plain_form
from cipherseq.kernels.tf32 import without_tf32
from cipherseq.nn.recurrent import DeepRNN, State


def as_state(final: Tensor | State) -> State:
    """Torch gives a state of one tensor bare, and each tensor as [1, B, cells]."""
    return tuple(part[0] for part in (final if isinstance(final, tuple) else [final]))


@without_tf32()
def run_kernel(layer: nn.Module, x: Any, state: Any = None) -> Any:
    """cuDNN may answer any autocast with fp16, which needs a loss scaling that bf16 runs lack. So they get fp32."""
    if not (x.is_cuda and torch.is_autocast_enabled("cuda") and torch.get_autocast_dtype("cuda") == torch.bfloat16):
        return layer(x, state)
    if state is not None:
        state = tuple(part.float() for part in state) if isinstance(state, tuple) else state.float()
    with torch.autocast("cuda", enabled=False):
        return layer(x.float(), state)


class FusedRNN(DeepRNN):
    def run_layer(self, layer: nn.Module, x: Tensor, state: State) -> tuple[Tensor, State]:
        # The kernel repacks its weights on every call, which a single step cannot repay.
        if x.shape[1] == 1 or needs_plain_form():
            return super().run_layer(layer, x, state)
        if x.is_cpu and x.dtype == torch.float32 and torch.is_autocast_enabled("cpu"):
            # Torch picks its kernel by the input's type, and oneDNN has none for bf16 without AVX-512.
            x = x.to(torch.get_autocast_dtype("cpu"))
        parts = tuple(part[None].contiguous() for part in state)
        x, final = run_kernel(layer, x, parts if len(parts) > 1 else parts[0])
        return x, as_state(final)

    def read(self, x: Tensor, lengths: Tensor) -> tuple[Tensor, State]:
        if needs_plain_form():
            return super().read(x, lengths)
        if not x.is_cpu:
            return self.read_packed(x, lengths)
        # Run every row up to the shortest length, set the finished rows aside, and go on with the rest.
        order, (rows, longest, _) = lengths.argsort(descending=True, stable=True), x.shape
        x, lengths = x[order], lengths[order]
        state: State | None = None
        outputs, finished, done = [], [], 0
        for length in lengths.unique().tolist():
            output, state = self.forward(x[:, done:length], state)
            outputs.append(F.pad(output, (0, 0, 0, 0, 0, rows - len(x))))
            longer = int((lengths > length).sum())
            finished.append(torch.stack([part[longer:] for part in state]))
            x, state, done = x[:longer], tuple(part[:longer] for part in state), length
        back = order.argsort()
        padded = F.pad(torch.cat(outputs, dim=1)[back], (0, 0, 0, longest - done))
        return padded, torch.cat(finished[::-1], dim=1)[:, back].unbind()

    def read_packed(self, x: Tensor, lengths: Tensor) -> tuple[Tensor, State]:
        """The same in one call a layer. Only the GPU kernel is fast on packed sequences."""
        packed = pack_padded_sequence(x, lengths.cpu(), batch_first=True, enforce_sorted=False)
        finals = []
        for layer in self.layers:
            packed, final = run_kernel(layer, packed._replace(data=self.dropout(packed.data)))
            finals.append(as_state(final))
        outputs, _ = pad_packed_sequence(packed, batch_first=True, total_length=x.shape[1])
        return outputs, tuple(torch.stack(parts, dim=1) for parts in zip(*finals, strict=True))
