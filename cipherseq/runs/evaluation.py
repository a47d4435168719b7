"""Scores stored models on their own test lines or on other pairs, and scores files of outputs."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path

from cipherseq.data.corpus import Corpus, references_of, sample_of
from cipherseq.data.formats import parse_lines
from cipherseq.data.reader import read_lines
from cipherseq.data.sides import check_no_markup, lines_matching, without_blank_end
from cipherseq.data.tables import Layout
from cipherseq.errors import CipherseqError, require
from cipherseq.inference.evaluator import Evaluator, unseen_places
from cipherseq.inference.searching import Search
from cipherseq.metrics.summary import Diagnostics, Scores, behind_copying, caveats_on, floor_column, unscorable_caveats
from cipherseq.metrics.text import bleu_signature, score_text, unscorable
from cipherseq.metrics.words import bleu_tokenizer_for
from cipherseq.runs.loading import Stored, corpus_of, corpus_on_this_machine, join, read_stored, task_of
from cipherseq.tasks import Task
from cipherseq.unknown_key.scores import MAIN_SET, READERS, Reading


@dataclass(frozen=True)
class Lines:
    """Which pairs to score."""

    pairs: Path | None  # with no file at all, they are the run's own
    source: Path | None
    targets: Sequence[Path]  # the references; the loss is that of the first
    layout: Layout
    source_format: str
    test_set: str | None
    whole: bool

    @property
    def paths(self) -> list[Path]:
        return [path for path in (self.pairs, self.source, *self.targets[:1]) if path]

    def checked(self, lines: list[str], path: Path, count: int) -> list[str]:
        """Those of a file that has a line for each of the first target's."""
        lines = lines_matching(lines, path, self.targets[0], count)
        parse_lines(lines, "text", str(path))  # for the limit on a line
        if self.source_format != "text":
            check_no_markup(lines, str(path), "--source-format")
        return lines

    def further_references(self, count: int) -> list[list[str]]:
        return [self.checked(list(read_lines(path)), path, count) for path in self.targets[1:]]

    def from_files(self, task: Task) -> Corpus:
        corpus = task.test_files(self.paths, bool(self.pairs or self.source), self.layout, self.source_format)
        return corpus.cut(task.protocol.cut_at) if task.protocol.cut_at and not self.whole else corpus


@dataclass(frozen=True)
class Bleu:
    tokenizer: str | None  # sacreBLEU's; None is the run's own
    moses: str | None  # the target's language, for a second BLEU on lower-cased and tokenised text

    def scores(
        self, outputs: Sequence[str], references: Sequence[Sequence[str]], tokenizer: str
    ) -> tuple[Scores, dict[str, str]]:
        """With their signatures. `references` has the lines of each file."""
        first, *further = references
        scores = {"lines": len(outputs), **score_text(outputs, first, tokenizer, *further)}
        signatures = {"bleu_signature": bleu_signature(tokenizer, len(references))}
        if self.moses:
            from cipherseq.metrics.moses import moses_bleu, moses_signature  # slow to import

            scores["moses_bleu"] = moses_bleu(outputs, first, self.moses, *further)
            signatures["moses_bleu_signature"] = moses_signature(self.moses, len(references))
        return scores, signatures

    def __post_init__(self) -> None:
        if self.moses is not None:
            from cipherseq.metrics.moses import check_language

            check_language(self.moses)


@dataclass(frozen=True)
class Evaluation:
    corpus: Corpus
    scores: Scores
    floor: dict[str, Scores]
    signatures: dict[str, str]
    piece_length: int | None
    notices: list[str]
    readings: list[Reading]
    unseen: Scores = field(default_factory=dict)  # of the lines that training lacks, if it has some and not all
    bleu_tokenizer: str = "13a"
    unsuited: Collection[str] = ()  # metrics


def only(corpus: Corpus, test_set: str) -> Corpus:
    names = ", ".join(corpus.test_sets) or "none"
    require(test_set in corpus.test_sets, f"This run has no test set named {test_set}. It has {names}.")
    pairs, seen = corpus.test_sets[test_set], {"": corpus.seen.get(test_set, [])}
    return replace(corpus, name=f"{corpus.name} {test_set}", test=pairs, test_sets={}, seen=seen)


def with_overlap(corpus: Corpus, members: Sequence[Stored], trust_code: bool) -> Corpus:
    """Which of the lines from the user's files these models were trained on, as far as their data is here."""
    seen: set[int] = set()
    for member in {member.description.corpus.fingerprint: member for member in members}.values():
        with suppress(CipherseqError, OSError):
            trained, task = corpus_on_this_machine(member, trust_code), task_of(member.description, trust_code)
            seen.update(task.seen(corpus.test, trained, task.recipe.cut_at))
    return replace(corpus, seen={"": sorted(seen)})


def pieces_notice(corpus: Corpus, length: int | None) -> list[str]:
    count = sum(len(source) > length for source, _ in corpus.test) if length else 0
    notice = (
        f"{count:,} of {len(corpus.test):,} lines are cut into pieces of {length} bytes, as in training, and each is "
        "decoded by itself. So these scores say nothing about longer inputs. --whole reads each line in one piece."
    )
    return [notice] if count else []


def evaluate_outputs(path: Path, lines: Lines, bleu: Bleu) -> Evaluation:
    """Of any system. Each file is read once, since it may be a pipe."""
    first, outputs = list(read_lines(lines.targets[0])), list(read_lines(path))
    count = len(list(without_blank_end(first)))
    require(count, f"{lines.targets[0]} is empty.")
    first = first[: max(count, len(list(without_blank_end(outputs))))]  # a blank reference can have an output
    pairs = [(b"", line.encode()) for line in lines.checked(first, lines.targets[0], len(first))]
    outputs, further = lines.checked(outputs, path, len(first)), lines.further_references(len(first))
    tokenizer = bleu_tokenizer_for(first, bleu.tokenizer or "auto")
    scores, signatures = bleu.scores(outputs, [first, *further], tokenizer)
    notices = list(map(str, unscorable_caveats(unscorable([*first, *chain(*further)], tokenizer))))
    return Evaluation(Corpus("files", "text", [], [], pairs), scores, {}, signatures, None, notices, [], {}, tokenizer)


def forced_evaluation(
    evaluator: Evaluator, corpus: Corpus, diagnostics: Diagnostics, search: Search, bleu: Bleu
) -> Evaluation:
    """Of a model that has never learnt to write a whole target."""
    require(
        search.beam == 1 and not (bleu.tokenizer or bleu.moses),
        "This model is scored on the targets as they are given, so it takes no beam and has no BLEU.",
    )
    forced, length = evaluator.force(corpus.test), evaluator.predictor.protocol.piece_length
    scores = evaluator.loss_of(corpus.test, forced) | {"lines": len(corpus.test)}
    unseen = evaluator.on_unseen(corpus.test, corpus.seen.get("", []), forced)
    notices = [*corpus.notices, *map(str, caveats_on(scores, diagnostics))]
    floor = floor_column(evaluator.predictor.task.floors(corpus, sample_of(corpus.train), evaluator.bleu_tokenizer))
    return Evaluation(corpus, scores, floor, {}, length, notices, [], unseen)


def evaluate(
    runs: Sequence[Path],
    lines: Lines,
    search: Search,
    bleu: Bleu,
    device: str,
    trust_code: bool,
    longest_key: int | None,
) -> Evaluation:
    members = [read_stored(run) for run in runs]
    reading = [member.with_longest_key(longest_key) for member in members]
    predictor, config = join(reading, device, trust_code), reading[0].description.config
    if lines.paths:
        corpus = with_overlap(lines.from_files(predictor.task), members, trust_code)
    else:
        corpus = corpus_of(members, trust_code, lines.whole, longest_key=longest_key)
    corpus = only(corpus, lines.test_set) if lines.test_set else corpus
    predictor = predictor.whole() if lines.whole else predictor
    pairs, protocol = corpus.test, predictor.protocol
    if not (search.max_length or lines.paths or lines.whole):  # the run's own limit gives the run's own scores
        search = replace(search, max_length=config.callbacks.decode.max_length)
    tokenizer = bleu_tokenizer_for(references_of(pairs), bleu.tokenizer or config.recipe.bleu_tokenizer)
    evaluator = Evaluator(predictor, search=search, bleu_tokenizer=tokenizer)
    diagnostics = evaluator.diagnostics(pairs)
    diagnostics["test_lines_in_training"] = corpus.test_lines_in_training
    diagnostics["unaligned"] = corpus.unaligned_cut
    seen = [member.description.test_lines_in_origin for member in members if member.description.config.origin]
    if seen and not lines.paths:  # None is unknown
        diagnostics["test_lines_in_origin"] = max(filter(None, seen), default=None if None in seen else 0)
    if not protocol.decodes:
        require(len(lines.targets) < 2, "This model is scored by its loss, so it takes one --target.")
        return forced_evaluation(evaluator, corpus, diagnostics, search, bleu)
    further = lines.further_references(len(pairs))
    if protocol.cut_at and not lines.whole:
        further = [[line.encode()[: protocol.cut_at].decode(errors="replace") for line in file] for file in further]
    outputs = evaluator.decode(pairs, search.beam)
    texts = [output.text for output in outputs]
    forced, references = evaluator.force(pairs), [references_of(pairs), *further]
    scores, signatures = bleu.scores(texts, references, evaluator.bleu_tokenizer)
    scores = evaluator.loss_of(pairs, forced) | scores | {"cut_outputs": sum(output.cut for output in outputs)}
    if unseen := evaluator.on_unseen(pairs, corpus.seen.get("", []), forced, outputs):  # and against all references
        places = unseen_places(len(pairs), corpus.seen[""])
        said, *wanted = ([file[place] for place in places] for file in (texts, *references))
        unseen |= bleu.scores(said, wanted, evaluator.bleu_tokenizer)[0]
    task, train = predictor.task, corpus.train
    floors, unsuited = task.floors(corpus, [], tokenizer), protocol.unsuited(tokenizer) - {bleu.tokenizer and "bleu"}
    diagnostics["behind_copying"] = [] if further else behind_copying(scores, floors)
    notices = [
        *corpus.notices,
        *pieces_notice(corpus, protocol.piece_length),
        *map(str, caveats_on(scores, diagnostics, unsuited)),
        *predictor.tally.notices(protocol.longest_seen, ("long", "wrong_length", "unfamiliar", "garbled", "unkeyed")),
    ]
    if lines.paths and task.has_attacks:
        try:
            train = corpus_of(members[:1], trust_code, download=False).train
        except CipherseqError:
            notices.append("The classical attacks are left out, since the model's training text cannot be read here.")
    floor, readings = floor_column(floors), []
    if train and task.has_attacks:
        attacks = task.attacks({MAIN_SET: [output.data for output in outputs]}, corpus, sample_of(train), tokenizer)
        floor, readings = floor | {READERS[name]: one for name, one in attacks.baselines.items()}, attacks.readings
    return Evaluation(
        corpus, scores, floor, signatures, protocol.piece_length, notices, readings, unseen, tokenizer, unsuited
    )
