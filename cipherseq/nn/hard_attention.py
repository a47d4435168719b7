"""Hard attention: each output token is written from one place of the source (Wu and Cotterell, 2019).

Nobody says which place. As in a hidden Markov model, the forward algorithm sums over all paths of places:

    P(y_t | y_<t) = sum_j place_t(j) * P(y_t | j, t)
    place_t(j)    ~ match_t(j) * sum_i P(the last place was i | y_<t) * move_t(j - i)

Short moves to the right start out likelier than any other, which is what a few hundred pairs are too few to teach.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

# The log-odds, before training, of a move by 4, 3, 2, 1 and 0 places, and of a jump to any one place.
USUAL_MOVES = (-3.0, -1.5, 0.0, 1.0, -1.0, -5.0)
LEAST = 1e-12  # no place and no token is ever impossible


class Places(NamedTuple):
    keys: Tensor  # [B, S, D]
    writes: Tensor  # [B, S, V] how much each place favours each token
    real: Tensor  # [B, S] False on padding
    last: Tensor  # [B, S] times `writes` for the last token, it is the odds that each place wrote that token


class HardAttention(nn.Module):
    def __init__(self, width: int, vocabulary: int) -> None:
        super().__init__()
        self.key = nn.Linear(width, width)
        self.head = nn.Linear(width, vocabulary)
        self.moves = nn.Linear(width, len(USUAL_MOVES))
        self.moves.weight.role = "head"  # type: ignore[attr-defined]

    def read(self, states: Tensor, real: Tensor) -> Places:
        """The encoder's states [B, S, D]. Every path begins at the source's opening marker."""
        writes = self.head(states).float().softmax(-1) + LEAST
        return Places(self.key(states), writes, real, F.pad(torch.ones_like(writes[:, :1, 0]), (0, real.shape[1] - 1)))

    def forward(self, hidden: Tensor, logits: Tensor, target_in: Tensor, places: Places) -> tuple[Tensor, Places]:
        """The decoder's outputs [B, T, D] and its own logits [B, T, V] -> the logits of the sum over places.

        P(y | j, t) is the product of what place j and the decoder each say of y, over its total. So no tensor has to
        hold every token for every pair of j and t.
        """
        keys, writes, real, _ = places
        scores = hidden @ keys.mT / keys.shape[-1] ** 0.5
        match = (scores.float().masked_fill(~real.unsqueeze(1), -torch.inf).softmax(-1) + LEAST) * real.unsqueeze(1)
        moves = (self.moves(hidden).float() + match.new_tensor(USUAL_MOVES)).softmax(-1) + LEAST
        with torch.autocast(hidden.device.type, enabled=False):
            totals = logits.float().softmax(-1) @ writes.mT  # [B, T, S]
            shares = self.follow(match, moves, totals, target_in, places)
            return logits + (shares @ writes).log().to(logits.dtype), places._replace(last=shares[:, -1])

    def follow(self, match: Tensor, moves: Tensor, totals: Tensor, target_in: Tensor, places: Places) -> Tensor:
        """The forward algorithm. It gives place_t(j) over its total, [B, T, S], up to a factor for each t."""
        wrote = places.writes.mT.take_along_dim(target_in.unsqueeze(2), dim=1)  # [B, T, S]
        reach, shares = len(USUAL_MOVES) - 1, [places.last]
        steps = wrote, moves[..., :reach, None], moves[..., reach:], match / totals
        for written, by_distance, jump, weight in zip(*(one.unbind(1) for one in steps), strict=True):
            odds = shares[-1] * written
            was_at = odds / odds.sum(1, keepdim=True)  # [B, S]
            before = F.pad(was_at, (reach - 1, 0)).unfold(1, reach, 1)  # [B, S, reach] each place and those before it
            shares.append(((before @ by_distance).squeeze(2) + jump) * weight)
        return torch.stack(shares[1:], dim=1)
