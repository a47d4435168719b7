"""Running text, for a language model. The source of a piece is the byte before it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from cipherseq.config.schema import Config
from cipherseq.data.corpus import Corpus, Pair, pieces_of
from cipherseq.data.overlap import texts_seen
from cipherseq.data.store import derived
from cipherseq.data.tables import Layout
from cipherseq.data.text import TextReader
from cipherseq.errors import require
from cipherseq.markers import DOCUMENT_END, EOS
from cipherseq.metrics.ngrams import ngram_floor
from cipherseq.metrics.summary import Scores
from cipherseq.tasks.pairs import Task
from cipherseq.tasks.protocol import Output
from cipherseq.tokenizers.base import Tokenizer


def without_sources(pairs: Sequence[Pair]) -> list[Pair]:
    """A passage has none already, and has its own ending."""
    return [(b"", text + RunningText.ending if source else text) for source, text in pairs if text.strip()]


class RunningText(Task):
    alone = "passages"
    reads_source = False
    cannot_decode = "A language model has no source to decode. Use generate or evaluate."
    ending = b"\n"
    usage = 'cipherseq.load("path/to/this/folder").generate("The")'

    def check(self, config: Config) -> None:
        super().check(config)
        require(
            not (self.recipe.keys or config.data.get("scored")), "Running text takes no recipe.keys or data.scored."
        )
        require(not self.recipe.crops, "Running text is read in pieces. Set recipe.crops=null, or use recipe=language.")
        require(
            config.tokenizer.kind != "words", "Running text is cut through words. Use tokenizer=bpe or tokenizer=bytes."
        )

    def read(self, corpus: Corpus) -> Corpus:
        train, is_text = corpus.train, corpus.of_passages
        return replace(
            corpus,
            source_format="text",
            train=train if is_text else derived(train, "running text", without_sources, "Taking the plain text"),
            validation=without_sources(corpus.validation),
            test=without_sources(corpus.test),
            test_sets={name: without_sources(pairs) for name, pairs in corpus.test_sets.items()},
            misaligned="running text has no source",
            floor=None,
        )

    def seen(self, pairs: Sequence[Pair], corpus: Corpus, length: int | None = None) -> list[int]:
        return texts_seen(pairs, corpus.train)

    def tests_seen(self, corpus: Corpus, drawn_apart: bool) -> list[int]:
        """No draw keeps a stretch within a line on one side."""
        return self.seen(corpus.test, corpus)

    def seen_earlier(self, corpus: Corpus, earlier: Corpus, length: int | None) -> list[int]:
        return self.seen(corpus.all_test_lines, earlier)

    def test_files(self, paths: Sequence[Path], has_source: bool, layout: Layout, form: str) -> Corpus:
        require(not has_source, "A language model has no source. Give its text as --target alone.")
        reader = TextReader(layout, form, self.protocol.several_lines)
        return self.read(Corpus("files", "text", [], [], list(reader.read(paths[0])), reader.notices))

    def cut(self, pair: Pair, length: int | None) -> list[Pair]:
        """The first piece has no byte before it, which tells the model that a passage begins."""
        pieces = pieces_of(pair[1], length)
        return [(before[-1:], piece) for before, piece in zip([b"", *pieces], pieces, strict=False)]

    def facts(self, corpus: Corpus, sample: Sequence[Pair]) -> dict[str, Any]:
        return {
            "running_text": True,
            "several_lines": corpus.of_passages or any(b"\n" in text[:-1] for _, text in sample),
            "documents": any(text.endswith(DOCUMENT_END) for _, text in sample),
        }

    def unscored(self, tokenizer: Tokenizer) -> frozenset[int]:
        return frozenset([EOS])

    def further_scores(self, forced: Sequence[Output]) -> Scores:
        nats = -sum(output.log_probability for output in forced)
        return {"nats_per_char": nats / sum(self.characters(output.data) for output in forced)}

    def floors(self, corpus: Corpus, train: Sequence[Pair], bleu_tokenizer: str) -> dict[str, Scores]:
        return {"trigrams": ngram_floor(train, corpus.test)} if train else {}
