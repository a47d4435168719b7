"""A deep LSTM: the gates written out, and torch's fused kernel on the same weights."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cipherseq.nn.dropout import Dropout
from cipherseq.nn.fusable import Fusable

State = tuple[Tensor, Tensor]  # hidden and cell, each [B, layers, cells]


def lstm_cell(x: Tensor, hidden: Tensor, cell: Tensor, weights: list[Tensor]) -> tuple[Tensor, Tensor]:
    """One step: x [B, D], hidden and cell [B, cells] -> the next hidden and cell."""
    input_weight, hidden_weight, input_bias, hidden_bias = weights
    gates = F.linear(x, input_weight, input_bias) + F.linear(hidden, hidden_weight, hidden_bias)
    input_gate, forget_gate, candidate, output_gate = gates.chunk(4, dim=-1)
    cell = forget_gate.sigmoid() * cell + input_gate.sigmoid() * candidate.tanh()
    return output_gate.sigmoid() * cell.tanh(), cell


class DeepLSTM(Fusable):
    def __init__(self, width: int, cells: int, layers: int, dropout: float) -> None:
        super().__init__()
        self.cells = cells
        self.layers = nn.ModuleList(nn.LSTM(cells if i else width, cells, batch_first=True) for i in range(layers))
        self.dropout = Dropout(dropout)

    def forward(self, x: Tensor, state: State | None = None) -> tuple[Tensor, State]:
        """x [B, L, D] -> (the top layer's outputs [B, L, cells], the state after the last step)."""
        if state is None:
            zeros = x.new_zeros(len(x), len(self.layers), self.cells)
            state = (zeros, zeros)
        hiddens, cells = [], []
        for i, layer in enumerate(self.layers):
            x, hidden, cell = self._layer(layer, self.dropout(x), state[0][:, i], state[1][:, i])
            hiddens.append(hidden)
            cells.append(cell)
        return x, (torch.stack(hiddens, dim=1), torch.stack(cells, dim=1))

    def _layer(self, layer: nn.Module, x: Tensor, hidden: Tensor, cell: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        # The fused kernel repacks its weights on every call, which a single step cannot repay.
        if self.fused and x.shape[1] > 1:
            if x.is_cpu and torch.is_autocast_enabled("cpu"):
                # Torch picks its kernel by the input's type, and oneDNN has none for bf16 without AVX-512.
                x = x.to(torch.get_autocast_dtype("cpu"))
            x, (hidden, cell) = layer(x, (hidden[None].contiguous(), cell[None].contiguous()))
            return x, hidden[0], cell[0]
        outputs = []
        for step in x.unbind(1):
            hidden, cell = lstm_cell(step, hidden, cell, list(layer.parameters()))
            outputs.append(hidden)
        return torch.stack(outputs, dim=1), hidden, cell

    def final_state(self, x: Tensor, lengths: Tensor) -> State:
        """The state of each row of x [B, L, D] after its own lengths [B] steps, so padding is never read."""
        if not x.is_cpu and self.fused:
            return self._packed_final_state(x, lengths)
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

    def _packed_final_state(self, x: Tensor, lengths: Tensor) -> State:
        """The same in one call a layer. Only the GPU kernel is fast on packed sequences."""
        packed = nn.utils.rnn.pack_padded_sequence(x, lengths.cpu(), batch_first=True, enforce_sorted=False)
        finals = []
        for layer in self.layers:
            packed, final = layer(packed._replace(data=self.dropout(packed.data)))
            finals.append(torch.cat(final))
        hidden, cell = torch.stack(finals, dim=2)
        return hidden, cell
