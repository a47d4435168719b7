"""What a recipe learns from the training data: which one `recipe=auto` is, and how large the corpus is."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from omegaconf import DictConfig, OmegaConf

from cipherseq.config.compose import typed
from cipherseq.config.overrides import key_of
from cipherseq.config.schema import Config, Recipe
from cipherseq.data.alignment import evenly_spaced
from cipherseq.data.corpus import Corpus
from cipherseq.metrics.words import are_sentences
from cipherseq.runs.corpora import cuts_ruin, paths_of, read_corpus
from cipherseq.terminal import say

LONGEST_STRINGS = 400  # characters in a typical line
IN_STEP = 0.05  # how far a typical pair's ratio of lengths is from the usual one. Translations have about 0.1
ALL_BUT_A_FEW = 0.98
ALIGNED = "the two sides align byte for byte"

Compose = Callable[[Sequence[str]], DictConfig]  # from quoted overrides


class Choice(NamedTuple):
    overrides: list[str]  # to follow the user's own
    notice: str = ""


def chosen(recipe: str, reason: str, further: Sequence[str] = ()) -> Choice:
    """Until it has chosen, `auto` is `local`."""
    overrides = [] if recipe == "local" else [f"recipe={recipe}", *further]
    return Choice(overrides, f"Chose recipe={recipe}, since {reason}.")


def choice_for(composed: DictConfig, overrides: Sequence[str]) -> Choice:
    config = typed(Config, composed, overrides, warn=False)
    recipe, data, is_auto = config.recipe, config.data, "recipe=auto" in config.choices
    counts = "${by_corpus:" in str(OmegaConf.to_container(composed)) and composed.shapes.characters is None
    if not (is_auto or counts):
        return Choice([])
    if is_auto and (recipe.task or recipe.keys or recipe.running_text or not (recipe.crops or recipe.piece_length)):
        return chosen("local", "your settings say how the lines are read")
    if is_auto and "key" in data:
        return chosen("local", ALIGNED)
    # Your settings of a model were read against this one, so it stays, whichever the recipe would take.
    model = next(choice for choice in config.choices if choice.startswith("model="))
    is_model_set = model != "model=transformer" or any(key_of(one).startswith("model") for one in overrides)
    if is_auto and data.get("target") and not (data.get("source") or data.get("pairs")):
        return chosen("language", "there is a text and no source", [] if is_model_set else ["model=decoder"])
    if any(path.exists() and not (path.is_file() or path.is_dir()) for path in paths_of(config)):
        return chosen("local", "a pipe cannot be looked at beforehand") if is_auto else Choice([])

    corpus = read_corpus(config)
    sides = [
        [line.decode(errors="replace") for line in side] for side in zip(*evenly_spaced(corpus.train), strict=True)
    ]
    lengths = np.array([list(map(len, side)) for side in sides])  # [2, pairs]
    size = f"shapes.characters={round(lengths.max(0).mean() * len(corpus.train))}"
    return (
        chosen(*recipe_for(corpus, recipe, sides, lengths), [size, *[model] * is_model_set])
        if is_auto
        else Choice([size])
    )


def config_for_its_data(
    compose: Compose, overrides: Sequence[str], tell: Callable[[str], None] = say, composed: DictConfig | None = None
) -> Config:
    """What the data has settled joins the config's overrides, so they give the same config without a look at it."""
    composed = composed or compose(overrides)
    further, notice = choice_for(composed, overrides)
    if notice:
        tell(notice)
    overrides = [*overrides, *further]
    return typed(Config, compose(overrides) if further else composed, overrides)


def recipe_for(corpus: Corpus, local: Recipe, sides: list[list[str]], lengths: np.ndarray) -> tuple[str, str]:
    """With the reason. A cipher stays with `local` even if some pairs do not align, so that it names the damage."""
    sample, typical = evenly_spaced(corpus.train), np.median(lengths.max(0))
    if corpus.scored:
        return "synthetic", "only some symbols of a target are scored"
    if corpus.source_format != "text":
        return "local", "the sources are cipher text"
    equal = [pair for pair in sample if len(pair[0]) == len(pair[1])]
    is_long = typical > LONGEST_STRINGS
    aligns = not corpus.misaligned or (is_long and len(equal) >= ALL_BUT_A_FEW * len(sample))
    if aligns and not cuts_ruin(equal, local, refuse=False):
        return "local", ALIGNED
    if is_long:
        return "translation", f"the lines are long, with about {typical:,.0f} characters"
    if not all(map(are_sentences, sides)):
        return "strings", f"the pairs are short strings, of about {typical:,.0f} characters"
    ratios = np.log(lengths.clip(1)[1] / lengths.clip(1)[0])
    if np.median(abs(ratios - np.median(ratios))) < IN_STEP:
        return "strings", "a target's length follows its source's closely, as if it were rewritten letter by letter"
    return "translation", "both sides are sentences"
