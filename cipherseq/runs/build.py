"""From a config to its corpus and its model, for a new run and for a stored one."""

from dataclasses import fields, replace
from inspect import signature
from pathlib import Path
from statistics import median
from typing import Any

import torch

from cipherseq.config.components import foreign_targets, imported, instantiate, is_component
from cipherseq.config.schema import Config, ModelSettings, Recipe, TokenizerSettings
from cipherseq.data.alignment import looks_reversed, looks_unaligned
from cipherseq.data.corpus import Corpus, Pair, sample_of
from cipherseq.data.files import files, with_test_sets
from cipherseq.data.overlap import bare
from cipherseq.data.repeats import split_distinct_pairs, split_distinct_text
from cipherseq.data.tables import Layout
from cipherseq.errors import CipherseqError, require
from cipherseq.inference.soundness import check_model
from cipherseq.kernels import fuse
from cipherseq.metrics.summary import WHOLE_LINES
from cipherseq.models.base import Model
from cipherseq.nn.parts import Parts
from cipherseq.nn.stack import Stack
from cipherseq.runs import records
from cipherseq.runs.folder import ELSEWHERE, advice_on_repeats, check_same_run, read_config, read_metrics
from cipherseq.tasks import Task, task_for
from cipherseq.tokenizers.base import Tokenizer
from cipherseq.tokenizers.bytes import ByteTokenizer
from cipherseq.tokenizers.pair import OWN, TokenizerPair

MOSTLY_WHOLE = 0.1  # a cut that touches up to this share of the pairs only trims outliers
UNEVEN = 1.5
OVERLAPPING = 0.1  # a test file of which training has more than this share is meant to repeat it
LAYOUT_KEYS = ("columns", "header", "delimiter", "quoted", "by_item")


def build_corpus(
    config: Config, stored_format: str | None = None, is_new: bool = False, split_as: Recipe | None = None
) -> Corpus:
    """What a stored run has read as text stays text, though today's guess might be another format.

    `split_as` is the recipe that a run was trained with, if its lines are now read with another.
    """
    as_text = stored_format == "text" and config.data.get("source_format") == "auto"
    data: dict[str, Any] = dict(config.data)
    test_sets, keep_repeats, drop_repeats = (
        data.pop(key, None) for key in ("test_sets", "keep_repeats", "drop_repeats")
    )
    recipe, options = config.recipe, dict[str, Any](source_format="text") if as_text else {}
    alone = task_for(recipe).alone
    if data.get("_target_") == f"{files.__module__}.{files.__name__}":
        options["alone"] = alone
    layout = Layout(**{key: data[key] for key in LAYOUT_KEYS if key in data})
    if test_sets and not any(data.get(f"{split}pairs") for split in ("", "validation_", "test_")):
        data = {key: value for key, value in data.items() if key not in LAYOUT_KEYS}  # they describe the test sets
    corpus: Corpus = instantiate(data, **options)
    require(isinstance(corpus, Corpus), "data._target_ must name a function that returns a Corpus.")
    if test_sets:
        form = "text" if alone == "lines" else (data | options).get("source_format", "auto")
        if alone == "passages" and not any(b"\n" in text for _, text in corpus.test):  # as the corpus has it
            alone = "lines"
        corpus = with_test_sets(corpus, test_sets, layout, form, alone)
    task, splitting = (task_for(one, corpus.source_format, corpus.scored) for one in (recipe, split_as or recipe))
    stays = keep_repeats or drop_repeats or (foreign_targets(data) and not corpus.is_as_drawn())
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


def own_tokenizer(settings: TokenizerSettings) -> type[Tokenizer] | None:
    """The user's class, if the config names one."""
    if settings.kind != OWN:
        return None
    name = (settings.model_extra or {}).get("_target_")
    found = imported(name) if name else None
    require(
        isinstance(found, type) and issubclass(found, Tokenizer),
        "tokenizer._target_ must name a subclass of cipherseq.tokenizers.base.Tokenizer.",
    )
    return found


def with_parts(settings: dict[str, Any]) -> dict[str, Any]:
    """A model's settings, with those of its blocks gathered into one argument."""
    of_parts = {field.name for field in fields(Parts)}
    given: dict[str, Any] = {"stack": Stack} | {key: instantiate(settings[key]) for key in of_parts & settings.keys()}
    try:
        parts = Parts(**given)
    except TypeError as error:
        raise CipherseqError(f"{error}. A model that takes `parts` needs `defaults: [parts, _self_]`.") from error
    return {key: value for key, value in settings.items() if key not in of_parts} | {"parts": parts}


def takes_parts(kind: Any) -> bool:
    return any("parts" in signature(base.__init__).parameters for base in getattr(kind, "__mro__", ()))


def build_model(node: ModelSettings, tokenizers: TokenizerPair) -> Model:
    settings = {key: value for key, value in node.items() if key not in ("fused", "cache")}
    require(is_component(node), "The model's file names no `_target_`. Choose one such as model=transformer.")
    settings = with_parts(settings) if takes_parts(imported(node["_target_"])) else settings
    model: Model = instantiate(settings, tokenizers.source.widths, tokenizers.target.widths)
    require(
        not model.needs_bytes or type(tokenizers.source) is type(tokenizers.target) is ByteTokenizer,
        "The BLT and the tagger read bytes on both sides. Use tokenizer=bytes.",
    )
    model.caches = model.caches and node.get("cache", True)
    return fuse(model) if node.get("fused", True) else model


def check_components(
    node: ModelSettings, tokenizers: TokenizerPair, fitted: Model | None = None, advice: str = ""
) -> None:
    """Checks a second model of these settings, with the weights and the patch tables of a `fitted` one."""
    with torch.random.fork_rng(devices=[]):
        second = build_model(node, tokenizers)
    if fitted:
        second.load_state_dict(fitted.state_dict())
    check_model(second, tokenizers, advice)
