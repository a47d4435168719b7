"""Sampling: draw the next token by its probability, and feed it back in."""

from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor

from cipherseq.errors import require
from cipherseq.markers import SPECIALS
from cipherseq.protocol import Seq2Seq


def draw(logits: Tensor, temperature: float, generator: torch.Generator, top_k: int | None = None) -> int:
    """From softmax(logits / temperature). A temperature of 0 takes the likeliest, and `top_k` one of that many."""
    if top_k and top_k < len(logits):
        logits, tokens = logits.topk(top_k)
        return int(tokens[draw(logits, temperature, generator)])
    if temperature == 0:
        return int(logits.argmax())
    return int(torch.multinomial(((logits - logits.max()) / temperature).softmax(0), 1, generator=generator))


@torch.inference_mode()
def sample(
    model: Seq2Seq,
    source: Tensor,
    given: Sequence[int],
    stem: bytes,
    pieces: Sequence[bytes],
    choose: Callable[[Tensor], int],
) -> Iterator[bytes]:
    """Endless text after source [1, S], the `given` tokens and the `stem`. `pieces` has the bytes of each id.

    The stem is an unfinished word. Its tokens depend on how it ends, so they are drawn too, from those that spell it.
    """
    state = model.start(source)
    for token in given:
        logits, state = model.step(source.new_tensor([token]), state)
    while True:
        allowed: Sequence[int] = range(SPECIALS, len(pieces))
        if stem:
            allowed = [t for t in allowed if pieces[t].startswith(stem) or stem.startswith(pieces[t])]
        scores = logits[0, allowed] if stem else logits[0, SPECIALS:]
        scores = scores.cpu().double()  # in this order, since Apple's GPU has no float64
        require(scores.isfinite().any() and not scores.isnan().any(), "The model gives no finite score to go on with.")
        token = allowed[choose(scores)]
        yield pieces[token][len(stem) :]
        stem = stem[len(pieces[token]) :]
        logits, state = model.step(source.new_tensor([token]), state)
