"""From a config to its corpus. It needs no torch, so a sweep can check its data quickly."""

from dataclasses import replace
from typing import Any

from cipherseq.config.components import instantiate
from cipherseq.config.schema import Config, Recipe
from cipherseq.data.corpus import Corpus, Pair, count_seen
from cipherseq.data.files import files
from cipherseq.data.layout import Layout
from cipherseq.data.locality import looks_reversed, looks_unaligned
from cipherseq.data.sample import sample_of
from cipherseq.data.test_sets import with_test_sets
from cipherseq.data.unknown_keys import KeySettings, plain_text_of, with_held_out_keys
from cipherseq.errors import require
from cipherseq.metrics.summary import UNALIGNED, WHOLE_LINES


def build_corpus(config: Config, stored_format: str | None = None) -> Corpus:
    """What a stored run has read as text stays text, though today's guess might be another format."""
    as_text = stored_format == "text" and config.data.get("source_format") == "auto"
    data: dict[str, Any] = dict(config.data)
    test_sets, keep_repeats = data.pop("test_sets", None), data.pop("keep_repeats", False)
    recipe, options = config.recipe, dict[str, Any](source_format="text") if as_text else {}
    if recipe.keys and data.get("_target_") == f"{files.__module__}.{files.__name__}":
        options["sources_needed"] = False
    corpus: Corpus = instantiate(data, **options)
    require(isinstance(corpus, Corpus), "data._target_ must name a function that returns a Corpus.")
    if test_sets:
        layout = Layout(**{key: data[key] for key in ("columns", "header", "delimiter", "quoted") if key in data})
        corpus = with_test_sets(corpus, test_sets, layout, data.get("source_format", "auto"), bool(recipe.keys))
    corpus = plain_text_of(corpus) if recipe.keys else corpus
    require(
        corpus.misaligned is None or not (recipe.crops or recipe.piece_length),
        f"recipe={recipe.name} cuts both sides at the same offsets, which needs pairs of equal length, but "
        f"{corpus.misaligned}. Mend that, or use recipe=translation for text that is not aligned, or recipe=synthetic "
        "for a generated task.",
    )
    if recipe.cut_at:
        long = [pair for pair in sample_of(corpus.train) if len(pair[0]) > recipe.cut_at]
        ruined = long and not corpus.misaligned and (looks_reversed(long) or looks_unaligned(long))
        corpus = replace(corpus, notices=[*corpus.notices, *[UNALIGNED] * bool(ruined)]).cut(recipe.cut_at)
    if corpus.test_sets and recipe.piece_length:
        notice = (
            f"Lines are read in pieces of {recipe.piece_length} bytes, so no test set shows how longer inputs fare."
        )
        corpus = replace(corpus, notices=[*corpus.notices, notice])
    length = recipe.keys.test_length if recipe.keys else None
    corpus = corpus if keep_repeats else corpus.without_repeats()
    if keep_repeats or length:  # a test line that is cut short can be the start of a training line
        further = [pair for pairs in corpus.test_sets.values() for pair in pairs]
        seen = count_seen(corpus.test, corpus.train, length) + count_seen(further, corpus.train)
        corpus = replace(corpus, test_lines_in_training=seen)
    return with_held_out_keys(corpus, KeySettings(**recipe.keys.known())) if recipe.keys else corpus


def cuts_ruin(pairs: list[Pair], recipe: Recipe, refuse: bool) -> bool:
    """Whether crops or pieces seem to part targets from their sources. Where that is certain, it can refuse."""
    crops = recipe.crops
    kept_whole = (0 if crops.ragged else crops.shortest) if crops else recipe.piece_length
    if kept_whole is None or all(len(source) <= kept_whole for source, _ in pairs):
        return False
    is_reversed = looks_reversed(pairs)
    require(
        not (refuse and is_reversed),
        f"The targets run backwards through their sources, so they are not aligned. recipe={recipe.name} cuts both "
        f"sides at the same offsets, which would make the task unlearnable. {WHOLE_LINES}",
    )
    return is_reversed or looks_unaligned(pairs)


def with_corpus_pinned(config: Config, corpus: Corpus) -> Config:
    """data=auto must mean the same corpus later, even if Brown has arrived on the machine by then."""
    return config.model_copy(update={"data": config.data | {"name": corpus.name}}) if "name" in config.data else config


def advice_on_repeats(config: Config, earlier: Config) -> str:
    """For a folder whose data is not this config's."""
    if earlier.data.get("keep_repeats") and not config.data.get("keep_repeats"):
        return " It kept repeated pairs in training, so if the files are the same, add data.keep_repeats=true."
    return ""
