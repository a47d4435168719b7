"""What a recipe learns from the training data: which one `recipe=auto` is, and how large the corpus is."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, Self, cast

import numpy as np
from omegaconf import DictConfig, OmegaConf
from rapidfuzz.distance import LCSseq

from cipherseq.config.compose import typed, warned
from cipherseq.config.labels import FREE_OF_WEIGHTS
from cipherseq.config.overrides import key_of
from cipherseq.config.schema import Config, Recipe
from cipherseq.data.alignment import evenly_spaced
from cipherseq.data.corpus import Corpus, Pair
from cipherseq.errors import CipherseqError
from cipherseq.metrics.words import are_sentences
from cipherseq.runs.corpora import cuts_ruin, has_a_pipe, read_corpus
from cipherseq.terminal import say

LONGEST_STRINGS = 400  # characters in a typical line
IN_STEP = 0.05  # how far a typical pair's ratio of lengths is from the usual one. Translations have about 0.1
MOSTLY_COPIED = 0.8  # the share of the shorter side that the longer has, in order. Translations have about 0.55
ALL_BUT_A_FEW = 0.98
MODELS = {"strings": "model=transducer", "language": "model=decoder"}
ALIGNED = "the two sides align byte for byte"

Compose = Callable[[Sequence[str]], DictConfig]  # from quoted overrides


class Sample(NamedTuple):
    pairs: list[Pair]  # of training
    sides: list[list[str]]
    lengths: np.ndarray  # [2, pairs] in characters, and at least 1
    characters: int  # of the longer sides of all training pairs

    @classmethod
    def of(cls, corpus: Corpus) -> Self:
        pairs = evenly_spaced(corpus.train)
        sides = [[line.decode(errors="replace") for line in side] for side in zip(*pairs, strict=True)]
        lengths = np.array([list(map(len, side)) for side in sides]).clip(1)
        return cls(pairs, sides, lengths, round(lengths.max(0).mean() * len(corpus.train)))


class Choice(NamedTuple):
    recipe: str
    reason: str
    characters: int | None = None  # of the corpus, if it has been read


def config_for_its_data(
    compose: Compose, overrides: Sequence[str], tell: Callable[[str], None] = say, composed: DictConfig | None = None
) -> Config:
    """What the data has settled joins the config's overrides, so they give the same config without a look at it."""
    composed = composed or compose(overrides)
    config = typed(Config, composed, overrides, warn=False)
    for settle in (partial(chosen_recipe, compose, tell), size_of_corpus, shape_of_origin):
        if more := settle(config, composed):
            composed = compose(overrides := [*overrides, *more])
            config = typed(Config, composed, overrides, warn=False)
    return warned(config, composed)


def chosen_recipe(compose: Compose, tell: Callable[[str], None], config: Config, _: DictConfig) -> list[str]:
    if "recipe=auto" not in config.choices:
        return []
    (recipe, reason, characters), further = choice_for(config), []
    if recipe != "local":  # which `auto` is until it has chosen
        further = [f"recipe={recipe}", *[f"shapes.characters={characters}"] * bool(characters)]
        further.append(model_for(recipe, config, compose, further))
    tell(f"Chose {' and '.join([f'recipe={recipe}', *further[-1:]])}, since {reason}.")
    return further


def size_of_corpus(config: Config, composed: DictConfig) -> list[str]:
    is_asked = "${by_corpus:" in str(OmegaConf.to_container(composed)) and composed.shapes.characters is None
    return (
        [f"shapes.characters={Sample.of(read_corpus(config)).characters}"]
        if is_asked and not has_a_pipe(config)
        else []
    )


def shape_of_origin(config: Config, composed: DictConfig) -> list[str]:
    """What is left to the recipe follows the run of `init_from`, whose recipe may have been another."""
    if not config.init_from or "size" in map(key_of, config.overrides):
        return []
    from cipherseq.runs.loading import read_stored  # torch is slow to import

    origin, written = (
        read_stored(config.init_from).description.config,
        cast(dict[str, Any], OmegaConf.to_container(composed)),
    )
    ours, theirs = (
        {f"model.{key}": value for key, value in one.model.items()} | {"tokenizer.kind": one.tokenizer.kind}
        for one in (config, origin)
    )
    left = [
        f"model.{key}"
        for key, value in written["model"].items()
        if str(value).startswith("${shape:") and key not in (*FREE_OF_WEIGHTS, "key_lengths")
    ]
    left += ["tokenizer.kind"] * (written["tokenizer"].get("kind") == "${recipe.tokenizer}")
    is_alike = ours["model._target_"] == theirs["model._target_"]
    return [f"{key}={json.dumps(theirs[key])}" for key in left if is_alike and theirs.get(key, ours[key]) != ours[key]]


def model_for(recipe: str, config: Config, compose: Compose, further: list[str]) -> str:
    """The recipe's own, unless the user has named a model, or has set something that only the transformer has."""
    given = next(choice for choice in config.choices if choice.startswith("model="))
    if (own := MODELS.get(recipe)) and given == "model=transformer" and "model" not in map(key_of, config.overrides):
        with suppress(CipherseqError):
            if compose([*config.overrides, *further, own]).model.keys() <= compose([own]).model.keys():
                return own
    return given


def choice_for(config: Config) -> Choice:
    recipe, data = config.recipe, config.data
    if recipe.task or recipe.keys or recipe.running_text or not (recipe.crops or recipe.piece_length):
        return Choice("local", "your settings say how the lines are read")
    if "key" in data:
        return Choice("local", ALIGNED)
    if data.get("target") and not (data.get("source") or data.get("pairs")):
        return Choice("language", "there is a text and no source")
    if has_a_pipe(config):
        return Choice("local", "a pipe cannot be looked at beforehand")
    sample = Sample.of(corpus := read_corpus(config))
    return Choice(*recipe_for(corpus, sample, recipe), sample.characters)


def recipe_for(corpus: Corpus, sample: Sample, local: Recipe) -> tuple[str, str]:
    """With the reason. A cipher stays with `local` even if some pairs do not align, so that it names the damage."""
    if corpus.scored:
        return "synthetic", "only some symbols of a target are scored"
    if corpus.source_format != "text":
        return "local", "the sources are cipher text"
    equal = [pair for pair in sample.pairs if len(pair[0]) == len(pair[1])]
    typical = np.median(sample.lengths.max(0))
    is_long = typical > LONGEST_STRINGS
    aligns = not corpus.misaligned or (is_long and len(equal) >= ALL_BUT_A_FEW * len(sample.pairs))
    if aligns and not cuts_ruin(equal, local, refuse=False):
        return "local", ALIGNED
    if is_long:
        return "translation", f"the lines are long, with about {typical:,.0f} characters"
    if not all(map(are_sentences, sample.sides)):
        return "strings", f"the pairs are short strings, of about {typical:,.0f} characters"
    if np.median(list(map(LCSseq.similarity, *sample.sides)) / sample.lengths.min(0)) > MOSTLY_COPIED:
        return "strings", "a target is mostly a copy of its source"
    ratios = np.log(sample.lengths[1] / sample.lengths[0])
    if np.median(abs(ratios - np.median(ratios))) < IN_STEP:
        return "strings", "a target's length follows its source's closely, as if it were rewritten letter by letter"
    return "translation", "both sides are sentences"
