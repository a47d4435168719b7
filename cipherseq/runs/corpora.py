"""From a config to its corpus, for a new run and for a stored one."""

from dataclasses import replace
from itertools import chain
from pathlib import Path
from statistics import median
from typing import Any

from cipherseq.config.components import foreign_targets, instantiate
from cipherseq.config.overrides import DATA_PATHS
from cipherseq.config.schema import Config, Recipe
from cipherseq.data.alignment import looks_reversed, looks_unaligned
from cipherseq.data.corpus import Corpus, Pair, sample_of
from cipherseq.data.files import files, with_test_sets
from cipherseq.data.overlap import bare
from cipherseq.data.repeats import split_distinct_pairs, split_distinct_text
from cipherseq.data.tables import Layout
from cipherseq.errors import require
from cipherseq.metrics.summary import WHOLE_LINES
from cipherseq.runs import records
from cipherseq.runs.folder import ELSEWHERE, advice_on_repeats, check_same_run, read_config, read_metrics
from cipherseq.tasks import Task, task_for

MOSTLY_WHOLE = 0.1  # a cut that touches up to this share of the pairs only trims outliers
UNEVEN = 1.5
OVERLAPPING = 0.1  # a test file of which training has more than this share is meant to repeat it
REPEATS = ("keep_repeats", "drop_repeats")
LAYOUT_KEYS = ("columns", "header", "delimiter", "quoted", "by_item")


def paths_of(config: Config) -> list[Path]:
    """All that its data is read from."""
    data = dict(config.data)
    further = ([files] if isinstance(files, str) else files for files in (config.data.get("test_sets") or {}).values())
    return [Path(str(path)) for path in chain(map(data.get, DATA_PATHS), *further) if path]


def has_a_pipe(config: Config) -> bool:
    return any(path.exists() and not (path.is_file() or path.is_dir()) for path in paths_of(config))


def read_corpus(config: Config, stored_format: str | None = None) -> Corpus:
    """As its files have it. What a stored run has read as text stays text, though today's guess might differ."""
    as_text = stored_format == "text" and config.data.get("source_format") == "auto"
    data: dict[str, Any] = {key: value for key, value in config.data.items() if key not in REPEATS}
    test_sets, options = data.pop("test_sets", None), dict[str, Any](source_format="text") if as_text else {}
    alone = task_for(config.recipe).alone
    if data.get("_target_") == f"{files.__module__}.{files.__name__}":
        options["alone"] = alone
        options["test_sets"] = [one if isinstance(one, str) else one[-1] for one in (test_sets or {}).values()]
    layout = Layout(**{key: data[key] for key in LAYOUT_KEYS if key in data})
    is_text = alone == "passages" and data.get("target") and not data.get("source")
    if test_sets and not (is_text or any(data.get(f"{split}pairs") for split in ("", "validation_", "test_"))):
        data = {key: value for key, value in data.items() if key not in LAYOUT_KEYS}  # they describe the test sets
    corpus: Corpus = instantiate(data, **options)
    require(isinstance(corpus, Corpus), "data._target_ must name a function that returns a Corpus.")
    if test_sets:
        form = "text" if alone == "lines" else (data | options).get("source_format", "auto")
        corpus = with_test_sets(corpus, test_sets, layout, form, alone)
    return corpus


def build_corpus(
    config: Config, stored_format: str | None = None, is_new: bool = False, split_as: Recipe | None = None
) -> Corpus:
    """`split_as` is the recipe that a run was trained with, if its lines are now read with another."""
    corpus, recipe = read_corpus(config, stored_format), config.recipe
    keep_repeats, drop_repeats = map(config.data.get, REPEATS)
    task, splitting = (task_for(one, corpus.source_format, corpus.scored) for one in (recipe, split_as or recipe))
    stays = keep_repeats or drop_repeats or (foreign_targets(config.data) and not corpus.is_as_drawn())
    drawn_apart = None if stays else with_copies_together(corpus, splitting)
    corpus = task.read(drawn_apart or corpus)
    if recipe.cut_at:
        sample = sample_of(corpus.train)
        long = [pair for pair in sample if len(pair[0]) > recipe.cut_at]
        if is_new and corpus.misaligned:
            check_cut(sample, recipe.cut_at, corpus.source_format)
        ruined = long and not corpus.misaligned and (looks_reversed(long) or looks_unaligned(long))
        corpus = replace(corpus, unaligned_cut=bool(ruined)).cut(recipe.cut_at)
    if corpus.test_sets and recipe.piece_length:
        notice = (
            f"Lines are read in pieces of {recipe.piece_length} bytes, so no test set shows how longer inputs fare."
        )
        corpus = replace(corpus, notices=[*corpus.notices, notice])
    corpus = corpus.without_repeats() if drop_repeats else corpus
    corpus = corpus.thinned(recipe.test_bytes) if recipe.test_bytes else corpus
    seen = {name: task.seen(pairs, corpus) for name, pairs in corpus.test_sets.items()}
    seen[""] = task.tests_seen(corpus, bool(drawn_apart and corpus.draw and corpus.draw.test_size != 0))
    return task.finish(replace(corpus, seen=seen))


def with_copies_together(corpus: Corpus, task: Task) -> Corpus | None:
    """The splits that are ours to draw, drawn from what is distinct as the task reads it. None if they stay.

    A test file that repeats the training file asks how well that was learnt. Validation then stays a draw of lines,
    which asks the same, and which takes no frequent pair out of training with all its copies.
    """
    draw, is_text, length = corpus.draw, corpus.source_format == "text", task.recipe.cut_at
    if not draw or draw.validation_size == draw.test_size == 0:
        return None
    if draw.test_size == 0 and len(task.seen(corpus.test, corpus, length)) > OVERLAPPING * len(corpus.test):
        return None

    used = task.recipe.validation_lines
    if task.recipe.windows and draw.validation_size is None and used and used < len(corpus.validation):
        draw = replace(draw, validation_size=used)  # the rest is better spent on training

    def compared(pair: Pair) -> Pair:
        source, target = bare(pair, is_text, length)
        return b"" if task.alone else source, target

    if draw.of_passages:
        train, validation, test = split_distinct_text(corpus.in_order, draw)
    else:
        train, validation, test = split_distinct_pairs(corpus.in_order, draw, compared, (is_text, length, task.alone))
    return replace(corpus, train=train, validation=validation or corpus.validation, test=test or corpus.test)


def check_cut(pairs: list[Pair], length: int, source_format: str) -> None:
    """Where one side is far longer, the same number of bytes of each says different things."""
    ratios = [len(source) / max(1, len(target)) for source, target in pairs if max(len(source), len(target)) > length]
    ratio = median(ratios) if len(ratios) > MOSTLY_WHOLE * len(pairs) else 1
    advice = (
        "If the sources are cipher text, set data.source_format=auto. Else set" if source_format == "text" else "Set"
    )
    require(
        1 / UNEVEN < ratio < UNEVEN,
        f"recipe.cut_at cuts both sides to {length:,} bytes, but a source has {ratio:.2g} times the bytes of its "
        f"target, so what is left of the two would not match. {advice} recipe.cut_at=null.",
    )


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


def has_finished_as(config: Config, folder: Path) -> bool:
    """It refuses a folder that holds another run."""
    if records.is_finished(folder) or records.checkpoints_in(folder):
        check_same_run(config, folder)
    if records.is_finished(folder):
        require(
            read_metrics(folder).corpus.fingerprint == build_corpus(config).fingerprint,
            f"This folder holds a run on other data.{advice_on_repeats(config, read_config(folder))} {ELSEWHERE}",
        )
    return records.is_finished(folder)
