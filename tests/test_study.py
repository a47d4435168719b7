"""Real studies, at a tiny size: pairing, the command, kills, launchers and exports."""

import json
import signal
import time

import psutil
import pytest
import torch
from helpers import QUIET, ROOT, TINY, bits_of, finish, start, wait_until_ended
from torch import nn

import cipherseq
from cipherseq.config.compose import config_from
from cipherseq.config.labels import labels_of
from cipherseq.runs import records
from cipherseq.runs.folder import read_metrics
from cipherseq.storage import sole_writer
from cipherseq.study import planner
from cipherseq.study.configs import Request, plan_study
from cipherseq.study.folder import open_study
from cipherseq.study.planner import Trial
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


def test_a_study_tunes_decides_reports_and_exports(corpus, tmp_path, command, monkeypatch):
    monkeypatch.setattr(planner, "MOST_RATES", 3)
    folder = tmp_path / "a study"
    arguments = [*corpus, *LSTM, "recipe.optimizer.lr=0.05", "trainer.max_steps=30,1", "--output", folder]
    assert "The minutes are spent" in command("study", *arguments, "--minutes", 0).out
    assert [(row["verdict"], row["ratio"]) for row in comparisons_in(folder)] == [("unresolved", None)]
    assert "trainer.max_steps=1 is worse than trainer.max_steps=30" in command("study", *arguments).out
    (row,) = comparisons_in(folder)
    assert (row["metric"], row["base"]) == ("bits_per_char", "trainer.max_steps=30") and 1 < row["low"] < row["high"]

    def test_loss(steps, rate, seed):
        return read_metrics(folder / f"runs/trainer.max_steps={steps},rate={rate},seed={seed}").test["bits_per_char"]

    ratios = [
        test_loss(1, row["rate"], seed) / test_loss(30, row["base_rate"], seed) for seed in range(2, 2 + row["seeds"])
    ]
    assert min(ratios) < row["ratio"] < max(ratios)
    trials = [read_metrics(path) for path in folder.glob("runs/*seed=1") if records.is_finished(path)]
    assert len(trials) >= 6 and not any(metrics.test for metrics in trials)
    page = (folder / "report.html").read_text()
    assert "Kq7" in page and (folder / "rates.pdf").exists()

    written = {path: path.stat().st_mtime_ns for path in folder.glob("runs/*/*")}
    assert command("study", *arguments).status == 0 and comparisons_in(folder) == [row]
    assert written == {path: path.stat().st_mtime_ns for path in folder.glob("runs/*/*")}
    assert "has model.cells=48" in command("study", *arguments, "model.cells=8").err
    assert command("export", folder, "--output", tmp_path / "export").status == 0
    exported = tmp_path / "export" / "trainer.max_steps=1"
    assert (
        "is worse than" in (exported / "README.md").read_text()
        and b"Kq7".hex() not in (exported / "metrics.json").read_text()
    )
    assert len(cipherseq.load(exported).predict([bits_of("a")])) == 1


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


def test_divergence_is_a_result_and_any_other_failure_is_an_error(corpus, tmp_path, command):
    wild = ["recipe/optimizer=sgd", "recipe.optimizer.lr=1e-6,1e38", "trainer.gradient_clip_val=null"]
    done = command("study", *corpus, *SMALL, *TINY["transformer"], *wild, "--output", tmp_path / "a")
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
    ]
    process = study(*arguments, "hydra/launcher=slurm_local", "--jobs", 1, "--output", "out", cwd=tmp_path)
    assert any("seed 2:" in line for line in process.stdout)
    process.terminate()
    finish(process, 128 + signal.SIGTERM)
    assert list(tmp_path.glob("out/.submitit"))
    assert "is better than" in finish(study(*arguments, "--output", "out", cwd=tmp_path))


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
        ("model.cels=4,8", "model.cels"),
        ("model.cells=4,,8", "model.cells=4,,8"),
    ],
)
def test_a_study_that_cannot_be_run_is_refused_before_it_writes(overrides, cause, corpus, tmp_path, command):
    done = command("study", *corpus, *LSTM, *overrides.split(), "--output", tmp_path / "out")
    assert done.status == 1 and cause in done.err and not (tmp_path / "out").exists()


def test_rates_are_not_tuned_where_they_are_what_differs(corpus):
    def plan(listed):
        return plan_study(Request.parse([*corpus, *LSTM, listed], None))

    assert not plan("recipe.optimizer={lr:0.01},{lr:0.02}").tuned
    both = plan("recipe.optimizer={lr:0.01,weight_decay:0},{lr:0.02,weight_decay:1}")
    assert both.tuned and labels_of(list(both.configs.values()), True)[1] == "recipe.optimizer.weight_decay=1"


def test_a_folder_is_free_again_if_every_job_failed_at_its_start(corpus, tmp_path):
    first, second = (plan_study(Request.parse([*corpus, *LSTM, f"model.cells=4,{n}"], None)) for n in (6, 8))
    job = open_study(first, tmp_path, None).folder_of(Trial(0, 0.02, 1))
    job.mkdir(parents=True)
    with pytest.raises(cipherseq.CipherseqError, match="holds a study of"):
        open_study(second, tmp_path, None)
    (job / records.FAILURE).write_text("There is no GPU.")
    assert open_study(second, tmp_path, None).record == second


def test_one_folder_takes_one_study_at_a_time(corpus, tmp_path, command):
    with sole_writer(tmp_path):
        assert "Another process is running" in command("study", *corpus, *LSTM, TWO_RATES, "--output", tmp_path).err
