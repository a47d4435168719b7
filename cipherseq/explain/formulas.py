"""For each part of a model, its formula and the place where that is written."""

import inspect
from collections.abc import Container
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from torch import nn

from cipherseq.edits import PACKAGE
from cipherseq.nn.recurrent import DeepRNN

ATTENTION = "softmax(Q Kᵀ / √d) V for each head, then one linear layer over all heads"
FORMULAS = {
    "Embedding": "the token's row of a table, times √D",
    "BitEmbedding": "the sum of eight vectors, each added if its bit is 1 and subtracted if it is 0",
    "HashedNgrams": "the mean of the rows that the hashes of the last n tokens choose",
    "Positional": "x, unchanged. Nothing tells this stack where a token stands",
    "Sinusoidal": "x + [sin(p / base^(2i/D)), cos(p / base^(2i/D))] for position p. Attention must find p in this sum",
    "RoPE": "x, unchanged. In self- and cross-attention, feature pair i of Q and of K is turned by the angle "
    "p / base^(2i/d) for its own position p, so that Q·K depends on how far apart the two positions are",
    "ALiBi": "x, unchanged. Attention adds −slope × |distance| to its scores",
    "T5Bias": "x, unchanged. Attention adds a learned number for each head and bucket of distance to its scores",
    "LayerNorm": "(x − mean(x)) / √(variance(x) + ε) × weight + bias",
    "RMSNorm": "x / √(mean(x²) + ε) × weight",
    "MultiHeadAttention": ATTENTION,
    "GroupedQueryAttention": f"{ATTENTION}. Several heads of Q share each head of K and V",
    "SourceAttention": "tanh(W [h, softmax(h Kᵀ / √d) S]), where S holds the encoder's states",
    "HardAttention": "log Σⱼ place(j) P(y | j), a sum over the source's places. place(j) follows from where the last "
    "token was written from, a learned chance of each move, and softmax(h Kᵀ / √d)",
    "BidirectionalLSTM": "an LSTM from the left plus an LSTM from the right",
    "GELU": "gelu(x W₁ + b₁) W₂ + b₂",
    "ReLU": "max(0, x W₁ + b₁) W₂ + b₂",
    "SquaredReLU": "max(0, x W₁ + b₁)² W₂ + b₂",
    "SwiGLU": "(swish(x W) ⊙ x V) W₂",
    "PreNorm": "x + sublayer(norm(x))",
    "PostNorm": "norm(x + sublayer(x))",
    "ShortConvolution": "x + a causal filter over the last few positions, for each feature",
    "MeanPooling": "the mean of a patch's byte states, projected to the global width",
    "SlotPooling": "a patch's byte states side by side, projected to the global width",
    "RingPooling": "a patch's byte states side by side, each in the slot of its place in the line, projected",
    "AttentionPooling": "attention from queries made of a patch's mean to the patch's own bytes",
    "Unpool": "a patch's global output, projected to one slice for each byte that follows",
    "Router": "p = (1 − cos(A h, B h′)) / 2 for the states h and h′ of two bytes in a row. Above 0.5 it opens a chunk",
    "lstm_cell": "c = σ(f) ⊙ c + σ(i) ⊙ tanh(g) and h = σ(o) ⊙ tanh(c), where [i, f, g, o] = W x + U h + b",
    "gru_cell": "h = z ⊙ h + (1 − z) ⊙ tanh(W x + r ⊙ U h), where the gates r and z are sigmoids of x and h",
    "rnn_cell": "h = tanh(W x + U h + b)",
}
# Torch's own parts are written where they are used.
TORCHS = {nn.Linear: "x W + b, one score for each token of the vocabulary", nn.Embedding: "the token's row of a table"}


def plain_form(part: nn.Module) -> type:
    """A fast form gives the same results as the class that it stands in for."""
    return next(kind for kind in type(part).__mro__ if not kind.__module__.startswith("cipherseq.kernels"))


@cache
def place_of(code: type) -> str:
    """A file of the user's goes by its name alone, since a page is made to be handed on."""
    with suppress(OSError, TypeError):  # a notebook's cell has no file
        path, (_, line) = Path(inspect.getfile(code)), inspect.getsourcelines(code)
        is_ours = path.is_relative_to(PACKAGE)
        return f"{path.relative_to(PACKAGE.parent).as_posix() if is_ours else path.name}, line {line}"
    return "your notebook or script"


def formula_of(part: nn.Module, name: str, model: nn.Module, edited: Container[str]) -> tuple[str, str, str]:
    """Its kind, its formula and its place. The formula is empty for a part that is not ours, or that is edited."""
    kind = plain_form(part)
    if kind in TORCHS and (kind is nn.Embedding or name == "head"):
        return kind.__name__, TORCHS[kind], place_of(plain_form(model))
    code: Any = part.cell if kind is DeepRNN else kind
    place = place_of(code)
    is_shipped = place.startswith("cipherseq/") and place.partition(",")[0].removeprefix("cipherseq/") not in edited
    return code.__name__, FORMULAS.get(code.__name__, "") if is_shipped else "", place
