"""Generated tasks, further test sets, and the atlas."""

import json
import re
from types import SimpleNamespace

import pytest
from helpers import QUIET, TINY, made_up_lines, write_corpus, write_lines

from cipherseq import CipherseqError, evaluate, report, train
from cipherseq.config.compose import config_from
from cipherseq.data.tasks import commonest_value, shuffled
from cipherseq.report.comparisons import findings_in
from cipherseq.report.runs import Variant
from cipherseq.report.verdict_plots import heat_map
from cipherseq.runs.corpora import build_corpus

SMALL = ["recipe=synthetic", "data.lines=300", "data.validation_size=10", "data.test_size=20"]
ANSWERS = {
    "copy": lambda source: source,
    "reverse": lambda source: "".join(reversed(source)),
    "recall": lambda source: "".join(re.search(rf"{key}(\d)", source)[1] for key in "abc"),
}


def corpus_for(*overrides):
    return build_corpus(config_from([*SMALL, *overrides]))


def sort(rng, length):
    line = "".join(rng.choices("abc", k=length))
    return line, "".join(sorted(line))


def one_side(rng, length):
    return "ab"


@pytest.mark.parametrize("task", ANSWERS)
def test_a_task_has_the_right_answers_and_longer_lines_that_training_lacks(task):
    corpus = corpus_for(f"data={task}")
    splits = {"train": corpus.train, "validation": corpus.validation, "test": corpus.test} | corpus.test_sets
    pairs = [pair for split in splits.values() for pair in split]
    assert all(ANSWERS[task](source.decode()) == target.decode() for source, target in pairs)
    assert len({source for source, _ in pairs}) == len(pairs) == 370
    trained = {len(source) for source, _ in corpus.train}
    for factor in (2, 4):
        assert {len(source) / factor for source, _ in splits[f"{factor}x"]} <= trained
    assert (corpus.name, corpus.misaligned is None) == (task, task != "recall")


def test_only_the_datas_own_seed_changes_the_test_lines():
    first = corpus_for("data=copy")
    assert corpus_for("data=copy", "seed=5").fingerprint == first.fingerprint
    assert corpus_for("data=copy", "data.lines=50").test == first.test != corpus_for("data=copy", "data.seed=1").test
    assert corpus_for("data=copy", "data.longer=[2]").fingerprint != first.fingerprint


def test_the_floors_know_the_symbols_and_not_their_places():
    assert sorted(shuffled("abcdefgh")) == list("abcdefgh") != list(shuffled("abcdefgh"))
    assert commonest_value("a1b7x2c7") == "777"


@pytest.mark.parametrize(
    "overrides, cause",
    [
        ("data=copy data.shortest=1 data.longest=1", "too few different lines"),
        ("data=copy data.shortest=20", "must not exceed"),
        ("data=copy data.lines=1000000000", "limited to"),
        ("data=copy data.longer=[1]", "factors of 2"),
        ("data=recall data.shortest=2", "3 keys or more"),
        ("data=recall recipe=local", "recipe=strings"),
        ("data=copy data.task._target_=test_tasks.one_side", "two strings"),
        ("data=copy data.task._target_=cipherseq.data.tasks.shuffled", "two arguments"),
        ("data=copy data.floor._target_=builtins.len", "must return a string"),
        ("data=copy +data.test_sets={2x:some.tsv}", "already"),
        ("data=copy +data.test_sets.mine=[a,b,c]", "SOURCE,TARGET"),
    ],
)
def test_a_task_that_cannot_be_made_is_refused(overrides, cause):
    with pytest.raises(CipherseqError, match=cause):
        corpus_for(*overrides.split())


def test_a_users_task_is_one_function_and_one_file(tmp_path):
    (tmp_path / "conf/data").mkdir(parents=True)
    write_lines(
        tmp_path / "conf/data/sort.yaml", ["defaults: [generated, _self_]", "task: {_target_: test_tasks.sort}"]
    )
    overrides = ["data=sort", *SMALL, *TINY["transformer"], *QUIET, "trainer.max_steps=5", "data.longer=[2]"]
    folder = train.run(
        [*overrides, "data.floor={_target_:cipherseq.data.tasks.shuffled,_partial_:true}"],
        tmp_path / "run",
        tmp_path / "conf",
    )
    metrics = json.loads((folder / "metrics.json").read_text())
    assert metrics["corpus"]["name"] == "sort" and set(metrics["baselines"]) == {"spaces", "task_floor"}
    again = evaluate.run(folder, test_set="2x", trust_code=True)
    assert metrics["test_sets"]["2x"] == pytest.approx({name: again[name] for name in metrics["test_sets"]["2x"]})
    with pytest.raises(CipherseqError, match="no test set named 4x. It has 2x"):
        evaluate.run(folder, test_set="4x", trust_code=True)


@pytest.mark.slow
def test_a_report_compares_runs_on_a_test_set_of_the_users(corpus, tmp_path, no_drawing):
    (tmp_path / "long").mkdir()
    source, target = (
        item.partition("=")[2] for item in write_corpus(tmp_path / "long", made_up_lines(8, 3, words=(20, 30)))[1:]
    )
    common = [*corpus, *TINY["lstm"], *QUIET, "trainer.max_steps=8", f"+data.test_sets.long=[{source},{target}]"]
    bits = {}
    for rate in (1e-6, 0.05):
        for seed in (1, 2):
            folder = train.run(
                [*common, f"recipe.optimizer.lr={rate}", f"seed={seed}", "score_test=loss"],
                tmp_path / f"runs/{rate}-{seed}",
            )
            bits[rate, seed] = evaluate.run(folder, source=source, target=target)["bits_per_char"]
    page = report.write([tmp_path / "runs"], tmp_path / "report").read_text()
    (row,) = json.loads((tmp_path / "report/verdicts.json").read_text())["test_sets"]
    expected = (bits[1e-6, 1] * bits[1e-6, 2] / bits[0.05, 1] / bits[0.05, 2]) ** 0.5
    assert (row["test_set"], row["seeds"]) == ("long", 2) and row["low"] < row["ratio"] < row["high"]
    assert row["ratio"] == pytest.approx(expected) and "says nothing about longer inputs" in page


def test_a_further_test_set_must_be_aligned_too(corpus, tmp_path):
    pairs = write_lines(tmp_path / "more.tsv", ["0100000101000010\tabc"] * 3)
    with pytest.raises(CipherseqError, match="more.tsv, line 1 holds 2 bytes"):
        build_corpus(config_from([*corpus, f"+data.test_sets.more={pairs}"]))


@pytest.mark.slow
@pytest.mark.parametrize("typed, steps", [([], 600), (["trainer.max_steps=50"], 50)])
def test_the_atlas_plans_prose_as_a_language_model(typed, steps, command, tmp_path, no_drawing):
    asked = ["--tasks=prose", "--change=model/ffn=swiglu", "--minutes=0", "--output", tmp_path / "atlas"]
    assert command("atlas", *typed, *asked).status == 0
    (record,) = (json.loads(path.read_text()) for path in tmp_path.glob("atlas/*/study.json"))
    assert (record["steps"], record["budgets"]) == ([steps, steps], [0.5, 1])
    assert all(config["recipe"]["running_text"] for config in record["configs"].values())


@pytest.mark.slow
def test_an_atlas_draws_each_studys_verdicts_in_its_own_columns(command, tmp_path, no_drawing):
    settings = [
        *SMALL[1:],
        *TINY["transformer"][1:],
        "trainer.max_steps=3",
        "data.longer=[2]",
        "recipe.optimizer.lr=1e-6",
    ]
    done = command(
        "atlas",
        *settings,
        "--tasks=copy,recall",
        "--change=recipe.optimizer.lr=0.5",
        "--budgets=1",
        "--jobs=1",
        "--output",
        tmp_path,
    )
    assert done.status == 0 and "with data=recall" in done.out
    stored = json.loads((tmp_path / "verdicts.json").read_text())
    ratios = {(row["corpus"], row.get("test_set")): row["ratio"] for row in stored["comparisons"] + stored["test_sets"]}
    (axis,) = heat_map(findings_in([tmp_path]).comparisons).axes
    assert [label.get_text() for label in axis.get_xticklabels()] == ["copy", "copy\n2x", "recall", "recall\n2x"]
    drawn = [float(text.get_text().split()[0].strip("*")) for text in axis.texts]
    assert drawn == pytest.approx(
        [ratios[task, name] for task in ("copy", "recall") for name in (None, "2x")], abs=0.006
    )
    assert (tmp_path / "atlas.png").exists() and "The base has not learnt copy or" in " ".join(
        axis.get_xlabel().split()
    )
    report = (tmp_path / "report.md").read_text()
    assert report.partition("\n## ")[0].count("at the task's floor") == 2
    assert report.count("the references have too few words") == 2


@pytest.mark.slow
@pytest.mark.parametrize(
    "argument, cause", [("model.width=8,16", "--change"), ("data=copy", "--tasks"), ("--tasks=cpy", "cpy")]
)
def test_an_atlas_refuses_what_it_cannot_run(argument, cause, command, tmp_path):
    done = command("atlas", argument, "--output", tmp_path / "atlas")
    assert done.status == 1 and cause in done.err and not (tmp_path / "atlas").exists()


@pytest.mark.parametrize("edits, at_floor", [([2.1, 1.7], True), ([2.1, 0.1], False)])
def test_a_config_is_at_the_floor_by_its_mean_edit_distance(edits, at_floor):
    figures = [{"test": {"levenshtein": own}, "baselines": {"task_floor": {"levenshtein": 2.0}}} for own in edits]
    runs = [SimpleNamespace(figures=own) for own in [*figures, {"test": {}, "baselines": {}}]]
    assert Variant("one", None, runs).at_floor == at_floor
