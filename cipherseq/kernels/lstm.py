"""The LSTM through torch's fused kernel."""

import torch
from torch import Tensor, nn

from cipherseq.kernels.guards import is_transformed
from cipherseq.nn.lstm import DeepLSTM, State


class FusedLSTM(DeepLSTM):
    def run_layer(self, layer: nn.Module, x: Tensor, hidden: Tensor, cell: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        # The kernel repacks its weights on every call, which a single step cannot repay.
        if x.shape[1] == 1 or (is_transformed() and not torch.compiler.is_compiling()):
            return super().run_layer(layer, x, hidden, cell)
        if x.is_cpu and x.dtype == torch.float32 and torch.is_autocast_enabled("cpu"):
            # Torch picks its kernel by the input's type, and oneDNN has none for bf16 without AVX-512.
            x = x.to(torch.get_autocast_dtype("cpu"))
        x, (hidden, cell) = layer(x, (hidden[None].contiguous(), cell[None].contiguous()))
        return x, hidden[0], cell[0]

    def final_state(self, x: Tensor, lengths: Tensor) -> State:
        if is_transformed() and not torch.compiler.is_compiling():
            return super().final_state(x, lengths)
        if not x.is_cpu:
            return self.packed_final_state(x, lengths)
        # Run every row up to the shortest length, set the finished rows aside, and go on with the rest.
        order = lengths.argsort(descending=True, stable=True)
        x, lengths = x[order], lengths[order]
        state: State | None = None
        finished, done = [], 0
        for length in lengths.unique().tolist():
            _, (hidden, cell) = self.forward(x[:, done:length], state)
            longer = int((lengths > length).sum())
            finished.append(torch.stack([hidden[longer:], cell[longer:]]))
            x, state, done = x[:longer], (hidden[:longer], cell[:longer]), length
        hidden, cell = torch.cat(finished[::-1], dim=1)[:, order.argsort()]
        return hidden, cell

    def packed_final_state(self, x: Tensor, lengths: Tensor) -> State:
        """The same in one call a layer. Only the GPU kernel is fast on packed sequences."""
        packed = nn.utils.rnn.pack_padded_sequence(x, lengths.cpu(), batch_first=True, enforce_sorted=False)
        finals = []
        for layer in self.layers:
            packed, final = layer(packed._replace(data=self.dropout(packed.data)))
            finals.append(torch.cat(final))
        hidden, cell = torch.stack(finals, dim=2)
        return hidden, cell
