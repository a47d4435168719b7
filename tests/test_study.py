"""Real studies, at a tiny size: pairing, the command, kills, launchers and exports."""

import json
import re
import signal
import time
from dataclasses import replace

import psutil
import pytest
import torch
from helpers import QUIET, ROOT, TINY, bits_of, finish, mishap, start, wait_until_ended
from torch import nn

import cipherseq
from cipherseq.config.compose import config_from
from cipherseq.config.labels import labels_of
from cipherseq.errors import Diverged, Interrupted
from cipherseq.runs import records
from cipherseq.runs.folder import read_config, read_metrics
from cipherseq.storage import sole_writer
from cipherseq.study.configs import Request, flags_of, plan_study, steps_of, trial_config
from cipherseq.study.design import Trial
from cipherseq.study.folder import Study, open_study, score_of
from cipherseq.study.scores import Score
from cipherseq.train import run
from cipherseq.training.setup import build
from cipherseq.training.weights import build_paired

SMALL = ["recipe=study", "tokenizer=bytes", "recipe.piece_length=12", "recipe.batch_size=8", "data.test_size=20"]
SMALL += ["recipe.schedule.warmup_steps=0", "trainer.max_steps=10", "trainer.log_every_n_steps=2"]
LSTM = [*SMALL, *TINY["lstm"]]
TWO_RATES = "recipe.optimizer.lr=1e-6,0.05"


def study(*arguments, **options):
    return start("cipherseq.study", *arguments, **options)


def comparisons_in(folder):
    return json.loads((folder / "verdicts.json").read_text())["comparisons"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "base, change",
    [
        ("experiment=c1", "model/attention=gqa"),
        ("experiment=c1", "model.encoder_layers=3"),
        ("experiment=c1", "tokenizer=bytes"),
        ("experiment=c1", "model.tie_embeddings=output"),
        ("experiment=c5", "model.pooling=attention"),
        ("recipe=study model=lstm model.layers=1", "model.layers=2"),
    ],
)
def test_paired_configs_share_their_weights_and_their_batches(base, change, corpus):
    first, second, other_seed = (
        build(config_from([*corpus, *base.split(), *more])) for more in ([], [change], ["seed=2"])
    )
    ours, theirs, reseeded = (dict(setup.predictor.model.named_parameters()) for setup in (first, second, other_seed))
    shared = [name for name in ours if name in theirs and ours[name].shape == theirs[name].shape]
    assert 4 < len(shared) < max(len(ours), len(theirs))
    assert all(torch.equal(ours[name], theirs[name]) for name in shared)
    drawn = [name for name in ours if ours[name].std() > 0]
    assert len({ours[name].flatten()[0].item() for name in drawn}) == len(drawn)  # no two share a stream
    assert not any(torch.equal(ours[name], reseeded[name]) for name in drawn)
    sources = [[example.source for example in setup.sampler.draw(9)] for setup in (first, second, other_seed)]
    assert sources[0] == sources[1] != sources[2]


def test_pairing_keeps_each_components_own_initialisation():
    def model(extra, spread):
        parts = nn.ModuleDict({"extra": nn.Linear(3, extra)})
        parts.table = nn.Parameter(spread * torch.randn(4, 4))
        parts["last"] = nn.Linear(4, 4)
        nn.init.trunc_normal_(parts["last"].weight, std=spread, a=-99, b=99)
        return parts

    narrow, wide = (build_paired(lambda n=n: model(n, n), seed=1) for n in (1, 8))
    torch.testing.assert_close(8 * narrow.table, wide.table)
    torch.testing.assert_close(8 * narrow["last"].weight, wide["last"].weight, atol=1e-3, rtol=1e-3)


def test_tensor_memory_counts_weights_gradients_state_and_activations(corpus, tmp_path):
    settings = [*corpus, *QUIET, *SMALL, *TINY["transformer"], "recipe/optimizer=adamw", "trainer.max_steps=11"]
    small, large = (
        read_metrics(run([*settings, f"recipe.batch_size={size}", "score_test=none"], tmp_path / str(size)))
        for size in (8, 24)
    )
    fixed = 4 * 4 * small.parameters / 1e6  # in fp32, with AdamW's two moments
    activations = [metrics.cost["tensor_memory_mb"] - fixed for metrics in (small, large)]
    assert activations[1] / activations[0] == pytest.approx(3, rel=0.1) and not small.test


def test_a_run_that_keeps_no_model_scores_the_same_and_validates_once(corpus, tmp_path):
    settings = [*corpus, *QUIET, *LSTM, "trainer.val_check_interval=5", "score_test=loss"]
    kept, dropped, stopped_early = (
        run([*settings, *more], tmp_path / str(len(more)))
        for more in ([], ["keep_model=false"], ["keep_model=false", "recipe.patience=5"])
    )
    assert read_metrics(kept).validation["step"] == 10 and read_metrics(dropped).test == read_metrics(kept).test
    assert read_metrics(dropped).validation == read_metrics(kept).validation
    curves = (records.read_curves(folder / records.CURVES) for folder in (dropped, stopped_early))
    assert [sum("val/loss" in point for point in curve) for curve in curves] == [1, 2]
    assert not list(dropped.rglob("*.ckpt")) and not list(stopped_early.rglob("*.ckpt"))
    assert records.read_curves(dropped / records.CURVES)[-1]["step"] == 10
    with pytest.raises(cipherseq.CipherseqError, match="kept only its scores"):
        cipherseq.load(dropped)


@pytest.mark.slow
@pytest.mark.parametrize("number, failure", [("SIGTERM", Interrupted), ("spoil", Diverged)])
def test_such_a_run_still_saves_when_stopped_and_notices_divergence(number, failure, corpus, tmp_path, monkeypatch):
    settings = [*corpus, *QUIET, *LSTM, "score_test=loss", "keep_model=false", *mishap(9, number)]
    settings.append("recipe.averaging=0.9")
    with pytest.raises(failure):
        run(settings, tmp_path / "run")
    monkeypatch.setenv("MISHAP_OVER", "1")
    assert read_metrics(run(settings, tmp_path / "run")).test == read_metrics(run(settings, tmp_path / "whole")).test


@pytest.mark.slow
def test_each_budget_is_a_whole_run_and_only_a_few_seeds_are_decoded(corpus, tmp_path):
    request = Request.parse([*corpus, "recipe=sutskever", *TINY["lstm"], "model.layers=1,2"], None)
    study = open_study(plan_study(request, {}), tmp_path)

    def config_of(config, budget, seed, unlearnt=None):
        runs = (
            Trial(n, b, 0.7 * 2.0 ** (s % 3), s) for n in (0, 1) for b in study.design.budgets for s in range(1, seed)
        )
        standing = study.standing({trial: Score(1.0, None, 1.0, unlearnt) for trial in runs})
        return trial_config(request, study, standing, Trial(config, budget, 0.7, seed))

    own, doubled = config_of(1, 1.0, 2), config_of(1, 2.0, 2)
    assert doubled.trainer.max_epochs == 2 * own.trainer.max_epochs
    assert doubled.recipe.schedule["after_epochs"] == 2 * own.recipe.schedule["after_epochs"]
    assert steps_of(doubled) == pytest.approx(study.design.steps_of(1, 2.0), abs=1)
    trials = {(1, 1.0, 3): ("loss", False), (1, 1.0, 4): ("all", True), (1, 1.0, 7): ("loss", False)}
    trials |= {(1, 2.0, 4): ("loss", False), (0, 2.0, 4): ("all", False), (1, 2.0, 5, "is lost"): ("all", False)}
    assert {trial: (config_of(*trial).score_test, config_of(*trial).keep_model) for trial in trials} == trials
    study = open_study(plan_study(request, flags_of([1, 2, 4], None, None, False)), tmp_path)
    assert {trial: (config_of(*trial).score_test, config_of(*trial).keep_model) for trial in trials} == trials


@pytest.mark.slow
def test_a_study_across_rates_keeps_them(corpus):
    request = replace(Request.parse([*corpus, *LSTM, "model.layers=1,2"], None), across="recipe.optimizer.lr=0.1")
    assert not plan_study(request, {}).tuned and plan_study(replace(request, across="seed=3"), {}).tuned


def test_a_base_that_ignores_its_source_says_so_in_its_score(corpus, tmp_path):
    folder = run([*corpus, *QUIET, *LSTM, "recipe.optimizer.lr=1e-9", "trainer.max_steps=1"], tmp_path / "run")
    assert score_of(folder, read_metrics(folder)).unlearnt == "ignores its source"


@pytest.mark.slow
def test_a_study_tunes_decides_reports_and_exports(corpus, tmp_path, command):
    folder, settings = (
        tmp_path / "a study",
        ["recipe.optimizer.lr=0.05", "trainer.max_steps=100", "recipe.batch_size=16,2"],
    )
    arguments = [*corpus, *LSTM, *settings, "--budgets=0.5,1", "--cost=steps", "--output", folder]
    assert "The minutes are spent" in command("study", *arguments, "--minutes", 0, "--margin", 0.5).out
    assert [(row["verdict"], row["ratio"]) for row in comparisons_in(folder)] == [("unresolved", None)]
    assert "recipe.batch_size=2 is worse than recipe.batch_size=16" in command("study", *arguments).out
    (row,) = comparisons_in(folder)
    assert (row["metric"], row["base"], row["margin"], row["failed"]) == ("steps", "recipe.batch_size=16", 0.2, 0)
    assert [one["steps"] for one in row["budgets"]] == [50, 100] and 1 < row["low"] <= row["ratio"]
    assert row["steps_ratio"] == row["ratio"] and row["arithmetic"] == pytest.approx(1 / 8, rel=0.2)

    def lowest_loss(size):
        return min(read_metrics(run).test["bits_per_char"] for run in folder.glob(f"runs/*size={size},rate=*"))

    assert row["loss_ratio"] == pytest.approx(lowest_loss(2) / lowest_loss(16), rel=0.1)
    opening = [read_config(run) for run in folder.glob("runs/*size=16,rate=*,seed=[123]")]
    assert sorted((one.seed, one.recipe.optimizer["lr"]) for one in opening) == [(1, 0.025), (2, 0.05), (3, 0.1)]
    assert "Kq7" not in (folder / "report.md").read_text() and "is worse" in (folder / "report.html").read_text()
    for name in ("answer", "budgets", "rates", "curves", "cost"):
        pdf = (folder / f"{name}.pdf").read_bytes()
        assert b"/FontFile2" in pdf and b"/Type3" not in pdf
        assert float(re.search(rb"/MediaBox \[ 0 0 ([\d.]+)", pdf)[1]) / 72 == pytest.approx(3.25, abs=0.1)

    written = {path: path.stat().st_mtime_ns for path in folder.glob("runs/*/*")}
    assert command("study", *arguments).status == 0 and comparisons_in(folder) == [row]
    assert written == {path: path.stat().st_mtime_ns for path in folder.glob("runs/*/*")}
    assert "has model.width=16" in command("study", *arguments, "model.width=8").err
    assert "without --across" in command("study", *arguments, "--across", "model.layers=1,2").err
    assert command("export", folder, "--output", tmp_path / "export").status == 0
    exported = tmp_path / "export" / "recipe.batch_size=2"
    assert "is worse than" in (exported / "README.md").read_text()
    assert b"Kq7".hex() not in (exported / "metrics.json").read_text()
    assert len(cipherseq.load(exported).predict([bits_of("a")])) == 1


@pytest.mark.slow
def test_a_study_runs_across_a_setting_at_the_given_rate(corpus, tmp_path, command, no_drawing):
    settings = [*corpus, *LSTM, "recipe.optimizer.lr=0.05", "trainer.max_steps=30,1", "--output", tmp_path / "out"]
    done = command("study", *settings, "--no-tuning", "--budgets=1", "--across", "model.layers=1,2")
    rows = comparisons_in(tmp_path / "out")
    assert [(row["across"], row["verdict"], row["rate"]) for row in rows] == [
        (f"model.layers={layers}", "worse", 0.05) for layers in (1, 2)
    ]
    assert (
        "with model.layers=2" in done.out
        and (tmp_path / "out/savings.png").exists()
        and (tmp_path / "out/scaling.pdf").exists()
    )
    assert {read_config(path).model["layers"] for path in tmp_path.glob("out/model.layers=2/runs/*")} == {2}
    assert len((tmp_path / "out/across.csv").read_text().splitlines()) == 3 and (tmp_path / "out/atlas.png").exists()
    assert "a study across model.layers" in command("study", *settings).err


@pytest.mark.slow
def test_a_study_grows_and_trains_again_only_what_an_edit_touches(corpus, tmp_path):
    parts, norm = tmp_path / "my_parts.py", "class {}(torch.nn.LayerNorm):\n    def forward(self, x): return {} * x\n"
    settings = [
        *corpus,
        *SMALL,
        *TINY["transformer"],
        "trainer.max_steps=2",
        "--no-tuning",
        "--budgets=1",
        "--output=out",
    ]

    def trained(source, *names):
        """The runs that the command adds, by their config's name, and what it says."""
        parts.write_text(f"import torch\n{source}")
        before, changes = {*tmp_path.glob("out/runs/*")}, [f"--change=model.norm._target_=my_parts.{n}" for n in names]
        said = finish(study(*settings, *changes, cwd=tmp_path))
        assert [row["config"].rpartition(".")[2] for row in comparisons_in(tmp_path / "out")] == list(names)
        firsts = (run for run in {*tmp_path.glob("out/runs/*")} - before if run.name.endswith("seed=1"))
        return sorted(run.name.partition(",")[0].rpartition(".")[2] for run in firsts), said

    a, b = norm.format("A", 0.1), norm.format("B", 0.2)
    assert trained(a, "A")[0] == ["A", "base"]
    assert trained(f"# One more.\n{a}{b}", "B", "A")[0] == ["B"]
    added, said = trained(a + norm.format("B", 0.3), "B", "A")
    assert added == ["B-2"] and said.count("is trained again") == 1
    assert trained(a + b, "B")[0] == [] and len(Study.read(tmp_path / "out").record.set_aside) == 2


def test_a_config_keeps_its_runs_however_it_is_typed(corpus, tmp_path):
    listed = plan_study(Request.parse([*corpus, *LSTM, "model.cells=4,8"], None), {})
    job = open_study(listed, tmp_path).folder_of(Trial(1, 1.0, 0.02, 1))
    job.mkdir(parents=True)
    (job / records.LOG).touch()
    changed = plan_study(Request.parse([*corpus, *LSTM, "model.cells=8"], None, ["model.cells=6,4"]), {})
    grown = open_study(changed, tmp_path)
    assert list(grown.record.configs) == ["model.cells=8", "model.cells=6", "model.cells=4"]
    assert grown.trials() == [Trial(0, 1.0, 0.02, 1)]


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_workers_save_and_end_with_the_study(number, corpus, tmp_path):
    endless = ["trainer.max_steps=1000000", "trainer.val_check_interval=5", TWO_RATES, "--jobs", 2]
    process, deadline = study(*corpus, *LSTM, *endless, "--output", tmp_path), time.monotonic() + 200
    while len(list(tmp_path.glob(f"runs/*/{records.LAST}"))) < 2:
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.05)
    workers = [worker for child in psutil.Process(process.pid).children() for worker in child.children()]
    process.send_signal(number)
    finish(process, -number if number == signal.SIGKILL else 128 + number)
    assert len(workers) == 2
    wait_until_ended(workers)
    assert not list(tmp_path.glob(f"runs/*/{records.FAILURE}"))
    with sole_writer(tmp_path):  # the lock went with it
        pass


@pytest.mark.slow
def test_divergence_is_a_result_and_any_other_failure_is_an_error(corpus, tmp_path, command, no_drawing):
    wild = ["recipe/optimizer=sgd", "recipe.optimizer.lr=1e-6,1e38", "trainer.gradient_clip_val=null"]
    done = command("study", *corpus, *SMALL, *TINY["transformer"], *wild, "--budgets=1", "--output", tmp_path / "a")
    assert (
        done.status == 0 and "is worse than" in done.out and "diverged in" in (tmp_path / "a" / "report.md").read_text()
    )
    broken = [*corpus, *SMALL, "model=transformer", "model.heads=2,5", "--output", tmp_path / "b"]
    done = command("study", *broken)
    assert (
        done.status == 1 and "a job failed" in done.err and comparisons_in(tmp_path / "b")[0]["verdict"] == "unresolved"
    )


@pytest.mark.slow
def test_a_study_takes_the_users_configs_and_a_launcher(corpus, tmp_path):
    pytest.importorskip("submitit")
    page = (ROOT / "docs" / "extending.md").read_text()
    (tmp_path / "my_parts.py").write_text(page.split("```python\n")[1].split("```")[0])
    (tmp_path / "my conf/model/positional").mkdir(parents=True)
    (tmp_path / "my conf/model/positional/logbias.yaml").write_text(page.split("```yaml\n")[1].split("```")[0])
    arguments = [
        *corpus,
        *SMALL,
        *TINY["transformer"],
        "model/positional=logbias",
        TWO_RATES,
        "--config-dir",
        "my conf",
        "--budgets=1",
    ]
    process = study(*arguments, "hydra/launcher=slurm_local", "--jobs", 1, "--output", "out", cwd=tmp_path)
    assert any("Runs done: 1" in line for line in process.stdout)
    process.terminate()
    finish(process, 128 + signal.SIGTERM)
    assert list(tmp_path.glob("out/.submitit"))
    assert "is better than" in finish(study(*arguments, "--output", "out", cwd=tmp_path))


@pytest.mark.slow
@pytest.mark.parametrize(
    "overrides, cause",
    [
        ("model=lstm", "needs a list of values"),
        ("model.cells=4,8 seed=1,2", "chooses its own seeds"),
        ("model.cells=4,4", "nothing to compare"),
        ("threads=1,2", "nothing to compare"),
        ("callbacks.decode.beam=1,4", "nothing to compare"),
        ("tokenizer=bytes,words", "never spells an unknown word"),
        ("recipe.piece_length=8,12", "do not compare"),
        ("data.seed=1,2", "different data"),
        ("model.cells=4,0", "model.cells must be"),
        ("model.cells=range(1,100)", "the limit is 64"),
        ("model.cells=interval(1,100)", "not a list of values"),
        ("model.cells=4,8 hydra.sweep.dir=x", "Use --output"),
        ("model.cells=4,8 --across model.cells=6,12", "cannot be among its overrides"),
        ("model.cells=4,8 --across seed=1,2", "chooses its own seeds"),
        ("model.cells=4,8 --across model.layers", "takes KEY=A,B"),
        ("model.cells=4,8 --across model.layers=1,1", "a value twice"),
        ("model.cells=4,8 --change model.layers=2", "takes one value"),
        ("model.cels=4,8", "model.cels"),
        ("model.cells=4,,8", "model.cells=4,,8"),
    ],
)
def test_a_study_that_cannot_be_run_is_refused_before_it_writes(overrides, cause, corpus, tmp_path, command):
    done = command("study", *corpus, *LSTM, *overrides.split(), "--output", tmp_path / "out")
    assert done.status == 1 and cause in done.err and not (tmp_path / "out").exists()


@pytest.mark.slow
def test_rates_are_not_tuned_where_they_are_what_differs(corpus):
    def plan(listed):
        return plan_study(Request.parse([*corpus, *LSTM, listed], None), {})

    assert not plan("recipe.optimizer={lr:0.01},{lr:0.02}").tuned
    both = plan("recipe.optimizer={lr:0.01,weight_decay:0},{lr:0.02,weight_decay:1}")
    assert both.tuned and labels_of(list(both.configs.values()), True)[1] == "recipe.optimizer.weight_decay=1"


@pytest.mark.slow
def test_a_folder_is_free_again_if_every_job_failed_at_its_start(corpus, tmp_path):
    first, second = (plan_study(Request.parse([*corpus, *LSTM, f"model.cells={n},{n + 1}"], None), {}) for n in (6, 8))
    job = open_study(first, tmp_path).folder_of(Trial(0, 1.0, 0.02, 1))
    job.mkdir(parents=True)
    (job / records.LOG).touch()
    with pytest.raises(cipherseq.CipherseqError, match="shares no config"):
        open_study(second, tmp_path)
    (job / records.FAILURE).write_text("There is no GPU.")
    assert open_study(second, tmp_path).record.configs == second.configs


@pytest.mark.slow
def test_a_study_whose_runs_are_not_validated_is_not_tuned_for_ever(corpus, tmp_path, command):
    done = command(
        "study", *corpus, *LSTM, "model.cells=4,8", "+trainer.limit_val_batches=0", "--output", tmp_path / "out"
    )
    assert done.status == 1 and "not validated" in done.err


def test_one_folder_takes_one_study_at_a_time(corpus, tmp_path, command):
    with sole_writer(tmp_path):
        assert "Another process is running" in command("study", *corpus, *LSTM, TWO_RATES, "--output", tmp_path).err
