"""The plainest task, from one line of text to another. Every other kind overrides only what it does differently."""

import math
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from cipherseq.config.schema import Config, Recipe
from cipherseq.data.alignment import evenly_spaced
from cipherseq.data.corpus import Corpus, Pair, all_pieces, paired_pieces, references_of
from cipherseq.data.files import Alone, Reader
from cipherseq.data.formats import to_text
from cipherseq.data.overlap import pairs_seen
from cipherseq.data.samplers import Sampler, count_characters
from cipherseq.data.store import remembered
from cipherseq.data.tables import Layout
from cipherseq.errors import require
from cipherseq.metrics.summary import Scores
from cipherseq.metrics.words import are_sentences
from cipherseq.tasks.familiarity import Familiarity, Fit
from cipherseq.tasks.protocol import SPARE_STEPS, LineProtocol, Output
from cipherseq.tokenizers.base import Tokenizer
from cipherseq.tokenizers.pair import TokenizerPair
from cipherseq.unknown_key.scores import Attacks, Outputs

OUTLIER_FACTOR = 4  # times the ratio that 95% of the pairs stay under
HEADROOM = 1.5  # times the output that training needed


def length_limits(pairs: Sequence[Pair], tokenizers: TokenizerPair) -> tuple[float, dict[str, int]]:
    """The output tokens to allow for each source byte. An outlier raises the limit for its own source length alone."""
    lengths, tokens = np.array([(len(source), len(tokenizers.target_ids(target))) for source, target in pairs]).T
    ratios = tokens / (lengths + SPARE_STEPS)
    odd = ratios > OUTLIER_FACTOR * np.quantile(ratios, 0.95, method="lower")
    ratio = HEADROOM * float(ratios[~odd].max())
    longer = sorted(zip(lengths[odd], tokens[odd], strict=True))  # the longest target of each length comes last
    return ratio, {str(length): math.ceil(HEADROOM * count) for length, count in longer}


class Task:
    alone: Alone = None  # how one file of plain text is read, if the task makes its own sources
    reads_source = True
    has_attacks = False
    cannot_decode = ""  # why not, if its models never learn to write a whole target
    ending = b""  # of every target
    usage = 'cipherseq.load("path/to/this/folder").predict(lines)'  # for the model card

    # `fit` learns these two, and they are stored with the weights.
    protocol: LineProtocol
    familiarity: Familiarity | None = None

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe

    def knowing(self, protocol: LineProtocol, familiarity: Familiarity | None) -> Self:
        task = copy(self)
        task.protocol, task.familiarity = protocol, familiarity
        return task

    def check(self, config: Config) -> None:
        """Refuse the settings that do not suit it."""
        require(
            not (self.cannot_decode and self.recipe.monitors_decoding),
            f"recipe.monitor={self.recipe.monitor} needs decoded lines, and this task has none. Use val/loss.",
        )

    # Its corpus.

    def read(self, corpus: Corpus) -> Corpus:
        """From the pairs that the files hold to those of the task, after the split and before any cut."""
        recipe = self.recipe
        require(
            corpus.misaligned is None or not (recipe.crops or recipe.piece_length),
            f"recipe={recipe.name} cuts both sides at the same offsets, which needs pairs of equal length, but "
            f"{corpus.misaligned}. Mend that, or use recipe=translation for sentences, or recipe=strings for short "
            "lines.",
        )
        return corpus

    def finish(self, corpus: Corpus) -> Corpus:
        """The last change to a corpus, once its overlap is counted."""
        return corpus

    def seen(self, pairs: Sequence[Pair], corpus: Corpus, length: int | None = None) -> list[int]:
        """The places of those that the corpus trains on, if all are cut to `length`."""
        return pairs_seen(pairs, corpus.train, corpus.source_format == "text", length, int(bool(self.alone)))

    def tests_seen(self, corpus: Corpus, drawn_apart: bool) -> list[int]:
        return [] if drawn_apart else self.seen(corpus.test, corpus)

    def seen_earlier(self, corpus: Corpus, earlier: Corpus, length: int | None) -> list[int]:
        """Which lines of all the test sets the corpus of an earlier run trains on. Plain text counts under any key."""
        is_text = corpus.source_format == "text"
        return pairs_seen(corpus.all_test_lines, earlier.train, is_text, length, first_side=int(not is_text))

    def test_files(self, paths: Sequence[Path], has_source: bool, layout: Layout, form: str) -> Corpus:
        """A corpus that is all test split, read as the model was trained."""
        require(has_source, "--source and --target go together, except for a language model.")
        of_text = form == "auto" and self.protocol.source_format == "text"
        read = Reader(layout, "text" if of_text else form, allow_text=False, trusting=form == "text").read(paths)
        return Corpus("files", read.findings.source_format, [], [], read.pairs, read.findings.notices)

    # Its training.

    def cut(self, pair: Pair, length: int | None) -> list[Pair]:
        """Into the pieces that the model reads one at a time."""
        return paired_pieces(pair, length)

    def pieces(self, pairs: Sequence[Pair]) -> list[Pair]:
        return all_pieces(pairs, self.recipe.piece_length, self.cut)

    def examples(self, sample: Sequence[Pair]) -> list[Pair]:
        """Training pairs as the model meets them, for whatever is counted before training."""
        return self.pieces(sample)

    def sampler(self, plain: Sampler, tokenizers: TokenizerPair, seed: int) -> Sampler:
        """What draws the batches. `plain` draws them from the training pairs as they stand."""
        return plain

    def fit(self, corpus: Corpus, sample: list[Pair], tokenizers: TokenizerPair) -> Self:
        limits: Any = 1.0, {}  # an aligned output never has more tokens than its source has bytes
        if corpus.misaligned and self.reads_source:
            key = "length limits", len(pairs := self.examples(sample)), tokenizers.identity()
            limits = remembered(corpus.train, key, partial(length_limits, pairs, tokenizers))
        protocol = LineProtocol(
            source_format=corpus.source_format,
            piece_length=self.recipe.piece_length,
            cut_at=self.recipe.cut_at,
            length_ratio=limits[0],
            longer_limits=limits[1],
            aligned=not corpus.misaligned,
            decodes=not self.cannot_decode,
            longest_source=max(len(source) for source, _ in sample) if corpus.misaligned else None,
            sentences=are_sentences(references_of(evenly_spaced(sample))),
            **self.facts(corpus, sample),
        )
        known = None if self.cannot_decode else self.familiar(replace(corpus, train=sample), tokenizers)
        return self.knowing(protocol, known)

    def facts(self, corpus: Corpus, sample: Sequence[Pair]) -> dict[str, Any]:
        """Further fields of its protocol, as plain data."""
        return {}

    def familiar(self, corpus: Corpus, tokenizers: TokenizerPair) -> Familiarity | None:
        return Familiarity.fit(corpus)

    def validated(self, outputs: Sequence[Output]) -> Familiarity | None:
        """Its familiarity, once the model has decoded these validation lines."""
        return self.familiarity and self.familiarity.expecting([output.score() for output in outputs if output.steps])

    # Its scores.

    def unscored(self, tokenizer: Tokenizer) -> frozenset[int]:
        """The target ids that the model reads, and is not asked to predict."""
        return frozenset()

    def characters(self, target: bytes) -> int:
        """How many of them are scored."""
        return count_characters(target)

    def further_scores(self, forced: Sequence[Output]) -> Scores:
        """Beside the loss."""
        return {}

    def floors(self, corpus: Corpus, train: Sequence[Pair], bleu_tokenizer: str) -> dict[str, Scores]:
        """The scores of answers to its test lines that take no model. Some are learnt from `train`."""
        from cipherseq.metrics.text import baselines  # torch is slow to import

        own = {"task_floor": corpus.floor} if corpus.floor else {"copy": str} if corpus.source_format == "text" else {}
        return baselines(train, corpus.test, bleu_tokenizer, own)

    def attacks(self, ours: Outputs, corpus: Corpus, train: Sequence[Pair], bleu_tokenizer: str) -> Attacks:
        """How the classical methods fare on the test sets of which `ours` holds the model's outputs."""
        return Attacks({}, [])

    # Its doubts about what it is given.

    def source_format(self, lines: Sequence[str], name: str, setting: str) -> str:
        return "text"

    def written(self, source: bytes) -> str:
        return to_text(source)

    def examine(self, source: bytes, mark: bool) -> tuple[bytes, Fit]:
        """What the model is shown in its place, and how well it fits the training lines."""
        source = b"" if source.decode(errors="replace").isspace() else source
        return source, self.fit_of(source)

    def fit_of(self, line: bytes) -> Fit:
        return self.familiarity.check(line) if self.familiarity else Fit(line)

    def judge(self, source: bytes, output: Output, fit: Fit) -> tuple[Fit, dict[str, bool]]:
        """The fit once the output is known, and which of the notices of `metrics/notices.py` apply."""
        least = self.familiarity and self.familiarity.least_likely
        return fit, {"unfamiliar": bool(fit.misfits), "unlikely": bool(least and output.score() < least)}

    def unreadable(self, source: bytes, output: bytes, fit: Fit) -> Sequence[int]:
        """The offsets of the output that are to be marked."""
        return ()

    def blind_spots(self) -> list[str]:
        return []
