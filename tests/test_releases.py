"""What each release stored still opens, predicts the same, trains on, and pools with new runs."""

import hashlib
import json
import shutil

import pytest
import torch
from helpers import LAST_OF_FORMAT_1, LAST_OF_FORMAT_2, RELEASES, ROOT
from torch.testing import assert_close

import cipherseq
from cipherseq import evaluate
from cipherseq.config.code import code_digests
from cipherseq.config.components import OWN_TARGETS, targets_in
from cipherseq.report.comparisons import findings_in
from cipherseq.report.runs import find_runs
from cipherseq.runs import migrations, records
from cipherseq.runs.corpora import build_corpus
from cipherseq.runs.folder import read_config, read_metrics
from cipherseq.runs.loading import load_checkpoint
from cipherseq.study.folder import Study, check_no_other_study
from cipherseq.train import run

# The changelog's step for the recipe `local`.
AS_IN_0_3 = ["shapes.quick=false"]


BEFORE_FORMAT_3 = [release for release in RELEASES if release.name <= LAST_OF_FORMAT_2.name]


def stored(*patterns, releases=RELEASES):
    folders = [folder for release in releases for pattern in patterns for folder in sorted(release.glob(pattern))]
    return pytest.mark.parametrize("folder", folders, ids=lambda folder: f"{folder.parent.name}/{folder.name}")


def expected_of(folder):
    return json.loads((folder.parent / "expected.json").read_text())[folder.name]


@pytest.fixture(autouse=True)
def in_the_repository(monkeypatch):
    monkeypatch.chdir(ROOT)  # the stored data paths are relative to it


@stored("blt/config.yaml", "blt/metrics.json", "*/study.json", "export/config.json")
def test_a_record_passes_only_through_the_steps_after_its_own_format(folder, monkeypatch):
    passed, written = [], records.read_as_written(folder)["format"]
    steps = {version: lambda *_, version=version: passed.append(version) for version in range(2, records.FORMAT + 2)}
    monkeypatch.setattr(migrations, "STEPS", steps)
    assert records.read_record(folder)["format"] == records.FORMAT + 1
    assert passed == list(range(written + 1, records.FORMAT + 2))


def test_what_format_2_recorded_is_not_rewritten_as_format_1s_is():
    release = LAST_OF_FORMAT_2
    assert records.read_as_written(release / "blt" / records.CONFIG)["format"] == 2 < records.FORMAT
    assert read_config(release / "blt").data["keep_repeats"] is False
    assert Study.read(release / "ladder").record.budgets == [0.5, 1]


def test_the_stored_runs_use_every_class_that_a_config_can_name():
    configs = [read_config(path.parent) for release in RELEASES for path in release.glob("*/config.yaml")]
    assert set(targets_in([config.model_dump() for config in configs])) == OWN_TARGETS


@stored(
    "reference",
    "blt",
    "bits",
    "sutskever",
    "copy",
    "reverse",
    "recall",
    "repeats",
    "tagger",
    "strings",
    "spaces",
    "chunks",
    "export",
    "halfway*",
)
def test_a_stored_run_opens_and_predicts_the_same(folder):
    expected, model = expected_of(folder), cipherseq.load(folder)
    texts, scores = zip(*expected["outputs"], strict=True)
    assert model.predict(expected["lines"], guess=True) == list(texts)
    found = model.decode(model.parse(expected["lines"]))
    assert [output.log_probability for (output,) in found] == pytest.approx(scores, abs=1e-3)


@stored("halfway", "halfway-entropy", "halfway-averaged", "halfway-blt")
@pytest.mark.slow
def test_a_run_stopped_halfway_ends_where_it_would_have(folder, tmp_path, command):
    copy = shutil.copytree(folder, tmp_path / "run")
    assert command("train", f"resume={copy}").status == 0
    metrics = read_metrics(copy)
    assert metrics.steps == 40
    assert metrics.test["loss"] == pytest.approx(expected_of(folder)["unbroken_test_loss"], abs=2e-3)
    assert "already finished" in command("train", f"resume={copy}").out


@stored(
    "repeats", "reference", "tagger", "language", "mqar", "bits", "own-test", "backwards", "lists", "refrain", "strings"
)
def test_a_stored_run_rebuilds_its_own_split_and_scores_the_same(folder):
    found, metrics = evaluate.run(folder), read_metrics(folder)
    assert found["corpus"]["fingerprint"] == metrics.corpus.fingerprint
    assert {name: found[name] for name in metrics.test} == pytest.approx(metrics.test, abs=1e-3)


def test_a_stored_run_that_chose_a_list_by_its_number_still_reads_its_first_item(tmp_path):
    copy = shutil.copytree(LAST_OF_FORMAT_2 / "lists", tmp_path / "run")
    config = records.read_as_written(copy / records.CONFIG)
    config["data"]["columns"] = [1, 2]
    records.write_record(copy / records.CONFIG, config)
    assert build_corpus(read_config(copy)).fingerprint == read_metrics(copy).corpus.fingerprint


def test_the_command_of_a_run_with_repeats_is_told_what_to_add(tmp_path):
    folder = LAST_OF_FORMAT_1 / "repeats"
    copy, overrides = shutil.copytree(folder, tmp_path / "run"), [*read_config(folder).overrides, *AS_IN_0_3]
    with pytest.raises(cipherseq.CipherseqError, match="add data.keep_repeats=true"):
        run(overrides, copy)
    assert run([*overrides, "data.keep_repeats=true"], copy) == copy


@stored("blt", "language", releases=BEFORE_FORMAT_3)
@pytest.mark.slow
def test_training_goes_on_from_a_stored_run_whose_recipe_had_another_shape(folder, tmp_path):
    overrides = [one for one in read_config(folder).overrides if "steps" not in one]
    ours, theirs = read_config(run([*overrides, f"init_from={folder}", "dry_run=true"], tmp_path)), read_config(folder)
    assert (ours.model.get("convolution"), ours.tokenizer.kind) == (theirs.model.get("convolution"), "bytes")


@stored("own-test", releases=BEFORE_FORMAT_3)
def test_the_command_of_a_run_that_dropped_repeats_is_told_what_to_add(folder, tmp_path):
    copy, overrides = shutil.copytree(folder, tmp_path / "run"), read_config(folder).overrides
    with pytest.raises(cipherseq.CipherseqError, match=r"add \+data.drop_repeats=true"):
        run(overrides, copy)
    assert run([*overrides, "+data.drop_repeats=true"], copy) == copy


@pytest.mark.slow
@stored("reference", "sutskever")
def test_the_fixed_recipes_train_as_they_did_and_pool_with_stored_runs(folder, tmp_path):
    overrides = read_config(folder).overrides
    again = run(overrides, tmp_path / "again")
    assert read_metrics(again).test["loss"] == pytest.approx(read_metrics(folder).test["loss"], abs=2e-3)
    found = findings_in([folder, run([*overrides, "seed=7"], tmp_path / "other")])
    (comparison,), notes = found.comparisons, found.notes
    assert [len(variant.runs) for variant in comparison.variants] == [2] and not notes


@pytest.mark.slow
@stored("sutskever")
def test_a_repeated_sweep_skips_a_stored_run(folder, tmp_path, command):
    shutil.copytree(folder, tmp_path / "job")
    arguments = ["-m", *read_config(folder).overrides, f"hydra.sweep.dir={tmp_path}", "hydra.sweep.subdir=job"]
    assert "finished earlier, skipped" in command("train", *arguments).out


def comparisons_in(folder):
    return json.loads((folder / "verdicts.json").read_text())["comparisons"]


def typed_for(study):
    base, other = Study.read(study).configs
    typed = dict(zip(base.overrides, other.overrides, strict=True))
    return [a if a == b else f"{a},{b.partition('=')[2]}" for a, b in typed.items() if not a.startswith("++")]


@pytest.mark.slow
@stored("study*")
def test_a_stored_study_keeps_its_verdict_and_trains_nothing_again(folder, tmp_path, command, no_drawing):
    copy, (before,) = shutil.copytree(folder, tmp_path / "study"), comparisons_in(folder)
    assert command("report", copy, "--output", tmp_path / "report").status == 0
    again = command("study", *typed_for(copy), "data.keep_repeats=true", "--output", copy)
    assert again.status == 0 and "An earlier version recorded" in again.out
    for (after,) in map(comparisons_in, (tmp_path / "report", copy)):
        assert {key: after[key] for key in before} == before and after["verdict"] != "unresolved"
    assert len(list(copy.glob("runs/*"))) == len(list(folder.glob("runs/*")))


@stored("ladder")
def test_a_stored_ladder_gives_the_verdicts_that_it_gave(folder, tmp_path, command, no_drawing):
    assert command("report", folder, "--output", tmp_path).status == 0
    (before,), (after,) = map(comparisons_in, (folder, tmp_path))
    for earlier, now in zip(before["budgets"], after["budgets"], strict=True):
        assert {key: now[key] for key in earlier} == pytest.approx(earlier)


@stored("ladder", releases=[release for release in RELEASES if release not in BEFORE_FORMAT_3])
def test_a_stored_study_in_rounds_has_ended_and_trains_nothing_again(folder, tmp_path, command, no_drawing):
    copy = shutil.copytree(folder, tmp_path / "study")
    assert command("study", *typed_for(copy), "--budgets=0.5,1", "--output", copy).status == 0
    assert comparisons_in(copy)[0]["ratio"] == pytest.approx(comparisons_in(folder)[0]["ratio"])
    assert len(list(copy.glob("runs/*"))) == len(list(folder.glob("runs/*")))


@pytest.mark.slow
@stored("ladder", releases=BEFORE_FORMAT_3)
def test_a_stored_ladder_stands_until_it_is_asked_anew_and_then_goes_on_in_rounds(
    folder, tmp_path, command, no_drawing
):
    copy, (before,) = shutil.copytree(folder, tmp_path / "study"), comparisons_in(folder)
    arguments = [*typed_for(copy), "--budgets=0.5,1", "--output", copy]
    assert "An earlier version recorded" in command("study", *arguments).out
    assert [comparisons_in(copy)[0][key] for key in ("ratio", "low", "steps_ratio")] == [
        before[key] for key in ("ratio", "low", "ratio")
    ]
    assert "now judged in rounds" in command("study", *arguments, "--cost=arithmetic").out
    assert [comparisons_in(copy)[0][key] for key in ("metric", "verdict")] == ["arithmetic", before["verdict"]]
    assert json.loads((copy / "earlier-verdicts.json").read_text())["comparisons"][0]["low"] == before["low"]
    assert {run.name for run in folder.glob("runs/*")} <= {run.name for run in copy.glob("runs/*")}


def test_a_stored_ladder_keeps_its_verdicts_when_its_atlas_goes_on_without_it(tmp_path):
    copy = shutil.copytree(LAST_OF_FORMAT_2 / "ladder", tmp_path / "copy")
    record, verdicts = (json.loads((copy / name).read_text()) for name in (records.STUDY, records.VERDICTS))
    (copy / records.STUDY).write_text(json.dumps(record | {"across": "data=copy"}))
    (copy / records.VERDICTS).unlink()
    (row,) = verdicts["comparisons"]
    rows = [row | {"across": "data=other", "budgets": []}, row | {"across": "data=copy"}]
    (tmp_path / records.VERDICTS).write_text(json.dumps(verdicts | {"comparisons": rows}))
    check_no_other_study(tmp_path, "data=prose")
    (tmp_path / records.VERDICTS).unlink()
    assert findings_in([copy]).comparisons[0].verdicts[0].low == row["low"]


@pytest.mark.parametrize("since", ["", "x = 1"])
def test_a_stored_digest_of_bytes_becomes_one_of_meaning_unless_the_code_has_changed(since, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    source, config = "class Mine: pass\n", records.read_as_written(LAST_OF_FORMAT_2 / "blt" / records.CONFIG)
    (tmp_path / "stored_norm.py").write_text(f"{source}{since and f'Mine.{since}'}")
    config["model"]["norm"]["_target_"] = "stored_norm.Mine"
    config["code"] = {"stored_norm": hashlib.sha256(source.encode()).hexdigest()[:8]}
    records.write_record(tmp_path / records.CONFIG, config)
    assert (read_config(tmp_path).code == code_digests(config)) == (not since)


def test_a_stored_atlas_keeps_the_verdict_of_each_corpus(tmp_path):
    copy = shutil.copytree(LAST_OF_FORMAT_1 / "study", tmp_path / "task")
    record = json.loads((copy / "verdicts.json").read_text())
    (row,) = record["comparisons"]
    (copy / "verdicts.json").unlink()
    assert findings_in([copy]).comparisons[0].verdicts[0].low != row["low"]  # judged afresh
    record["comparisons"].insert(0, row | {"corpus": "another", "low": 9.0})
    (tmp_path / "verdicts.json").write_text(json.dumps(record))
    assert findings_in([tmp_path]).comparisons[0].verdicts[0].low == row["low"]


def test_an_averaging_run_of_format_1_goes_on_from_its_own_weights():
    folder = LAST_OF_FORMAT_1 / "halfway-averaged"
    earlier, now = torch.load(folder / records.LAST, weights_only=True), load_checkpoint(folder / records.LAST)
    names = [f"model.{name}" for name, _ in cipherseq.load(folder).model.named_parameters()]
    assert_close(
        [now["current_model_state"][name] for name in names], earlier["callbacks"]["WeightAveraging"]["weights"]
    )


def test_keys_that_are_no_longer_taken_or_now_needed_are_migrated(tmp_path, command):
    copy = shutil.copytree(LAST_OF_FORMAT_1 / "halfway", tmp_path / "run")

    def as_typed_then(config):
        config["recipe"]["optimizer"]["eps"] = 1e-8
        del config["trainer"]["precision"]
        return config

    records.write_record(copy / records.CONFIG, as_typed_then(records.read_as_written(copy / records.CONFIG)))
    for path in records.checkpoints_in(copy):
        checkpoint = torch.load(path, weights_only=True)
        as_typed_then(checkpoint["cipherseq"]["config"])
        torch.save(checkpoint, path)
    assert command("train", f"resume={copy}").status == 0 and read_metrics(copy).steps == 40


def test_the_curves_and_the_divergence_of_an_earlier_release_are_found(tmp_path):
    held, diverged = (shutil.copytree(LAST_OF_FORMAT_1 / "blt", tmp_path / name) for name in ("held", "diverged"))
    (held / records.CURVES).rename(held / "curves.new.csv")
    (diverged / records.METRICS).unlink()
    (diverged / records.FAILURE).write_text("The loss or the weights are not finite at step 3, so training stopped.")
    found = find_runs([tmp_path])
    assert found.runs[0].curves[-1]["step"] == 40 and len(found.diverged) == 1
