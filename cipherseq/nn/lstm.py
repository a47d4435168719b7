"""A deep LSTM (Hochreiter and Schmidhuber, 1997), with its gates written out."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

State = tuple[Tensor, Tensor]  # hidden and cell, each [B, layers, cells]


def lstm_cell(x: Tensor, hidden: Tensor, cell: Tensor, weights: list[Tensor]) -> tuple[Tensor, Tensor]:
    """One step: x [B, D], hidden and cell [B, cells] -> the next hidden and cell."""
    input_weight, hidden_weight, input_bias, hidden_bias = weights
    gates = F.linear(x, input_weight, input_bias) + F.linear(hidden, hidden_weight, hidden_bias)
    input_gate, forget_gate, candidate, output_gate = gates.chunk(4, dim=-1)
    cell = forget_gate.sigmoid() * cell + input_gate.sigmoid() * candidate.tanh()
    return output_gate.sigmoid() * cell.tanh(), cell


class DeepLSTM(nn.Module):
    def __init__(self, width: int, cells: int, layers: int, dropout: float) -> None:
        super().__init__()
        self.cells = cells
        # Torch's modules only hold the weights here. The arithmetic is `lstm_cell`.
        self.layers = nn.ModuleList(nn.LSTM(cells if i else width, cells, batch_first=True) for i in range(layers))
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor, state: State | None = None) -> tuple[Tensor, State]:
        """x [B, L, D] -> (the top layer's outputs [B, L, cells], the state after the last step)."""
        if state is None:
            zeros = x.new_zeros(len(x), len(self.layers), self.cells)
            state = (zeros, zeros)
        hiddens, cells = [], []
        for i, layer in enumerate(self.layers):
            x, hidden, cell = self.run_layer(layer, self.dropout(x), state[0][:, i], state[1][:, i])
            hiddens.append(hidden)
            cells.append(cell)
        return x, (torch.stack(hiddens, dim=1), torch.stack(cells, dim=1))

    def run_layer(self, layer: nn.Module, x: Tensor, hidden: Tensor, cell: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """x [B, L, D], hidden and cell [B, cells] -> (outputs [B, L, cells], the last hidden, the last cell)."""
        outputs = []
        for step in x.unbind(1):
            hidden, cell = lstm_cell(step, hidden, cell, list(layer.parameters()))
            outputs.append(hidden)
        return torch.stack(outputs, dim=1), hidden, cell

    def final_state(self, x: Tensor, lengths: Tensor) -> State:
        """The state of each row of x [B, L, D] after its own lengths [B] steps. Padding leaves it as it was."""
        hidden = cell = x.new_zeros(len(x), len(self.layers), self.cells)
        for place in range(x.shape[1]):
            _, (next_hidden, next_cell) = self.forward(x[:, place : place + 1], (hidden, cell))
            real = (place < lengths).view(-1, 1, 1)
            hidden, cell = torch.where(real, next_hidden, hidden), torch.where(real, next_cell, cell)
        return hidden, cell
