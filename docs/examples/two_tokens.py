"""A second head predicts the token after next, under a lighter loss."""

import torch
import torch.nn.functional as F

from cipherseq.markers import PAD
from cipherseq.models.decoder import Decoder
from cipherseq.nn.losses import add_loss


class TwoTokens(Decoder):
    def __init__(self, source_widths, target_widths, weight, **settings):
        super().__init__(source_widths, target_widths, **settings)
        self.weight = weight
        self.further = torch.nn.ModuleDict({"head": torch.nn.Linear(self.head.in_features, len(target_widths))})

    def target_states(self, source, target_in):
        x, later = super().target_states(source, target_in), target_in[:, 2:].flatten()
        nats = F.cross_entropy(self.further.head(x[:, :-2]).flatten(0, 1), later, ignore_index=PAD, reduction="sum")
        add_loss("after_next", nats / (later != PAD).sum().clamp(min=1), self.weight)
        return x
