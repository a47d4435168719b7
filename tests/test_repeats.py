"""A split of our own trains on no test line. Where one is trained on, every account of the run says so."""

import json
import math
import random
import shutil
from collections import Counter

import pytest
from helpers import QUIET, TINY, made_up_lines, write_corpus, write_lines

from cipherseq import CipherseqError, evaluate, export, report
from cipherseq.config.compose import config_from
from cipherseq.data import files, store
from cipherseq.runs.corpora import build_corpus
from cipherseq.runs.loading import corpus_of, read_stored
from cipherseq.train import run

SHORT = [*QUIET, *TINY["lstm"], "recipe.batch_size=4", "trainer.max_steps=1"]
LINES = made_up_lines(40)
TEXT = ["recipe=synthetic", "data=files", "data.source_format=text"]
LANGUAGE = ["recipe=language", "model=decoder", "model.width=8", "model.heads=2", "data=files", *QUIET]
PROSE = made_up_lines(400, letters="abcdefghij", words=(20, 30))


@pytest.fixture(params=["in memory", "on disk"])
def anywhere(request, monkeypatch):
    if request.param == "on disk":
        monkeypatch.setattr("cipherseq.data.store.LARGE_BYTES", 0)
        for module in (files, store):
            monkeypatch.setattr(module, "on_all_cores", map)


def corpus_from(*settings):
    return build_corpus(config_from(list(settings)))


def table(path, words, after=""):
    return write_lines(path, ["source\ttarget", *(f"{word}\t{word.upper()}{after}" for word in words)])


def assert_apart(*splits):
    assert all(splits) and sum(len(set(split)) for split in splits) == len(set().union(*splits))


def metrics_of(folder):
    return json.loads((folder / "metrics.json").read_text())


def accounts_of(folder):
    page = report.write([folder], folder.with_name("report")).read_text()
    return page, (export.run(folder, folder.with_name("export")) / "README.md").read_text()


@pytest.mark.parametrize("recipe", ["local", "unknown_key", "language"])
def test_our_split_draws_distinct_pairs_with_all_their_copies(recipe, tmp_path, anywhere):
    lines = [*LINES, *LINES[:20] * 3, *(f"{line} " for line in LINES)]
    settings = [*write_corpus(tmp_path, lines), f"recipe={recipe}", *["model=decoder"] * (recipe == "language")]
    corpus = corpus_from(*settings)
    splits = [[text.decode().strip() for _, text in split] for split in (corpus.train, corpus.validation, corpus.test)]
    assert_apart(*splits)
    assert [len(set(split)) for split in splits] == [32, 4, 4] and not corpus.test_lines_in_training
    assert sum(map(len, splits)) == len(lines)
    kept = corpus_from(*settings, "data.keep_repeats=true")
    assert len(kept.test) == len(lines) // 10 and kept.test_lines_in_training


@pytest.mark.parametrize("kind", ["pairs", "text"])
def test_without_repeats_the_split_is_the_plain_draw(kind, tmp_path, anywhere):
    play = [line for speech in PROSE for line in ("FIRST CITIZEN:", speech, "", "Exeunt", "")]
    text = [*LANGUAGE, f"data.target={write_lines(tmp_path / 'play.txt', play)}"]
    settings = text if kind == "text" else write_corpus(tmp_path, LINES)
    assert corpus_from(*settings).fingerprint == corpus_from(*settings, "data.keep_repeats=true").fingerprint


def test_lines_that_a_cut_makes_equal_stay_together_also_when_read_whole(tmp_path):
    lines = [f"{number:03} begins {end}" for number in range(20) for end in LINES[:3]]
    folder = run([*write_corpus(tmp_path, lines), *SHORT, "recipe=synthetic", "recipe.cut_at=8"], tmp_path / "run")
    for whole in (False, True):
        corpus = corpus_of([read_stored(folder)], False, uncut=whole)
        splits = [[text[:3] for _, text in split] for split in (corpus.train, corpus.validation, corpus.test)]
        assert_apart(*splits)
        assert list(map(len, splits)) == [48, 6, 6]


def test_the_users_splits_are_trained_on_whole_and_their_overlap_is_counted(tmp_path, anywhere):
    main = [*TEXT, f"data.pairs={table(tmp_path / 'train.tsv', LINES[:30] * 5)}"]
    overlapping, fresh = table(tmp_path / "old.tsv", LINES[10:], " "), table(tmp_path / "new.tsv", LINES[30:])
    both = corpus_from(*main, f"data.validation_pairs={overlapping}", f"data.test_pairs={overlapping}")
    assert (len(both.train), both.test_lines_in_training) == (150, 20)
    alone = corpus_from(*main, f"data.test_pairs={overlapping}")
    assert (len(alone.train), len(alone.validation), alone.test_lines_in_training) == (135, 15, 20)
    alone = corpus_from(*main, f"data.test_pairs={fresh}")
    assert_apart(alone.train, alone.validation, alone.test)
    assert (len(alone.train), len(alone.validation)) == (135, 15)
    further = corpus_from(*main, f"data.validation_pairs={overlapping}", f"+data.test_sets.more={tmp_path}/train.tsv")
    assert_apart(further.train, further.test)
    assert (len(further.train), len(further.test), further.test_lines_in_training) == (135, 15, 135)


def test_the_score_of_the_unseen_lines_stands_beside_the_full_one(tmp_path, capsys, command, no_drawing):
    test, fresh = table(tmp_path / "test.tsv", LINES[23:]), table(tmp_path / "fresh.tsv", LINES[30:])
    given = [f"data.{split}_pairs={test}" for split in ("validation", "test")] + [f"+data.test_sets.more={test}"]
    folder = run([*SHORT, *TEXT, f"data.pairs={table(tmp_path / 'train.tsv', LINES[:30])}", *given], tmp_path / "run")
    closing, metrics, alone = capsys.readouterr().out, metrics_of(folder), evaluate.run(folder, pairs=fresh)
    assert "unseen" not in alone and metrics["diagnostics"]["test_lines_in_training"] == 14
    evaluated = [evaluate.run(folder, **how)["unseen"] for how in ({}, {"test_set": "more"}, {"pairs": test})]
    for scores in (metrics["test_unseen"], metrics["test_sets_unseen"]["more"], *evaluated):
        assert scores == pytest.approx({name: alone[name] for name in metrics["test"]}, abs=1e-4)
    assert metrics["test_unseen"]["levenshtein"] != metrics["test"]["levenshtein"]
    for account in (closing, command("evaluate", folder).out, *accounts_of(folder)):
        assert "unseen" in account.lower() and f"{alone['levenshtein']:.2f}" in account


@pytest.mark.parametrize("height", [1, 6])
def test_a_repeated_paragraph_stays_on_one_side(height, tmp_path, anywhere):
    """A paragraph is one long line, or several short ones. Passages begin anywhere in them."""
    lines = PROSE[:60] if height == 1 else [f"{n} {line[:25]}." for n, line in enumerate(PROSE[:360])]
    paragraphs = [lines[start : start + height] for start in range(0, len(lines), height)] * 8
    random.Random(0).shuffle(paragraphs)
    text = [line for paragraph in paragraphs for line in (*paragraph, "")][:-1]
    corpus = corpus_from(*LANGUAGE, f"data.target={write_lines(tmp_path / 'text.txt', text)}")
    splits = [
        b"".join(t for _, t in one).decode().splitlines() for one in (corpus.train, corpus.validation, corpus.test)
    ]
    assert Counter(line for split in splits for line in split) == Counter(text)
    assert_apart(*(list(filter(None, split)) for split in splits))
    assert len(splits[0]) > len(text) / 2


def test_a_slice_of_the_training_text_is_seen_however_it_is_cut(tmp_path, anywhere):
    words = " ".join(PROSE[100:130])[7:].split()
    rewrapped = [" ".join(words[start : start + 9]) + " " for start in range(0, len(words), 9)]
    main = [*LANGUAGE, f"data.target={write_lines(tmp_path / 'a.txt', PROSE[:300])}"]
    main.append(f"data.validation_target={write_lines(tmp_path / 'b.txt', PROSE[300:320])}")
    sliced = corpus_from(*main, f"data.test_target={write_lines(tmp_path / 'c.txt', rewrapped)}")
    assert sliced.test_lines_in_training == len(sliced.test) > 3
    assert not corpus_from(
        *main, f"data.test_target={write_lines(tmp_path / 'd.txt', PROSE[320:])}"
    ).test_lines_in_training


def test_an_origins_text_is_seen_in_other_passages_and_a_language_model_has_an_unseen_score(tmp_path):
    def trained(name, lines, *more):
        given = [
            f"data.{split}target={write_lines(tmp_path / f'{name}{split}.txt', part)}" for split, part in lines.items()
        ]
        return run([*LANGUAGE, "trainer.max_steps=1", *given, *more], tmp_path / name)

    long = [" ".join(PROSE[start : start + 10]) for start in range(300, 400, 10)]  # each is a passage
    origin = trained("origin", {"": [*PROSE[:100], long[0]], "validation_": long[1:2], "test_": [long[0], *long[2:5]]})
    metrics, nats = metrics_of(origin), json.loads((origin / "line_losses.json").read_text())["nats"]
    bits = sum(nats[1:]) / math.log(2) / sum(len(line) + 1 for line in long[2:5])
    assert metrics["test_unseen"]["bits_per_char"] == pytest.approx(bits)
    later = trained("later", {"": PROSE[100:200], "test_": PROSE[3:50]}, f"init_from={origin}")
    assert metrics_of(later)["diagnostics"]["test_lines_in_origin"] == metrics_of(later)["test"]["lines"]


def test_repeats_that_are_kept_are_warned_of_everywhere(tmp_path, command, no_drawing):
    folder = run([*write_corpus(tmp_path, LINES[:4] * 30), *SHORT, "data.keep_repeats=true"], tmp_path / "run")
    assert metrics_of(folder)["diagnostics"]["test_lines_in_training"] == 12
    for account in (*accounts_of(folder), command("evaluate", folder).err):
        assert "12 test lines also occur in training" in account


def test_a_corpus_of_nothing_but_repeats_is_refused(tmp_path):
    with pytest.raises(CipherseqError, match="Too few distinct lines to split: 1,.*data.keep_repeats=true"):
        build_corpus(config_from(write_corpus(tmp_path, LINES[:1] * 20)))


def test_one_source_with_other_targets_is_no_repeat(tmp_path, capsys):
    pairs = write_lines(tmp_path / "forms.tsv", [f"to walk\t{line}." for line in LINES])
    folder = run(["data=files", f"data.pairs={pairs}", *SHORT, "recipe=synthetic"], tmp_path / "run")
    assert metrics_of(folder)["corpus"]["lines"]["train"] == 32 and "occur in training" not in capsys.readouterr().out


@pytest.mark.slow
def test_the_test_lines_that_an_origin_trained_on_are_counted_or_unknown(tmp_path, no_drawing):
    for name in ("old", "new"):
        (tmp_path / name).mkdir()
    origin = run([*write_corpus(tmp_path / "old", LINES), *SHORT], tmp_path / "origin")
    trained = {target for _, target in build_corpus(config_from(write_corpus(tmp_path / "old", LINES))).train}
    settings = [*write_corpus(tmp_path / "new", LINES, b"another key"), *SHORT, "data.seed=5", "data.test_size=20"]
    expected = sum(target in trained for _, target in build_corpus(config_from(settings)).test)

    later = run([*settings, f"init_from={origin}"], tmp_path / "later")
    assert 0 < metrics_of(later)["diagnostics"]["test_lines_in_origin"] == expected < 20
    assert all(f"trained on at least {expected} test lines" in account for account in accounts_of(later))
    third = run([*settings, f"init_from={later}"], tmp_path / "third")
    assert metrics_of(third)["diagnostics"]["test_lines_in_origin"] == expected

    other_split = [*write_corpus(tmp_path / "old", LINES), *SHORT, "data.seed=9", "data.test_size=20"]
    between = run([*other_split, f"init_from={origin}"], tmp_path / "between")
    also_trained = {target for _, target in build_corpus(config_from(other_split)).train}
    either = sum(target in trained | also_trained for _, target in build_corpus(config_from(settings)).test)
    last = run([*settings, f"init_from={between}"], tmp_path / "last")
    assert metrics_of(last)["diagnostics"]["test_lines_in_origin"] == either > expected

    shutil.rmtree(between)
    orphan = run([*settings, f"init_from={last}", "data.seed=9"], tmp_path / "orphan")
    seen_by_last = {target for _, target in build_corpus(config_from(settings)).train}
    traced = sum(target in seen_by_last for _, target in build_corpus(config_from(other_split)).test)
    assert metrics_of(orphan)["diagnostics"]["test_lines_in_origin"] == traced > 0

    shutil.rmtree(tmp_path / "old")
    blind = run([*settings, f"init_from={origin}"], tmp_path / "blind" / "run")
    assert metrics_of(blind)["diagnostics"]["test_lines_in_origin"] is None
    assert all("it is unknown whether" in account for account in accounts_of(blind))
