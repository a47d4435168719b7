"""No test line is trained on, and where one may have been, every account of the run says so."""

import json
import shutil

import pytest
from helpers import QUIET, TINY, made_up_lines, write_corpus, write_lines

from cipherseq import CipherseqError, export, report
from cipherseq.config.compose import config_from
from cipherseq.runs.build import build_corpus
from cipherseq.train import run

SHORT = [*QUIET, *TINY["lstm"], "recipe.batch_size=4", "trainer.max_steps=1"]
LINES = made_up_lines(40)


def metrics_of(folder):
    return json.loads((folder / "metrics.json").read_text())


def accounts_of(folder):
    page = report.write([folder], folder.with_name("report")).read_text()
    return page, (export.run(folder, folder.with_name("export")) / "README.md").read_text()


@pytest.mark.parametrize("recipe", ["local", "unknown_key"])
def test_training_leaves_out_every_pair_that_is_held_out(recipe, tmp_path):
    (tmp_path / "more").mkdir()
    source, target = (item.partition("=")[2] for item in write_corpus(tmp_path / "more", LINES[:3])[1:])
    settings = [*write_corpus(tmp_path, LINES * 3), f"recipe={recipe}", f"+data.test_sets.more=[{source},{target}]"]
    corpus = build_corpus(config_from(settings))
    held_out = {target[:32] for _, target in [*corpus.validation, *corpus.test, *corpus.test_sets["more"]]}
    assert not held_out & {target[:32] for _, target in corpus.train}
    kept = build_corpus(config_from([*settings, "data.keep_repeats=true"]))
    assert (kept.validation, kept.test, len(kept.train)) == (corpus.validation, corpus.test, 96)
    assert corpus.train == [pair for pair in kept.train if pair[1][:32] not in held_out]
    assert corpus.repeats_left_out == 96 - len(corpus.train)


def test_the_count_is_in_the_metrics_the_report_and_the_card(tmp_path, no_drawing):
    folder = run([*write_corpus(tmp_path, LINES * 3), *SHORT], tmp_path / "run")
    facts = metrics_of(folder)["corpus"]
    assert facts["lines"]["train"] == 96 - facts["repeats_left_out"] < 96
    assert all(f"left out {facts['repeats_left_out']} pairs" in account for account in accounts_of(folder))


def test_repeats_that_are_kept_are_warned_of_everywhere(tmp_path, command, no_drawing):
    folder = run([*write_corpus(tmp_path, LINES[:4] * 30), *SHORT, "data.keep_repeats=true"], tmp_path / "run")
    assert metrics_of(folder)["diagnostics"]["test_lines_in_training"] == 12
    for account in (*accounts_of(folder), command("evaluate", folder).err):
        assert "12 test lines also occur in training" in account


def test_a_corpus_of_nothing_but_repeats_is_refused(tmp_path):
    with pytest.raises(CipherseqError, match="none is left.*data.keep_repeats=true"):
        build_corpus(config_from(write_corpus(tmp_path, LINES[:1] * 20)))


def test_one_source_with_other_targets_is_no_repeat(tmp_path, capsys):
    pairs = write_lines(tmp_path / "forms.tsv", [f"to walk\t{line}." for line in LINES])
    folder = run(["data=files", f"data.pairs={pairs}", *SHORT, "recipe=synthetic"], tmp_path / "run")
    assert metrics_of(folder)["corpus"]["lines"]["train"] == 32 and "occur in training" not in capsys.readouterr().out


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
