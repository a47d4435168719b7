"""Where a run's first weights come from: the seed and each parameter's name, or another run."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from cipherseq.config.components import foreign_targets
from cipherseq.config.compose import origin_of
from cipherseq.config.labels import FREE_OF_WEIGHTS, Settings, settings_of, shown, telling_keys
from cipherseq.config.schema import Config
from cipherseq.data.corpus import Corpus, Pair
from cipherseq.errors import CipherseqError, require
from cipherseq.markers import UNK
from cipherseq.models.base import Model
from cipherseq.runs.loading import Stored, corpus_on_this_machine, read_stored, task_of
from cipherseq.tasks import task_for
from cipherseq.tokenizers.pair import TokenizerPair
from cipherseq.values import GROUPS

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
    """Weights that depend on the seed and on each parameter's name, and on nothing else in the model.

    Ordinarily all parameters draw from one random stream, so a change to one of them shifts every later one. Here the
    model is built twice. The first build learns which parameter each random draw is for, and the second seeds each draw
    by that name. Every component keeps its own way of initialising, a user's too.
    """
    seeds = seeds_for(owners_of_draws(build), seed)

    def seed_next_draw(_: object = None) -> None:
        if (following := next(seeds, None)) is not None:
            torch.default_generator.manual_seed(following)

    seed_next_draw()
    with AfterEachDraw(seed_next_draw):
        return build()


def meaning_of_weights(config: Config) -> Settings:
    return {
        key: value and "[SHORTEST,LONGEST]" if key == "model.key_lengths" else value  # the pooling has no weights
        for key, value in settings_of(config).items()
        if key.startswith(("model", "tokenizer")) and key.partition(".")[2] not in FREE_OF_WEIGHTS
    }


def read_origin(config: Config) -> Stored:
    path = config.init_from
    require(
        origin_of(path) == config.origin, f"The weights of init_from={path} have changed since this run was set up."
    )
    stored = read_stored(path)
    ours, theirs = meaning_of_weights(config), meaning_of_weights(stored.description.config)
    keys = telling_keys(1, [ours, theirs])
    keys = ["model"] if "model" in keys else keys  # another model has other defaults

    def settings(side: Settings) -> str:
        return " ".join(f"{key.replace('.', '/') if key in GROUPS else key}={shown(side.get(key))}" for key in keys)

    require(
        not keys,
        f"init_from={path} was trained with {settings(theirs)}, and this run has {settings(ours)}. "
        "Its weights mean something only under its own settings, so give those.",
    )
    return stored


def inherit_weights(model: Model, origin: Stored) -> None:
    try:
        model.load_state_dict(origin.weights)
    except RuntimeError as error:
        raise CipherseqError(f"The weights of {origin.path} do not fit: {' '.join(str(error).split())}") from error


def notices_on(origin: Stored, pairs: list[Pair], tokenizers: TokenizerPair) -> list[str]:
    notices = [f"Starting from the weights and the tokenizers of {origin.path}."]
    unknown = sum((tokenizers.source_ids(s) + tokenizers.target_ids(t)).count(UNK) for s, t in pairs)
    if unknown:
        notices.append(
            f"Warning: {unknown:,} symbols of the training lines are not in its vocabulary, and count as UNK."
        )
    return notices


def ancestors(config: Config) -> Iterator[Stored]:
    """The run that this one starts from, the run that that one started from, and so on."""
    while config.origin:
        require(origin_of(config.init_from) == config.origin, f"{config.init_from} has changed.")
        yield (parent := read_stored(config.init_from))
        config = parent.description.config


def is_trusted(stored: Stored, config: Config) -> bool:
    """Its corpus may be built only by code that this run uses too."""
    theirs, ours = (set(foreign_targets([one.data, one.recipe.task])) for one in (stored.description.config, config))
    return theirs <= ours


def corpus_behind(stored: Stored, config: Config, corpus: Corpus) -> Corpus:
    if stored.description.corpus.fingerprint == corpus.fingerprint:
        return corpus
    return corpus_on_this_machine(stored, trust_code=is_trusted(stored, config))


def count_seen_by_origin(config: Config, corpus: Corpus) -> int | None:
    """Of the test lines, as far as they can be traced. None if it is unknown whether there are any."""
    task, all_read = task_for(config.recipe, corpus.source_format, corpus.scored), True
    seen: set[int] = set()
    try:
        for stored in ancestors(config):
            try:
                theirs = task_of(stored.description, is_trusted(stored, config))
                earlier = corpus_behind(stored, config, corpus)
            except CipherseqError:  # its data is gone, but that of the runs before it may not be
                all_read = False
                continue
            length = min(filter(None, (config.recipe.cut_at, theirs.recipe.cut_at)), default=None)
            seen.update((task if theirs.reads_source else theirs).seen_earlier(corpus, earlier, length))
    except CipherseqError:
        all_read = False
    return len(seen) if seen or (config.origin and all_read) else None
