"""Gives a model the weights of another, compares their outputs and gradients, and says where they part and why."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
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
Call = Callable[..., Any]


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


def matched_parameters(ours: nn.Module, theirs: nn.Module, prefix: str = "") -> Iterator[tuple[str, Tensor, Tensor]]:
    """By name where a part has the same names, and else in the order in which it made them."""
    own, other = dict(ours.named_parameters()), dict(theirs.named_parameters())
    children = [{name for name, child in side.named_children() if list(child.parameters())} for side in (ours, theirs)]
    direct = [{name for name in side if "." not in name} for side in (own, other)]
    # One part's weights may be gone altogether, and the error should then name that part and not its stack.
    shared = children[0] | children[1] <= dict(ours.named_children()).keys() & dict(theirs.named_children()).keys()
    if by_name := shared and direct[0] == direct[1]:
        for name in (name for name, _ in ours.named_children() if name in children[0] | children[1]):
            yield from matched_parameters(getattr(ours, name), getattr(theirs, name), f"{prefix}{name}.")
        own = {name: parameter for name, parameter in own.items() if name in direct[0]}
    other = {name: other[name] for name in own} if by_name else other
    shapes = [{name: list(parameter.shape) for name, parameter in side.items()} for side in (own, other)]
    listed = [", ".join(f"{name} {shape}" for name, shape in side.items()) or "none" for side in shapes]
    require(
        list(shapes[0].values()) == list(shapes[1].values()),
        f"{prefix[:-1] or 'The model'} cannot take the other's weights. Its parameters are {listed[0]}, and the "
        f"other's are {listed[1]}. {MANUAL}",
    )
    yield from ((f"{prefix}{name}", own[name], built_in) for name, built_in in zip(own, other.values(), strict=True))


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


@torch.no_grad()
def cause_of(logits: Tensor, theirs: Model, inputs: tuple[Tensor, Tensor]) -> str:
    """A slip is named only if the built-in parts, made to slip in that way, give the very same logits."""
    for (kind, method), slips in SLIPS.items():
        path, _, name = method.rpartition(".")
        parts = [part.get_submodule(path) for part in theirs.modules() if isinstance(part, kind)]
        for cause, instead in slips.items():
            with ExitStack() as stack:
                for part in parts:
                    stack.enter_context(wrapped(part, name, instead))
                if gap(logits, theirs(*inputs)) <= TOLERANCE:
                    return f" Yours gives what that would give if {cause}."
    return ""


def check_outputs(ours: Model, theirs: Model, inputs: tuple[Tensor, Tensor], other: str) -> None:
    own, built_in = outputs_of(ours, inputs), outputs_of(theirs, inputs)
    if gap(own[""], built_in[""]) > TOLERANCE:
        place = next(name for name in own if name in built_in and gap(own[name], built_in[name]) > TOLERANCE / 10)
        # Within the user's part, a layer of the same name may have another job. So the whole part is named.
        kinds = [{name: type(part) for name, part in model.named_modules()} for model in (ours, theirs)]
        around = (name for name in kinds[0] if name in own and f"{place}.".startswith(f"{name}."))
        place = next((name for name in around if kinds[0][name] is not kinds[1].get(name) and name in built_in), place)
        size = gap(own[place], built_in[place])
        how = f"by {size:.2g} of the largest value" if size < math.inf else "in its shape, or is not finite"
        raise CipherseqError(
            f"With the same weights, the outputs are not those of {other}.{cause_of(own[''], theirs, inputs)} "
            f"The two first part at {place or 'the logits'}, whose output differs {how}. {MANUAL}"
        )


def gradient(weight: Tensor) -> Tensor:
    return torch.zeros_like(weight) if weight.grad is None else weight.grad


def check_gradients(ours: Model, theirs: Model, inputs: tuple[Tensor, Tensor], other: str) -> None:
    direction = torch.randn_like(theirs(*inputs))
    for model in (ours, theirs):
        (model(*inputs) * direction).sum().backward()
    rows = [(name, gradient(mine), gradient(built_in)) for name, mine, built_in in matched_parameters(ours, theirs)]
    least = 1e-2 * max(float(wanted.abs().max()) for _, _, wanted in rows)  # a key's bias, for one, has only rounding
    if not (wrong := [(name, got) for name, got, wanted in rows if gap(got, wanted, least) > 10 * TOLERANCE]):
        return
    said = f"With the same weights, the outputs are those of {other}, but the gradients are not."
    if unreached := [name for name, got in wrong if not got.any()]:
        owner = f"{unreached[-1].rsplit('.', 2)[0]}."
        parts = dict.fromkeys(
            name.removeprefix(owner).partition(".")[0] for name in unreached if name.startswith(owner)
        )
        what = "the attention weights are" if list(parts) == ["query", "key"] else "something after that is"
        raise CipherseqError(
            f"{said} No gradient reaches {' or '.join(parts)} in {owner[:-1]}, so {what} detached. {MANUAL}"
        )
    raise CipherseqError(
        f"{said} The last weight at which they differ is {wrong[-1][0]}, so a tensor after it may be detached. {MANUAL}"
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
                for _, mine, built_in in matched_parameters(ours, theirs):
                    mine.copy_(built_in)
            check_outputs(ours, theirs, inputs, other)
            check_gradients(ours, theirs, inputs, other)
