"""Initial weights that depend on the seed and on the parameter's name, and on nothing else in the model.

Ordinarily all parameters draw from one random stream, so a change to one of them shifts every later one. Here the
model is built twice. The first build learns which parameter each random draw is for, and the second seeds each draw
by that name. Every component keeps its own way of initialising, a user's too.
"""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

Module = TypeVar("Module", bound=nn.Module)


class AfterEachDraw(TorchFunctionMode):
    """Calls `hook` with the arguments of each torch call that has used the random generator."""

    def __init__(self, hook: Callable[[list[Any]], object]) -> None:
        super().__init__()
        self.hook = hook

    def __torch_function__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        before, kwargs = torch.get_rng_state(), kwargs or {}
        result = func(*args, **kwargs)
        if not torch.equal(before, torch.get_rng_state()):
            self.hook([*args, *kwargs.values()])
        return result


def owners_of_draws(build: Callable[[], nn.Module]) -> list[str]:
    """A draw is for the parameter that it fills, or else for the next one that is made."""
    made: list[nn.Parameter] = []
    draws: list[tuple[list[Any], int]] = []
    watching = nn.modules.module.register_module_parameter_registration_hook(lambda _, __, new: made.append(new))
    with watching, AfterEachDraw(lambda arguments: draws.append((arguments, len(made)))):
        model = build()

    def place(tensor: Tensor) -> int:
        return id(tensor) if nn.parameter.is_lazy(tensor) else tensor.untyped_storage().data_ptr()

    names = {place(parameter): name for name, parameter in model.named_parameters()}
    every = {place(parameter) for parameter in made}  # with those that tying has since replaced
    owners = []
    for arguments, earlier in draws:
        candidates = [place(value) for value in [*arguments, *made[earlier : earlier + 1]] if isinstance(value, Tensor)]
        owners.append(next((names.get(candidate, "") for candidate in candidates if candidate in every), ""))
    return owners


def seeds_for(owners: Sequence[str], seed: int) -> Iterator[int]:
    times: Counter[str] = Counter()
    for owner in owners:
        times[owner] += 1
        yield int.from_bytes(hashlib.sha256(f"{seed} {owner} {times[owner]}".encode()).digest()[:7])


def build_paired(build: Callable[[], Module], seed: int) -> Module:
    seeds = seeds_for(owners_of_draws(build), seed)

    def seed_next_draw(_: object = None) -> None:
        if (following := next(seeds, None)) is not None:
            torch.default_generator.manual_seed(following)

    seed_next_draw()
    with AfterEachDraw(seed_next_draw):
        return build()
