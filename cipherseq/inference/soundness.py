"""Tests the properties without which a model's loss or its output means nothing."""

from collections.abc import Callable, Iterator
from itertools import filterfalse

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cipherseq.edits import traced_to_its_line
from cipherseq.errors import require
from cipherseq.markers import BOS, EOS, SPECIALS
from cipherseq.models.base import Model
from cipherseq.nn.attention import ScaledDotProduct
from cipherseq.nn.losses import collected_losses
from cipherseq.protocol import pad_rows, select_rows
from cipherseq.tokenizers.pair import TokenizerPair

TOLERANCE = 2e-3  # of the largest logit
STEPS = 14  # enough for several patches, and to leave a window of 8
BEAM = 2
LONG, LONGER = 70, 110  # tokens: the fast form of local attention works in blocks only on the second
MANUAL = 'See "The check before a run" in docs/extending.md.'

Comparisons = Iterator[tuple[Tensor, Tensor]]  # logits that should be equal
Draw = Callable[[list[int]], Tensor]  # lengths -> padded rows of random ids


def repeatability(model: Model, sources: Draw, targets: Draw) -> Comparisons:
    source, target = sources([5]), targets([6])
    yield model(source, target), model(source, target)


def causality(model: Model, sources: Draw, targets: Draw) -> Comparisons:
    """Also while training, since a batch norm leaks only then. One seed gives both passes the same noise."""
    source, target = sources([STEPS]), targets([STEPS])

    def logits(target_in: Tensor) -> Tensor:
        torch.default_generator.manual_seed(0)
        return model(source, target_in)

    others = [targets([STEPS]) for _ in range(STEPS)]
    for training in (True, False):
        model.train(training)
        whole = logits(target)
        for place, other in enumerate(others, start=1):
            yield logits(torch.cat([target[:, :place], other[:, place:]], dim=1))[:, :place], whole[:, :place]


def padding(model: Model, sources: Draw, targets: Draw) -> Comparisons:
    source, target = sources([5]), targets([6])
    beside = (
        torch.cat([F.pad(alone, (0, 15 - alone.shape[1])), draw([13])])
        for alone, draw in ((source, sources), (target, targets))
    )
    yield model(*beside)[:1, : target.shape[1]], model(source, target)


def steps(model: Model, sources: Draw, targets: Draw) -> Comparisons:
    """Halfway, each line branches into a beam, whose rows are then shuffled."""
    source, tokens = sources([STEPS, 5]), targets([STEPS] * 2 * BEAM)
    state, history = model.start(source), tokens[:2, :1]
    for place in range(1, STEPS + 1):
        logits, state = model.step(history[:, -1], state)
        live = len(history) // len(source)
        yield logits, model(source.repeat_interleave(live, 0), history)[:, -1]
        if place >= STEPS // 2:
            parents = (
                live * torch.arange(len(source)).unsqueeze(1) + torch.randint(live, (len(source), BEAM))
            ).flatten()
            state, history = select_rows(state, parents), history[parents]
        history = torch.cat([history, tokens[: len(history), place : place + 1]], dim=1)


def length(model: Model, sources: Draw, targets: Draw) -> Comparisons:
    source, target = sources([LONG]), targets([LONG])
    yield (
        model(F.pad(source, (0, LONGER - LONG)), F.pad(target, (0, LONGER - LONG)))[:, : target.shape[1]],
        model(source, target),
    )


def terms(model: Model, sources: Draw, targets: Draw) -> Comparisons:
    source, target, found = sources([5, 3]), targets([6, 2]), []
    for extra in (0, 12):
        with collected_losses() as added:
            model(F.pad(source, (0, extra)), F.pad(target, (0, extra)))
        found.append([value for _, value, _ in added])
    yield from zip(*found, strict=True)


PROPERTIES = {
    repeatability: "Outside training, the same line gives other logits each time. Dropout must follow `self.training`.",
    causality: "A later target token changes an earlier logit, so the model can read the answer.",
    padding: "Padding, or another line of the batch, changes a line's logits.",
    terms: "Padding changes a term of the loss. Leave it out, by `place.shared.real`.",
    steps: "Decoding step by step gives other logits than `forward`, so the model would train well and decode badly. "
    "If a component cannot use the cache, model.cache=false decodes without it.",
    length: "A long line's logits change with the length of its batch. Local attention then works on blocks of a line, "
    "so a component must go by positions and not by indices, or else needs model.fused=false.",
}


def drawing(vocabulary: int) -> Draw:
    return lambda lengths: pad_rows([[BOS, *torch.randint(SPECIALS, vocabulary, (n,)).tolist(), EOS] for n in lengths])


def first_fault(comparisons: Comparisons) -> str:
    for ours, theirs in comparisons:
        if not (ours.isfinite().all() and theirs.isfinite().all()):
            return "Some logits are not finite."
        if (gap := float((ours - theirs).abs().max())) > TOLERANCE * float(theirs.abs().max()):
            return f"They differ by {gap:.2g}."
    return ""


def disturb(model: Model) -> None:
    """A weight that starts at zero would hide its component, and dropout's mask changes with the number of patches."""
    for parameter in filterfalse(torch.nn.parameter.is_lazy, model.parameters()):
        size = 0.3 if parameter.ndim < 2 else 0.5 / parameter.shape[-1] ** 0.5
        parameter.add_(size * torch.randn_like(parameter))
    for module in model.modules():
        if isinstance(module, nn.Dropout):
            module.p = 0.0
        elif isinstance(module, ScaledDotProduct):
            module.rate = 0.0


def check_qk_norm(model: Model, source: Tensor, target: Tensor, advice: str) -> None:
    """An attention of the user's own can leave the norms out, and the setting would then do nothing."""
    idle = {module for name, module in model.named_modules() if name.endswith((".query_norm", ".key_norm"))}
    for norm in list(idle):
        norm.register_forward_pre_hook(lambda module, _: idle.discard(module))
    model(source, target)
    require(
        not idle, f"model.qk_norm is true, and the attention never calls its query_norm or key_norm. {MANUAL}{advice}"
    )


@torch.no_grad()
def check_model(model: Model, tokenizers: TokenizerPair, advice: str = "") -> None:
    """It spoils the model's weights."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        disturb(model)
        sources, targets = drawing(len(tokenizers.source)), drawing(len(tokenizers.target))
        for test, meaning in PROPERTIES.items():
            if model.caches or test is not steps:
                with traced_to_its_line(f"The model cannot take the check of {test.__name__}.", MANUAL):
                    fault = first_fault(test(model.eval(), sources, targets))
                require(not fault, f"The model fails the check of {test.__name__}. {fault} {meaning} {MANUAL}{advice}")
        check_qk_norm(model, sources([STEPS]), targets([STEPS]), advice)
