"""From a config to its corpus. It needs no torch, so a sweep can check its data quickly."""

from dataclasses import replace

from cipherseq.config.components import instantiate
from cipherseq.config.schema import Config
from cipherseq.data.corpus import Corpus
from cipherseq.errors import require


def build_corpus(config: Config) -> Corpus:
    corpus: Corpus = instantiate(config.data)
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


def with_corpus_pinned(config: Config, corpus: Corpus) -> Config:
    """data=auto must mean the same corpus later, even if Brown has arrived on the machine by then."""
    return config.model_copy(update={"data": config.data | {"name": corpus.name}}) if "name" in config.data else config
