"""Recurrent cells with their gates written out, and a deep network of any of them."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cipherseq.errors import require

State = tuple[Tensor, ...]  # the hidden state, and for an LSTM the memory cell too


def rnn_cell(from_input: Tensor, from_hidden: Tensor, state: State) -> State:
    """Elman (1990). Every cell gets Wx + b and Uh + c, each [B, gates * cells], and returns its next state."""
    return ((from_input + from_hidden).tanh(),)


def gru_cell(from_input: Tensor, from_hidden: Tensor, state: State) -> State:
    """Cho et al. (2014). As in torch, the reset gate scales Uh, where the paper scales h."""
    (hidden,) = state
    reset_gate, update_gate, _ = (from_input + from_hidden).sigmoid().chunk(3, dim=-1)
    candidate = (from_input.chunk(3, dim=-1)[2] + reset_gate * from_hidden.chunk(3, dim=-1)[2]).tanh()
    return (update_gate * hidden + (1 - update_gate) * candidate,)


def lstm_cell(from_input: Tensor, from_hidden: Tensor, state: State) -> State:
    """Hochreiter and Schmidhuber (1997), with the forget gate of Gers et al. (2000)."""
    _, memory = state
    input_gate, forget_gate, candidate, output_gate = (from_input + from_hidden).chunk(4, dim=-1)
    memory = forget_gate.sigmoid() * memory + input_gate.sigmoid() * candidate.tanh()
    return output_gate.sigmoid() * memory.tanh(), memory


# For each cell: its formula, the torch module that holds its weights, and the tensors in its state.
CELLS = {"rnn": (rnn_cell, nn.RNN, 1), "gru": (gru_cell, nn.GRU, 1), "lstm": (lstm_cell, nn.LSTM, 2)}


class DeepRNN(nn.Module):
    """Each tensor of its state is [B, layers, cells]."""

    def __init__(self, width: int, cells: int, layers: int, dropout: float, cell: str = "lstm") -> None:
        super().__init__()
        require(isinstance(cell, str) and cell in CELLS, f"model.cell must be lstm, gru or rnn, not {cell!r}.")
        self.cells, (self.cell, weights, self.state_size) = cells, CELLS[cell]
        self.layers = nn.ModuleList(weights(cells if i else width, cells, batch_first=True) for i in range(layers))
        self.dropout = nn.Dropout(dropout)

    def first_state(self, x: Tensor) -> State:
        return (x.new_zeros(len(x), len(self.layers), self.cells),) * self.state_size

    def forward(self, x: Tensor, state: State | None = None) -> tuple[Tensor, State]:
        """x [B, L, D] -> (the top layer's outputs [B, L, cells], the state after the last step)."""
        state, finals = state or self.first_state(x), []
        for i, layer in enumerate(self.layers):
            x, final = self.run_layer(layer, self.dropout(x), tuple(part[:, i] for part in state))
            finals.append(final)
        return x, tuple(torch.stack(parts, dim=1) for parts in zip(*finals, strict=True))

    def run_layer(self, layer: nn.Module, x: Tensor, state: State) -> tuple[Tensor, State]:
        """x [B, L, D] and a state of [B, cells] -> (outputs [B, L, cells], the last state)."""
        input_weight, hidden_weight, input_bias, hidden_bias = layer.parameters()
        outputs = []
        for from_input in F.linear(x, input_weight, input_bias).unbind(1):
            state = self.cell(from_input, F.linear(state[0], hidden_weight, hidden_bias), state)
            outputs.append(state[0])
        return torch.stack(outputs, dim=1), state

    def read(self, x: Tensor, lengths: Tensor) -> tuple[Tensor, State]:
        """`forward` for rows of these lengths [B]. Padding leaves the state as it was, and its outputs are zero."""
        state, outputs = self.first_state(x), []
        for place in range(x.shape[1]):
            output, moved = self.forward(x[:, place : place + 1], state)
            real = (place < lengths).view(-1, 1, 1)
            state = tuple(torch.where(real, new, old) for new, old in zip(moved, state, strict=True))
            outputs.append(output * real)
        return torch.cat(outputs, dim=1), state


class BidirectionalLSTM(nn.Module):
    """One layer that reads from the left and one that reads from the right, added up."""

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.rightwards, self.leftwards = (DeepRNN(width, width, 1, dropout) for _ in range(2))

    def forward(self, x: Tensor, real: Tensor) -> Tensor:
        """x [B, L, D] -> the same. `real` [B, L] is False on padding, which both directions meet last."""
        places = torch.arange(x.shape[1], device=x.device)
        mirrored = torch.where(real, real.sum(1, keepdim=True) - 1 - places, places).unsqueeze(2).expand_as(x)
        return self.rightwards(x)[0] + self.leftwards(x.gather(1, mirrored))[0].gather(1, mirrored)
