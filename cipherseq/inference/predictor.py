"""From lines to lines: cut, tokenize, sort by length, search, and put back in order."""

import math
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from typing import NamedTuple

import torch

from cipherseq.data.corpus import Pair, pieces_of
from cipherseq.data.formats import parse_lines
from cipherseq.data.samplers import within_budget
from cipherseq.errors import CipherseqWarning, require
from cipherseq.inference.generation import Writer
from cipherseq.inference.searching import Line, Search, Searcher, Unbeatable
from cipherseq.inference.trace import Trace, trace_line
from cipherseq.kernels.threads import THREADS
from cipherseq.limits import MAX_SAMPLED_CHARACTERS
from cipherseq.markers import UNK
from cipherseq.metrics.notices import MARKED, Tally, counted
from cipherseq.models.base import Model
from cipherseq.protocol import pad_rows
from cipherseq.search.forced import forced_scores
from cipherseq.search.hypothesis import Hypothesis
from cipherseq.search.sampling import draw
from cipherseq.tasks import Task
from cipherseq.tasks.protocol import LENGTH_PENALTY, LineProtocol, Output
from cipherseq.tokenizers.pair import TokenizerPair

# Batches are sized by tokens, so memory stays level whatever the line length.
FORCED_TOKENS = 8_192
GREEDY = Search()


class Candidate(NamedTuple):
    text: str
    log_probability: float  # of the whole output, in nats


@dataclass
class Predictor:
    model: Model
    tokenizers: TokenizerPair
    task: Task
    tally: Tally = field(default_factory=Tally)

    @property
    def protocol(self) -> LineProtocol:
        return self.task.protocol

    @property
    def device(self) -> torch.device:
        return next(self.model.parameters()).device

    def whole(self) -> "Predictor":
        """The same model, reading each line in one piece. It notes the lines that are longer than it has seen."""
        protocol = self.protocol.changed(piece_length=None, cut_at=self.protocol.longest_seen)
        return replace(self, task=self.task.knowing(protocol, self.task.familiarity))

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
        found = self._found(
            lines, Search(beam, 1, length_penalty, None, stepwise, max_length), source_format, whole, guess
        )
        return [best.text for (best,) in found]

    def candidates(
        self,
        lines: Iterable[str],
        n_best: int = 1,
        beam: int | None = None,
        length_penalty: float = LENGTH_PENALTY,
        source_format: str = "auto",
        stepwise: bool = False,
        max_length: int | None = None,
        whole: bool = False,
        guess: bool = False,
    ) -> list[list[Candidate]]:
        """For each line, its `n_best` outputs as `predict` ranks them. The beam defaults to that number."""
        search = Search(n_best if beam is None else beam, n_best, length_penalty, None, stepwise, max_length)
        found = self._found(lines, search, source_format, whole, guess)
        return [[Candidate(one.text, one.log_probability) for one in outputs] for outputs in found]

    def _found(self, lines: Iterable[str], search: Search, form: str, whole: bool, guess: bool) -> list[list[Output]]:
        require(not isinstance(lines, str | bytes), "A model takes a list of lines. Write [line].")
        lines = list(lines)
        require(
            all(isinstance(line, str) for line in lines), "A model takes lines of text. Write bytes as hex or bits."
        )
        reader = replace(self.whole() if whole else self, tally=Tally())
        found = reader.decode(self.parse(lines, form), search, mark=not guess)
        self.tally.extend(reader.tally)
        notices = reader.notices()
        if marked := sum(bool(best.unreadable) for best, *_ in found):
            notices.append(counted(marked, MARKED, option="guess=True"))
        for notice in notices:
            warnings.warn(notice, CipherseqWarning, stacklevel=3)
        return found

    def generate(
        self,
        prompt: str = "",
        length: int = 300,
        temperature: float = 1.0,
        seed: int = 1,
        top_k: int | None = None,
        stop: str | Sequence[str] = (),
    ) -> str:
        """The `length` characters that follow the prompt, or those before a `stop` or the end of their document."""
        stops = [stop] if isinstance(stop, str) else list(stop)
        require(all(stops), "A stop needs at least one character.")
        require(top_k is None or top_k >= 1, f"top_k must be 1 or more, not {top_k}.")
        require(not self.task.reads_source, "generate needs a run of recipe=language. For this model, use predict.")
        require(0 < length <= MAX_SAMPLED_CHARACTERS, f"The length must be from 1 to {MAX_SAMPLED_CHARACTERS:,}.")
        require(0 <= temperature < math.inf, f"The temperature must be 0 or more, not {temperature}.")
        choose = partial(draw, temperature=temperature, generator=torch.Generator().manual_seed(seed), top_k=top_k)
        with THREADS.held():
            return Writer(self.model, self.tokenizers, self.task, choose).write(prompt, length, stops)

    def trace(self, line: str, piece: int = 0, reference: str | None = None) -> Trace:
        """What each part computes, by name, while the model writes its output for one piece of this line."""
        with THREADS.held():
            return trace_line(replace(self, tally=Tally()), line, piece, reference)

    def source_format(self, lines: Sequence[str], asked: str, name: str, setting: str) -> str:
        return self.task.source_format(lines, name, setting) if asked == "auto" else asked

    def parse(
        self, lines: Sequence[str], form: str = "auto", name: str = "input", setting: str = "source_format"
    ) -> list[bytes]:
        return parse_lines(lines, self.source_format(lines, form, name, setting), name, setting, guessed=form == "auto")

    def decode(
        self,
        sources: Sequence[bytes],
        search: Search = GREEDY,
        mark: bool = False,
        unbeatable: Unbeatable | None = None,
    ) -> list[list[Output]]:
        """The n best outputs for each source, best first. An empty source gives an empty output.

        To `mark` is to find what cannot be read. Calls for one best output that differ only in their beam can share
        `unbeatable`, to spare the later one work.
        """
        task, length = self.task, self.protocol.piece_length
        require(not task.cannot_decode, task.cannot_decode)
        examined = [task.examine(source, mark) for source in sources]
        cut_up = [pieces_of(source, length) if source else [] for source, _ in examined]
        pieces = [piece for line in cut_up for piece in line]
        searched = zip(self.search(pieces, search, {} if unbeatable is None else unbeatable), pieces, strict=True)
        found, results = ([self._output(one, piece) for one in n_best] for n_best, piece in searched), []
        for (source, fit), line in zip(examined, cut_up, strict=True):
            best = [Output()]
            for outputs in islice(found, len(line)):
                joined = (start + more for start in best for more in outputs)
                best = sorted(joined, key=lambda output: -output.score(search.length_penalty))[: search.n_best]
            fit, kinds = task.judge(source, best[0], fit)
            is_long = not length and len(source) > (self.protocol.longest_seen or math.inf)
            self.tally.add_line({"cut": best[0].cut, "long": is_long, "wrong_length": best[0].wrong_length} | kinds)
            if mark:
                best = [replace(one, unreadable=task.unreadable(source, one.data, fit)) for one in best]
            results.append(best)
        return results

    def _output(self, found: Hypothesis, piece: bytes) -> Output:
        data = self.tokenizers.target.decode(found.tokens)
        wrong_length = self.protocol.aligned and not found.cut and len(data) != len(piece)
        return Output(data, found.log_probability, found.steps, found.cut, wrong_length)

    def search(self, pieces: Sequence[bytes], search: Search, known: Unbeatable) -> list[list[Hypothesis]]:
        """The n best for each piece, as tokens."""
        searcher, widths = Searcher(self.model, self.device, search), list(map(int, self.tokenizers.target.widths))
        limit = self.protocol.limit
        lines = [Line(self.tokenizers.source_ids(p), len(p), search.max_length or limit(len(p))) for p in pieces]
        self.tally.counts["unknown"] += sum(line.ids.count(UNK) for line in lines)
        # A line's pieces already take their steps side by side, so passes would only add work.
        guessable = self.protocol.aligned and not self.protocol.piece_length and not search.stepwise
        doubtful = [line for piece, line in zip(pieces, lines, strict=True) if piece not in known]
        with THREADS.held():
            searched = iter(searcher.in_parallel(doubtful, widths) if guessable else searcher.stepwise(doubtful))
        results = [[known[piece]] if piece in known else next(searched) for piece in pieces]
        finite = all(found and math.isfinite(found[0].log_probability) for found in results)
        require(finite, "The model gives no finite scores. Its weights are damaged.")
        for piece, line, found in zip(pieces, lines, results, strict=True):
            if self.model.fused and found[0].is_unbeatable(line.limit, search.length_penalty):
                known[piece] = found[0]
        return results

    @THREADS.held()
    def force(self, pairs: Sequence[Pair]) -> list[Output]:
        """Each target as an output, with the log-probability that the model gives it."""
        cut_up = [self.task.cut(pair, self.protocol.piece_length) for pair in pairs]
        pieces = [piece for line in cut_up for piece in line]
        sources = [self.tokenizers.source_ids(source) for source, _ in pieces]
        targets = [self.tokenizers.target_ids(target) for _, target in pieces]
        self.tally.counts["unscored"] += sum(row.count(UNK) for row in sources + targets)
        lengths = [max(len(source), len(target)) for source, target in zip(sources, targets, strict=True)]
        scored, unscored = [Output()] * len(pieces), self.task.unscored(self.tokenizers.target)
        for batch in within_budget(sorted(range(len(pieces)), key=lengths.__getitem__), lengths, None, FORCED_TOKENS):
            THREADS.fit()
            source, target = (pad_rows([side[index] for index in batch], self.device) for side in (sources, targets))
            columns = (column.tolist() for column in forced_scores(self.model, source, target, unscored))
            for index, total, steps, right in zip(batch, *columns, strict=True):
                scored[index] = Output(pieces[index][1], total, steps, right=right)
        remaining = iter(scored)
        return [sum(islice(remaining, len(line)), Output()) for line in cut_up]

    @torch.inference_mode()
    def facts(self, pairs: Sequence[Pair]) -> dict[str, float]:
        """What the model says of one batch of these pairs' pieces, taken evenly."""
        pieces = [piece for pair in pairs for piece in self.task.cut(pair, self.protocol.piece_length)]
        pieces = pieces[:: 1 + len(pieces) * max(len(source + target) for source, target in pieces) // FORCED_TOKENS]
        sources = pad_rows([self.tokenizers.source_ids(source) for source, _ in pieces], self.device)
        targets = pad_rows([self.tokenizers.target_ids(target)[:-1] for _, target in pieces], self.device)
        return self.model.facts(sources, targets)

    def notices(self) -> list[str]:
        """What was unusual in all that has been decoded so far. Lines are numbered from 1, through all calls."""
        return self.tally.notices(self.protocol.longest_seen) + (self.task.blind_spots() if self.tally.lines else [])
