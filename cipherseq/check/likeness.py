"""Gives a model the weights of another, compares their outputs and gradients, and says where they part and why."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import islice, permutations
from typing import Any

import torch
from torch import Tensor, nn

from cipherseq.edits import traced_to_its_line
from cipherseq.errors import CipherseqError, require
from cipherseq.inference.soundness import STEPS, disturb, drawing
from cipherseq.inference.trace import first_tensor, wrapped
from cipherseq.models.base import Model
from cipherseq.nn.attention import GroupedQueryAttention
from cipherseq.nn.norm import RMSNorm
from cipherseq.nn.positional import RoPE

TOLERANCE = 1e-3  # of the largest value
MANUAL = 'See "Checking against a built-in part" in docs/extending.md.'
MOST_ORDERS = 120
Call = Callable[..., Any]
Pairs = list[tuple[str, Tensor, Tensor]]  # the name of a weight of ours, that weight, and the other model's


def queries_times(factor: Callable[[int, int], float]) -> Call:
    """`factor` takes the width of a head and the number of heads."""
    return lambda forward, q, *rest: forward(q * factor(q.shape[-1], q.shape[1]), *rest)


def in_halves(rotation: Call, positions: Tensor) -> Call:
    def interleaved(heads: Tensor) -> Tensor:
        return heads.unflatten(-1, (2, -1)).mT.flatten(-2).contiguous()

    return lambda heads: rotation(positions)(interleaved(heads))


def times_zero(forward: Call, *arguments: Any) -> Tensor:
    return 0 * forward(*arguments)


# The usual slips. For a method of a built-in part: each cause, and what the method would then do.
SLIPS: dict[tuple[type[nn.Module], str], dict[str, Call]] = {
    (GroupedQueryAttention, "product.forward"): {
        "the scores were not divided by √d": queries_times(lambda d, _: math.sqrt(d)),
        "the scores were divided by d, and not by √d": queries_times(lambda d, _: d**-0.5),
        "the scores were multiplied by √d, and not divided by it": queries_times(lambda d, _: d),
        "the scores were divided by the root of the model's width, and not of a head's": queries_times(
            lambda _, heads: heads**-0.5
        ),
        "the scores were all zero, so that every key had the same weight": queries_times(lambda *_: 0),
        "the attention were multiplied by zero, so that nothing was read from the values": times_zero,
    },
    (GroupedQueryAttention, "forward"): {"the attention's output were multiplied by zero": times_zero},
    (RoPE, "rotation"): {
        "the queries and the keys were not turned by their positions": lambda own, positions: own(0 * positions),
        "the pairs were turned the other way round": lambda own, positions: own(-positions),
        "feature i were paired with feature i + d/2, and not with its neighbour. That too is RoPE": in_halves,
    },
    (RMSNorm, "forward"): {"the mean were subtracted first": lambda own, x: own(x - x.mean(-1, keepdim=True))},
}


def arrangements(ours: nn.Module, theirs: nn.Module, name: str) -> list[Pairs]:
    """Every way of giving a part another's weights, layer by layer. The order in which it made them comes first."""
    groups: list[dict[str, list[tuple[str, Tensor]]]] = [{}, {}]
    for side, part in zip(groups, (ours, theirs), strict=True):
        for key, weight in part.named_parameters():
            side.setdefault(key.rpartition(".")[0] or key, []).append((key, weight))
    own = [one for group in groups[0].values() for one in group]
    orders = ([weight for group in order for _, weight in group] for order in permutations(groups[1].values()))
    found = [
        [(f"{name}.{key}", mine, other) for (key, mine), other in zip(own, order, strict=True)]
        for order in islice(orders, MOST_ORDERS)
        if [weight.shape for weight in order] == [weight.shape for _, weight in own]
    ]
    listed = [", ".join(f"{key} {list(one.shape)}" for key, one in side.named_parameters()) for side in (ours, theirs)]
    require(
        found,
        f"{name or 'The model'} cannot take the other's weights. Its parameters are {listed[0] or 'none'}, and the "
        f"other's are {listed[1] or 'none'}. {MANUAL}",
    )
    return found


def matches(ours: nn.Module, theirs: nn.Module, name: str = "") -> Iterator[list[Pairs]]:
    """The ways in which each weight or part can be paired. There is one where the names are the same."""
    own, other = (dict(side.named_parameters(recurse=False)) for side in (ours, theirs))
    children = [dict(side.named_children()) for side in (ours, theirs)]
    trained = [key for side in children for key, child in side.items() if list(child.parameters())]
    shapes = [{key: weight.shape for key, weight in side.items()} for side in (own, other)]
    if shapes[0] != shapes[1] or not {*trained} <= children[0].keys() & children[1].keys():
        yield arrangements(ours, theirs, name)
        return
    yield [[(f"{name}.{key}".lstrip("."), own[key], other[key]) for key in own]]
    for key in dict.fromkeys(trained):
        yield from matches(children[0][key], children[1][key], f"{name}.{key}".lstrip("."))


def pairings(ours: Model, theirs: Model) -> Iterator[Pairs]:
    """Gives our model the other's weights in each possible way, for as long as the caller looks at it."""
    found = list(matches(ours, theirs))
    for number in range(max(map(len, found))):
        pairs = [pair for ways in found for pair in ways[number % len(ways)]]
        for _, mine, other in pairs:
            mine.data.copy_(other.data)
        yield pairs


def own_part(name: str, ours: Model, theirs: Model) -> str:
    """The user's part that holds this layer or weight, or else nothing."""
    kinds = {key: type(part) for key, part in theirs.named_modules()}
    around = ((key, part) for key, part in ours.named_modules() if key and f"{name}.".startswith(f"{key}."))
    return next((key for key, part in around if type(part) is not kinds.get(key)), "")


def gap(ours: Tensor, theirs: Tensor, least: float = 1e-9) -> float:
    """As a share of the largest value."""
    if ours.shape != theirs.shape or not ours.isfinite().all():
        return math.inf
    return float((ours - theirs).abs().max()) / max(float(theirs.abs().max()), least)


def outputs_of(model: Model, inputs: tuple[Tensor, Tensor]) -> dict[str, Tensor]:
    """The first output of each module, in the order in which they were computed."""
    found: dict[str, Tensor] = {}

    def keep(name: str, forward: Call, *arguments: Any, **more: Any) -> Any:
        output = forward(*arguments, **more)
        if (value := first_tensor(output)) is not None and value.is_floating_point():
            found.setdefault(name, value)
        return output

    with ExitStack() as stack, torch.no_grad():
        for name, part in model.named_modules():
            stack.enter_context(wrapped(part, "forward", partial(keep, name)))
        model(*inputs)
    return found


def slipped(theirs: Model, inputs: tuple[Tensor, Tensor]) -> Iterator[tuple[str, Tensor]]:
    """The logits under each slip. A cause is named only if it gives the very logits of the user's model."""
    for (kind, method), slips in SLIPS.items():
        path, _, name = method.rpartition(".")
        parts = [part.get_submodule(path) for part in theirs.modules() if isinstance(part, kind)]
        for cause, instead in slips.items():
            with ExitStack() as stack:
                for part in parts:
                    stack.enter_context(wrapped(part, name, instead))
                logits = theirs(*inputs)
            yield cause, logits


@torch.no_grad()
def check_outputs(ours: Model, theirs: Model, inputs: tuple[Tensor, Tensor], other: str) -> Pairs:
    """Returns the pairing of weights under which they agree."""
    wanted, cause = theirs(*inputs), ""
    if pairs := next((pairs for pairs in pairings(ours, theirs) if gap(ours(*inputs), wanted) <= TOLERANCE), None):
        return pairs
    slips = list(slipped(theirs, inputs))
    for _ in pairings(ours, theirs):
        logits = ours(*inputs)
        if cause := next((cause for cause, theirs_then in slips if gap(logits, theirs_then) <= TOLERANCE), ""):
            break
    else:
        next(pairings(ours, theirs))
    own, built_in = outputs_of(ours, inputs), outputs_of(theirs, inputs)
    place = next(name for name in own if name in built_in and gap(own[name], built_in[name]) > TOLERANCE / 10)
    # Within the user's part, a layer of the same name may have another job. So the whole part is named.
    place = part if (part := own_part(place, ours, theirs)) in own.keys() & built_in.keys() - {""} else place
    size = gap(own[place], built_in[place])
    how = f"by {size:.2g} of the largest value" if size < math.inf else "in its shape, or is not finite"
    raise CipherseqError(
        f"With the same weights, the outputs are not those of {other}."
        + f" Yours gives what that would give if {cause}." * bool(cause)
        + f" The two first part at {place or 'the logits'}, whose output differs {how}. {MANUAL}"
    )


def gradient(weight: Tensor) -> Tensor:
    return torch.zeros_like(weight) if weight.grad is None else weight.grad


def check_gradients(ours: Model, theirs: Model, inputs: tuple[Tensor, Tensor], other: str, pairs: Pairs) -> None:
    direction = torch.randn_like(theirs(*inputs))
    for model in (ours, theirs):
        (model(*inputs) * direction).sum().backward()
    rows = [(name, gradient(mine), gradient(built_in)) for name, mine, built_in in pairs]
    least = 1e-2 * max(float(wanted.abs().max()) for _, _, wanted in rows)  # a key's bias, for one, has only rounding
    if not (wrong := {name: got for name, got, wanted in rows if gap(got, wanted, least) > 10 * TOLERANCE}):
        return
    said = f"With the same weights, the outputs are those of {other}, but the gradients are not."
    unreached = [name for name, got in wrong.items() if not got.any()]
    if part := next(filter(None, (own_part(name, ours, theirs) for name in reversed(unreached))), ""):
        inner = dict.fromkeys(
            name[len(part) + 1 :].partition(".")[0] for name in unreached if name.startswith(f"{part}.")
        )
        is_attention = isinstance(theirs.get_submodule(part), GroupedQueryAttention) and len(inner) == 2
        what = "the attention weights are" if is_attention else "that, or something after it, is"
        raise CipherseqError(f"{said} No gradient reaches {' or '.join(inner)} in {part}, so {what} detached. {MANUAL}")
    kinds = dict.fromkeys(
        type(part).__name__ for name, part in ours.named_modules() if name and own_part(name, ours, theirs) == name
    )
    raise CipherseqError(
        f"{said} From the output backwards, they first differ at {list(wrong)[-1]}. "
        f"A tensor in {' or '.join(kinds) or 'your part'}, after that weight, may be detached. {MANUAL}"
    )


def check_likeness(build_ours: Callable[[], Model], build_theirs: Callable[[], Model], other: str) -> None:
    """`other` is the second model's name. Padding's own outputs are free, so the lines have none."""
    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        torch.default_generator.manual_seed(0)
        ours, theirs, draw = build_ours().eval(), build_theirs().eval(), drawing(260)
        inputs = draw([STEPS] * 3), draw([STEPS] * 3)
        with traced_to_its_line(f"The model cannot be compared with {other}.", MANUAL):
            with torch.no_grad():
                ours(*inputs)  # a lazy layer makes its weights now
                disturb(theirs)
            check_gradients(ours, theirs, inputs, other, check_outputs(ours, theirs, inputs, other))
