"""From lines to lines: cut, tokenize, sort by length, search, and put back in order."""

import math
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

import torch

from cipherseq.cipher import key_between
from cipherseq.data.corpus import Pair, pieces_of
from cipherseq.data.familiarity import Familiarity, Fit
from cipherseq.data.formats import detect_format, parse_lines, to_text
from cipherseq.data.samplers import within_budget
from cipherseq.errors import CipherseqWarning, require
from cipherseq.inference.generation import Writer
from cipherseq.inference.line_protocol import LineProtocol
from cipherseq.inference.notices import MARKED, UNCHECKED, Tally, counted, unreadable_offsets
from cipherseq.inference.searching import Line, Searcher, Unbeatable
from cipherseq.kernels.threads import THREADS
from cipherseq.limits import MAX_SAMPLED_CHARACTERS, check_search
from cipherseq.markers import UNK
from cipherseq.models.base import Model
from cipherseq.protocol import pad_rows
from cipherseq.search.forced import forced_scores
from cipherseq.search.hypothesis import Hypothesis
from cipherseq.tokenizers.pair import TokenizerPair

# Batches are sized by tokens, so memory stays level whatever the line length.
FORCED_TOKENS = 8_192
LENGTH_PENALTY = 1.0
SURE_OF_A_KEY = -4.0  # the log-probability of an output, below which a model of unknown keys is mostly wrong


@dataclass(frozen=True)
class Output:
    data: bytes = b""
    log_probability: float = 0.0
    steps: int = 0
    cut: bool = False  # decoding reached the length limit before EOS
    wrong_length: bool = False  # it should be as long as its source, and is not
    unreadable: Sequence[int] = ()  # the offsets that the model knows that it cannot read
    right: int = 0  # of a forced output's steps, those at which the model ranks its token first

    @property
    def text(self) -> str:
        """With U+FFFD for each byte that is unreadable."""
        return to_text(self.marked_with(b"\xff"))  # which is never valid UTF-8

    def marked_with(self, mark: bytes) -> bytes:
        if not self.unreadable:
            return self.data
        parts = [bytes([byte]) for byte in self.data]
        for offset in self.unreadable:
            parts[offset : offset + 1] = [mark]
        return b"".join(parts)

    def score(self, length_penalty: float = LENGTH_PENALTY) -> float:
        return self.log_probability / max(1, self.steps) ** length_penalty

    def __add__(self, other: "Output") -> "Output":
        total = self.log_probability + other.log_probability
        flags = self.cut or other.cut, self.wrong_length or other.wrong_length
        return Output(self.data + other.data, total, self.steps + other.steps, *flags, right=self.right + other.right)


@dataclass
class Predictor:
    model: Model
    tokenizers: TokenizerPair
    protocol: LineProtocol
    familiarity: Familiarity | None = None  # an older run or export may have none
    tally: Tally = field(default_factory=Tally)

    @property
    def device(self) -> torch.device:
        return next(self.model.parameters()).device

    def whole(self) -> "Predictor":
        """The same model, reading each line in one piece. It notes the lines that are longer than it has seen."""
        return replace(self, protocol=self.protocol.changed(piece_length=None, cut_at=self.protocol.longest_seen))

    def predict(
        self,
        lines: Iterable[str],
        beam: int = 1,
        length_penalty: float = LENGTH_PENALTY,
        source_format: str = "auto",
        stepwise: bool = False,
        max_length: int | None = None,
        whole: bool = False,
        guess: bool = False,
    ) -> list[str]:
        """One output for each line. Cipher text is given as bits, hex or base64, as in a file.

        What a model of a cipher knows that it cannot read comes back as U+FFFD, unless it is told to `guess`.
        """
        require(not isinstance(lines, str | bytes), "predict takes a list of lines. Write predict([line]).")
        lines = list(lines)
        require(
            all(isinstance(line, str) for line in lines), "predict takes lines of text. Write bytes as hex or bits."
        )
        reader = replace(self.whole() if whole else self, tally=Tally())
        sources = self.parse(lines, source_format)
        found = reader.decode(sources, beam, 1, length_penalty, None, stepwise, max_length, mark=not guess)
        self.tally.extend(reader.tally)
        notices = reader.notices()
        if marked := sum(bool(best.unreadable) for (best,) in found):
            notices.append(counted(marked, MARKED, option="guess=True"))
        for notice in notices:
            warnings.warn(notice, CipherseqWarning, stacklevel=2)
        return [best.text for (best,) in found]

    def generate(self, prompt: str = "", length: int = 300, temperature: float = 1.0, seed: int = 1) -> str:
        """The `length` characters that a language model writes after the prompt."""
        require(self.protocol.running_text, "generate needs a run of recipe=language. For this model, use predict.")
        require(0 < length <= MAX_SAMPLED_CHARACTERS, f"The length must be from 1 to {MAX_SAMPLED_CHARACTERS:,}.")
        require(0 <= temperature < math.inf, f"The temperature must be 0 or more, not {temperature}.")
        writer = Writer(self.model, self.tokenizers, self.protocol, temperature, torch.Generator().manual_seed(seed))
        with THREADS.held():
            return "".join(islice(writer.characters_after(prompt), length))

    def source_format(self, lines: Sequence[str], asked: str, name: str, setting: str) -> str:
        """A model of text reads text. A model of cipher text reads bits, hex or base64, whichever it is given."""
        if asked != "auto":
            return asked
        return (
            "text" if self.protocol.source_format == "text" else detect_format(lines, name, setting, allow_text=False)
        )

    def parse(
        self, lines: Sequence[str], form: str = "auto", name: str = "input", setting: str = "source_format"
    ) -> list[bytes]:
        return parse_lines(lines, self.source_format(lines, form, name, setting), name, setting, guessed=form == "auto")

    def decode(
        self,
        sources: Sequence[bytes],
        beam: int = 1,
        n_best: int = 1,
        length_penalty: float = LENGTH_PENALTY,
        batch_size: int | None = None,
        stepwise: bool = False,
        max_length: int | None = None,
        mark: bool = False,
        unbeatable: Unbeatable | None = None,
    ) -> list[list[Output]]:
        """The n best outputs for each source, best first. An empty source, or blank text, gives an empty output.

        `max_length`, in tokens, takes the place of the limit that follows from the training pairs.
        To `mark` is to find what cannot be read. The model is then not shown it, or its neighbours would suffer.
        Calls for one best output that differ only in their beam can share `unbeatable`, to spare the later one work.
        """
        require(not self.protocol.running_text, "A language model has no source to decode. Use generate or evaluate.")
        require(not self.protocol.scored, "This model has learnt only the scored part of a target. Use evaluate.")
        check_search(beam, n_best, max_length)
        require(0 <= length_penalty <= 10, f"The length penalty must be between 0 and 10, not {length_penalty}.")
        if not self.protocol.reads_a_cipher:
            sources = [b"" if source.decode(errors="replace").isspace() else source for source in sources]
        mark, longest_key = mark and self.protocol.reads_a_cipher, self.protocol.longest_key
        fits = [Fit(source) if longest_key else self._fit(source) for source in sources]
        sources = [fit.mended for fit in fits] if mark else sources
        cut_up = [pieces_of(source, self.protocol.piece_length) if source else [] for source in sources]
        pieces = [piece for line in cut_up for piece in line]
        searcher = Searcher(self.model, self.device, beam, n_best, length_penalty, batch_size)
        found = iter(self._search(pieces, searcher, stepwise, max_length, {} if unbeatable is None else unbeatable))
        results = []
        for source, fit, line in zip(sources, fits, cut_up, strict=True):
            best = [Output()]
            for outputs in islice(found, len(line)):
                joined = (start + more for start in best for more in outputs)
                best = sorted(joined, key=lambda output: -output.score(length_penalty))[:n_best]
            if longest_key:  # any source is then possible, but not any output
                fit = self._fit(best[0].data)
            doubts = self._doubts(source, best[0], fit)
            self._count(source, best[0], fit, bool(doubts))
            if mark:
                fit = fit._replace(foreign=fit.foreign or len(doubts) >= len(source) > 0, misfits=fit.misfits or doubts)
                best = [replace(one, unreadable=unreadable_offsets(source, one.data, fit, longest_key)) for one in best]
            results.append(best)
        return results

    def _fit(self, line: bytes) -> Fit:
        return self.familiarity.check(line) if self.familiarity else Fit(line)

    def _doubts(self, source: bytes, output: Output, fit: Fit) -> Sequence[int]:
        """The offsets of a cipher's output that seem wrong, if the line is not condemned or cut already."""
        if not (source and self.protocol.reads_a_cipher) or fit.foreign or output.cut:
            return ()
        if not self.protocol.longest_key:
            return self.familiarity.doubts(source, output.data, fit.misfits) if self.familiarity else ()
        wrong = output.log_probability < SURE_OF_A_KEY or not output.data
        if not wrong and self.familiarity and (plain := self.familiarity.plain):
            period = min(len(key_between(source, output.data)), self.protocol.longest_key)
            wrong = plain.is_noise(output.data) or plain.has_a_wrong_column(output.data, period)
        return range(len(source)) if wrong else ()

    def _count(self, source: bytes, output: Output, fit: Fit, doubtful: bool) -> None:
        longest_key = self.protocol.longest_key
        self.tally.add_line(
            {
                "cut": output.cut,
                "long": not self.protocol.piece_length and len(source) > (self.protocol.longest_seen or math.inf),
                "wrong_length": output.wrong_length,
                "unkeyed": longest_key is not None and len(key_between(source, output.data)) > longest_key,
                "garbled" if longest_key else "unfamiliar": bool(fit.misfits),
                "doubtful": doubtful,
            }
        )

    def _output(self, found: Hypothesis, line: Line) -> Output:
        data = self.tokenizers.target.decode(found.tokens)
        wrong_length = self.protocol.aligned and not found.cut and len(data) != line.length
        return Output(data, found.log_probability, found.steps, found.cut, wrong_length)

    def _search(
        self, pieces: Sequence[bytes], searcher: Searcher, stepwise: bool, max_length: int | None, known: Unbeatable
    ) -> list[list[Output]]:
        widths = list(map(int, self.tokenizers.target.widths))
        lines = [Line(self.tokenizers.source_ids(p), len(p), max_length or self.protocol.limit(len(p))) for p in pieces]
        self.tally.counts["unknown"] += sum(line.ids.count(UNK) for line in lines)
        # A line's pieces already take their steps side by side, so passes would only add work.
        guessable = self.protocol.aligned and not self.protocol.piece_length and not stepwise
        doubtful = [line for piece, line in zip(pieces, lines, strict=True) if piece not in known]
        with THREADS.held():
            searched = iter(searcher.in_parallel(doubtful, widths) if guessable else searcher.stepwise(doubtful))
        results = [[known[piece]] if piece in known else next(searched) for piece in pieces]
        finite = all(found and math.isfinite(found[0].log_probability) for found in results)
        require(finite, "The model gives no finite scores. Its weights are damaged.")
        for piece, line, found in zip(pieces, lines, results, strict=True):
            if self.model.fused and found[0].is_unbeatable(line.limit, searcher.length_penalty):
                known[piece] = found[0]
        return [[self._output(one, line) for one in found] for found, line in zip(results, lines, strict=True)]

    @THREADS.held()
    def force(self, pairs: Sequence[Pair]) -> list[Output]:
        """Each target as an output, with the log-probability that the model gives it."""
        cut_up = [self.protocol.cut(pair, self.protocol.piece_length) for pair in pairs]
        pieces = [piece for line in cut_up for piece in line]
        sources = [self.tokenizers.source_ids(source) for source, _ in pieces]
        targets = [self.tokenizers.target_ids(target) for _, target in pieces]
        self.tally.counts["unscored"] += sum(row.count(UNK) for row in sources + targets)
        lengths = [max(len(source), len(target)) for source, target in zip(sources, targets, strict=True)]
        scored, unscored = [Output()] * len(pieces), self.protocol.unscored(self.tokenizers.target)
        for batch in within_budget(sorted(range(len(pieces)), key=lengths.__getitem__), lengths, None, FORCED_TOKENS):
            THREADS.fit()
            source, target = (pad_rows([side[index] for index in batch], self.device) for side in (sources, targets))
            columns = (column.tolist() for column in forced_scores(self.model, source, target, unscored))
            for index, total, steps, right in zip(batch, *columns, strict=True):
                scored[index] = Output(pieces[index][1], total, steps, right=right)
        remaining = iter(scored)
        return [sum(islice(remaining, len(line)), Output()) for line in cut_up]

    def notices(self) -> list[str]:
        """What was unusual in all that has been decoded so far. Lines are numbered from 1, through all calls."""
        notices = self.tally.notices(self.protocol.longest_seen)
        checks = self.familiarity and (self.familiarity.alphabets or self.familiarity.period)
        if self.tally.lines and self.protocol.reads_a_cipher and not checks:
            notices.append(UNCHECKED)
        return notices
