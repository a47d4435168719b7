"""From lines to lines: cut, tokenize, sort by length, search, and put back in order."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice

import torch

from cipherseq.data.batches import within_budget
from cipherseq.data.corpus import Pair
from cipherseq.data.formats import detect_format, parse_lines, to_text
from cipherseq.data.line_protocol import LineProtocol
from cipherseq.data.pieces import paired_pieces, pieces_of
from cipherseq.errors import require
from cipherseq.limits import check_search
from cipherseq.models.base import Model
from cipherseq.protocol import UNK, pad_rows
from cipherseq.search.beam import beam_search
from cipherseq.search.forced import forced_log_probability
from cipherseq.search.greedy import greedy_search
from cipherseq.tokenizers.pair import TokenizerPair

# Batches are sized by tokens, so memory stays level whatever the line length.
SEARCH_TOKENS = 65_536
SEARCH_ROWS = 2_048
FORCED_TOKENS = 8_192
SPARE_STEPS = 10
LENGTH_PENALTY = 1.0


@dataclass(frozen=True)
class Output:
    data: bytes = b""
    log_probability: float = 0.0
    steps: int = 0
    cut: bool = False  # decoding reached the length limit before EOS

    @property
    def text(self) -> str:
        return to_text(self.data)

    def score(self, length_penalty: float = LENGTH_PENALTY) -> float:
        return self.log_probability / max(1, self.steps) ** length_penalty

    def __add__(self, other: "Output") -> "Output":
        total = self.log_probability + other.log_probability
        return Output(self.data + other.data, total, self.steps + other.steps, self.cut or other.cut)


@dataclass
class Predictor:
    model: Model
    tokenizers: TokenizerPair
    protocol: LineProtocol
    tally: Counter[str] = field(default_factory=Counter)

    @property
    def device(self) -> torch.device:
        return next(self.model.parameters()).device

    def predict(
        self,
        lines: Iterable[str],
        beam: int = 1,
        length_penalty: float = LENGTH_PENALTY,
        source_format: str = "auto",
    ) -> list[str]:
        """One output for each line. Cipher text is given as bits or hex, as in a file."""
        require(not isinstance(lines, str | bytes), "predict takes a list of lines. Write predict([line]).")
        sources = self.parse(list(lines), source_format)
        return [outputs[0].text for outputs in self.decode(sources, beam, length_penalty=length_penalty)]

    def source_format(self, lines: Sequence[str], asked: str, name: str, setting: str) -> str:
        """A model of text reads text. A model of cipher text reads bits or hex, whichever it is given."""
        if asked != "auto":
            return asked
        return (
            "text" if self.protocol.source_format == "text" else detect_format(lines, name, setting, allow_text=False)
        )

    def parse(
        self, lines: Sequence[str], form: str = "auto", name: str = "input", setting: str = "source_format"
    ) -> list[bytes]:
        return parse_lines(lines, self.source_format(lines, form, name, setting), name, setting)

    def decode(
        self,
        sources: Sequence[bytes],
        beam: int = 1,
        n_best: int = 1,
        length_penalty: float = LENGTH_PENALTY,
        batch_size: int | None = None,
    ) -> list[list[Output]]:
        """The n best outputs for each source, best first. An empty source gives an empty output."""
        check_search(beam, n_best)
        require(0 <= length_penalty <= 10, f"The length penalty must be between 0 and 10, not {length_penalty}.")
        cut_up = [pieces_of(source, self.protocol.piece_length) if source else [] for source in sources]
        pieces = [piece for line in cut_up for piece in line]
        found = iter(self._search(pieces, beam, n_best, length_penalty, batch_size))
        results = []
        for line in cut_up:
            best = [Output()]
            for outputs in islice(found, len(line)):
                joined = (start + more for start in best for more in outputs)
                best = sorted(joined, key=lambda output: -output.score(length_penalty))[:n_best]
            results.append(best)
        self.tally["cut"] += sum(outputs[0].cut for outputs in results)
        self.tally["long"] += sum(len(source) > (self.protocol.cut_at or math.inf) for source in sources)
        return results

    def _search(
        self, pieces: Sequence[bytes], beam: int, n_best: int, length_penalty: float, batch_size: int | None
    ) -> list[list[Output]]:
        ids = [self.tokenizers.source_ids(piece) for piece in pieces]
        self.tally["unknown"] += sum(row.count(UNK) for row in ids)
        lengths = [len(row) for row in ids]
        order = sorted(range(len(ids)), key=lambda index: -lengths[index])
        results: list[list[Output]] = [[] for _ in ids]
        for batch in within_budget(order, lengths, batch_size or max(1, SEARCH_ROWS // beam), SEARCH_TOKENS):
            source = pad_rows([ids[index] for index in batch], self.device)
            limits = [math.ceil(self.protocol.length_ratio * (len(pieces[index]) + SPARE_STEPS)) for index in batch]
            if beam == 1 and not self.model.fused:
                searched = [[found] for found in greedy_search(self.model, source, limits)]
            else:
                searched = beam_search(self.model, source, limits, beam, n_best, length_penalty)
            for index, found in zip(batch, searched, strict=True):
                finite = found and math.isfinite(found[0].log_probability)
                require(finite, "The model gives no finite scores. Its weights are damaged.")
                results[index] = [
                    Output(
                        self.tokenizers.target.decode(h.tokens),
                        h.log_probability,
                        h.steps,
                        h.cut,
                    )
                    for h in found
                ]
        return results

    def force(self, pairs: Sequence[Pair]) -> list[Output]:
        """Each target as an output, with the log-probability that the model gives it."""
        cut_up = [paired_pieces(pair, self.protocol.piece_length) for pair in pairs]
        pieces = [piece for line in cut_up for piece in line]
        sources = [self.tokenizers.source_ids(source) for source, _ in pieces]
        targets = [self.tokenizers.target_ids(target) for _, target in pieces]
        self.tally["unscored"] += sum(row.count(UNK) for row in sources + targets)
        lengths = [max(len(source), len(target)) for source, target in zip(sources, targets, strict=True)]
        scored = [Output()] * len(pieces)
        for batch in within_budget(sorted(range(len(pieces)), key=lengths.__getitem__), lengths, None, FORCED_TOKENS):
            source, target = (pad_rows([side[index] for index in batch], self.device) for side in (sources, targets))
            for index, total in zip(batch, forced_log_probability(self.model, source, target).tolist(), strict=True):
                scored[index] = Output(pieces[index][1], total, len(targets[index]) - 1)
        remaining = iter(scored)
        return [sum(islice(remaining, len(line)), Output()) for line in cut_up]

    def notices(self) -> list[str]:
        """What was unusual in all that has been decoded so far."""
        messages = {
            "unknown": "source symbols are not in the vocabulary, and were read as UNK.",
            "unscored": "symbols of the scored pairs are not in the vocabulary, and were scored as UNK.",
            "cut": "outputs reached the length limit and are cut.",
            "long": f"lines are longer than the {self.protocol.cut_at} bytes that this model was trained on.",
        }
        return [f"{self.tally[name]:,} {message}" for name, message in messages.items() if self.tally[name]]
