"""From a config to its corpus. It needs no torch, so a sweep can check its data quickly."""

from dataclasses import replace

from cipherseq.config.components import instantiate
from cipherseq.config.schema import Config, Recipe
from cipherseq.data.corpus import Corpus
from cipherseq.data.locality import looks_reversed, looks_unaligned
from cipherseq.errors import require
from cipherseq.metrics.summary import WHOLE_LINES


def build_corpus(config: Config, stored_format: str | None = None) -> Corpus:
    """What a stored run has read as text stays text, though today's guess might be another format."""
    as_text = stored_format == "text" and config.data.get("source_format") == "auto"
    corpus: Corpus = instantiate(config.data, **{"source_format": "text"} if as_text else {})
    require(isinstance(corpus, Corpus), "data._target_ must name a function that returns a Corpus.")
    recipe = config.recipe
    require(
        corpus.misaligned is None or not (recipe.crops or recipe.piece_length),
        f"recipe={recipe.name} cuts both sides at the same offsets, which needs pairs of equal length, but "
        f"{corpus.misaligned}. Mend that line, or use recipe=translation for text that is not aligned.",
    )
    if recipe.cut_at:
        corpus = corpus.cut(recipe.cut_at)
    if repeats := corpus.overlap():
        notice = f"Warning: {repeats:,} of {len(corpus.test):,} test lines also occur in training."
        corpus = replace(corpus, notices=[*corpus.notices, notice])
    return corpus


def cuts_ruin(corpus: Corpus, recipe: Recipe, refuse: bool) -> bool:
    """Whether crops or pieces seem to part targets from their sources. Where that is certain, it can refuse."""
    crops = recipe.crops
    kept_whole = (0 if crops.ragged else crops.shortest) if crops else recipe.piece_length
    if kept_whole is None or all(len(source) <= kept_whole for source, _ in corpus.train):
        return False
    is_reversed = looks_reversed(corpus.train)
    require(
        not (refuse and is_reversed),
        f"The targets run backwards through their sources, so they are not aligned. recipe={recipe.name} cuts both "
        f"sides at the same offsets, which would make the task unlearnable. {WHOLE_LINES}",
    )
    return is_reversed or looks_unaligned(corpus.train)


def with_corpus_pinned(config: Config, corpus: Corpus) -> Config:
    """data=auto must mean the same corpus later, even if Brown has arrived on the machine by then."""
    return config.model_copy(update={"data": config.data | {"name": corpus.name}}) if "name" in config.data else config
