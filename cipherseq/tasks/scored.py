"""A generated task in which only some symbols of a target can be known, and so only those are scored."""

from collections.abc import Sequence
from typing import Any

from cipherseq.config.schema import Config
from cipherseq.data.corpus import Corpus, Pair
from cipherseq.errors import require
from cipherseq.markers import EOS, SPECIALS
from cipherseq.metrics.summary import Scores
from cipherseq.tasks.pairs import Task
from cipherseq.tasks.protocol import Output
from cipherseq.tokenizers.base import Tokenizer


class ScoredSymbols(Task):
    cannot_decode = "This model has learnt only the scored part of a target. Use evaluate."
    usage = 'from cipherseq import evaluate\n\nevaluate.run("path/to/this/folder")'

    @property
    def symbols(self) -> str:
        return self.protocol.scored or ""

    def check(self, config: Config) -> None:
        super().check(config)
        require(
            config.tokenizer.sides[1] == "bytes",
            "data.scored counts single symbols, so the target must be read as bytes. Use recipe=synthetic.",
        )

    def read(self, corpus: Corpus) -> Corpus:
        require(
            not (self.recipe.crops or self.recipe.piece_length or self.recipe.cut_at),
            f"Only some symbols of {corpus.name} are scored, so its lines must be read whole. Use recipe=synthetic.",
        )
        return corpus

    def facts(self, corpus: Corpus, sample: Sequence[Pair]) -> dict[str, Any]:
        return {"scored": corpus.scored}

    def unscored(self, tokenizer: Tokenizer) -> frozenset[int]:
        return frozenset({EOS, *range(SPECIALS, len(tokenizer))}.difference(tokenizer.encode(self.symbols.encode())))

    def characters(self, target: bytes) -> int:
        return sum(map(self.symbols.encode().__contains__, target))

    def further_scores(self, forced: Sequence[Output]) -> Scores:
        answers = sum(output.steps for output in forced)
        require(answers, f"No target has any of the scored symbols, {self.symbols}.")
        return {"accuracy": sum(output.right for output in forced) / answers}

    def floors(self, corpus: Corpus, train: Sequence[Pair], bleu_tokenizer: str) -> dict[str, Scores]:
        """Like a model, the floor sees the source and the target up to each scored symbol."""
        if not (floor := corpus.floor):
            return {}
        lines = [(source.decode(errors="replace"), target.decode(errors="replace")) for source, target in corpus.test]
        asked = [(s, t, at) for s, t in lines for at, symbol in enumerate(t) if symbol in self.symbols]
        return {"task_floor": {"accuracy": sum(floor(s, t[:at]) == t[at] for s, t, at in asked) / len(asked)}}
