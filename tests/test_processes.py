"""What needs real processes: signals, sweeps, launchers, ranks, plug-ins and the wheel."""

import json
import re
import shutil
import signal
import subprocess
import sys
import zipfile

import pytest
from helpers import QUIET, ROOT, TINY, bits_of, finish, made_up_lines, start, wait_for, weights, write_corpus
from torch.testing import assert_close

import cipherseq
from cipherseq.runs import records
from cipherseq.train import run
from cipherseq.training.ranks import free_port

pytestmark = pytest.mark.slow
SMALL = [*QUIET, "recipe=study", "tokenizer=bytes", "recipe.piece_length=12", "recipe.batch_size=4", "data.test_size=5"]
DDP = ["trainer=ddp", "trainer.accelerator=cpu"]
LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
NAME_THREADS_AT_EXIT = """import atexit, pathlib, sys
threads = pathlib.Path("/proc").glob("self/task/*/comm")
atexit.register(lambda: print("Threads at exit:", *(name.read_text() for name in threads), file=sys.stderr))
"""


def train(*overrides, **options):
    return start("cipherseq.train", *overrides, **options)


def test_sigterm_saves_and_a_kill_leaves_a_checkpoint_that_opens(corpus, tmp_path):
    folder = tmp_path / "a run"
    endless = ["trainer.max_steps=1000000", "callbacks.checkpoint.every_seconds=0"]
    process = train(*corpus, *SMALL, *TINY["lstm"], *endless, f"hydra.run.dir={folder}")
    wait_for(folder / "curves.csv", process)
    process.terminate()
    assert f"python -m cipherseq.train 'resume={folder}'" in finish(process, 128 + signal.SIGTERM)
    (folder / "curves.csv").unlink()
    process = train(f"resume={folder}", cwd=tmp_path)
    wait_for(folder / "curves.csv", process)
    process.kill()
    finish(process, -signal.SIGKILL)
    assert len(cipherseq.load(folder / records.LAST).predict([bits_of("a")])) == 1


def test_a_sweep_lists_every_failure_skips_finished_jobs_and_keeps_jobs_apart(corpus, tmp_path):
    sweep = [*corpus, *SMALL, *TINY["transformer"], "trainer.max_steps=2", "logger=wandb", "logger.mode=offline"]
    sweep += ["-m", "model.feedforward=60000,0,-1,8", f"hydra.sweep.dir={tmp_path}/sweep"]
    sweep.sort(key=lambda argument: argument != "-m")
    sweep.remove("model.feedforward=32")
    output = finish(train(*sweep), 1)
    assert "2 of the sweep's jobs failed" in output and "not 0" in output and "not -1" in output
    found = {path: json.loads(path.read_text()) for path in tmp_path.glob("sweep/*/metrics.json")}
    small, large = sorted(found.values(), key=lambda metrics: metrics["parameters"])
    assert small["cost"]["peak_memory_mb"] < large["cost"]["peak_memory_mb"] - 100  # though it ran second
    assert len({path.name for path in tmp_path.glob("sweep/*/wandb/offline-run-*/*.wandb")}) == 2
    assert finish(train(*sweep, "hydra/launcher=joblib"), 1).count("finished earlier, skipped") == 2
    assert {path: json.loads(path.read_text()) for path in found} == found
    write_corpus(tmp_path, made_up_lines(200, seed=1))
    assert finish(train(*sweep), 1).count("a run on other data") == 2


def test_a_sweep_runs_through_submitit(corpus, tmp_path):
    pytest.importorskip("submitit")
    overrides = [*corpus, *SMALL, *TINY["lstm"], "trainer.max_steps=2", f"hydra.sweep.dir={tmp_path}/sweep"]
    finish(train("-m", *overrides, "hydra/launcher=slurm_local"))
    (metrics,) = tmp_path.glob("sweep/*/metrics.json")
    assert records.is_finished(metrics.parent)
    assert "trainer.max_steps=2" in records.read_record(tmp_path / "sweep" / records.SWEEPS)["sweeps"][0]
    assert "SlurmLauncher" in finish(train("hydra/launcher=slurm", "--cfg", "hydra"))


@pytest.mark.parametrize(
    "model_name, nodes", [("transformer", 1), ("blt", 2), ("lstm", 1), ("hybrid", 1), ("delta", 1)]
)
def test_two_ranks_equal_one_process_with_both_batches(model_name, nodes, corpus, tmp_path):
    common = [*corpus, *SMALL, *TINY[model_name], "trainer.max_steps=3", "trainer.val_check_interval=2"]
    common += ["recipe/optimizer=sgd", "recipe.optimizer.lr=0.5", "recipe.schedule.warmup_steps=0"]
    layout = [*DDP, f"trainer.num_nodes={nodes}", f"trainer.devices={2 // nodes}"]
    meeting = LOOPBACK | {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
    meeting |= {"SLURM_NTASKS": "1", "SLURM_PROCID": "0"} if model_name == "lstm" else {}  # as in a batch script
    tasks = [{"NODE_RANK": str(node)} for node in range(nodes)]
    if model_name == "transformer":  # as from `srun -n 2` in an interactive allocation
        step = {"SLURM_JOB_NAME": "bash", "SLURM_NTASKS": "2", "SLURM_STEP_NUM_TASKS": "2", "SLURM_NODEID": "0"}
        tasks = [step | {"SLURM_PROCID": task, "SLURM_LOCALID": task} for task in "01"]
    (tmp_path / "sitecustomize.py").write_text(NAME_THREADS_AT_EXIT)
    meeting["PYTHONPATH"] = f"{ROOT}:{tmp_path}"
    started = [train(*common, *layout, env=meeting | task, cwd=tmp_path) for task in tasks]
    for output in map(finish, started):
        # A thread of Gloo's that outlives Python can abort a finished run.
        assert "Threads at exit" in output and "gloo_runloop" not in output and "deprecated" not in output
    (shared,) = (tmp_path / "runs").iterdir()
    alone = run([*common, "trainer.accumulate_grad_batches=2"], tmp_path / "alone")
    assert_close(weights(shared / records.LAST), weights(alone / records.LAST), atol=1e-5, rtol=1e-4)
    rows = records.read_predictions(shared / "predictions.jsonl")
    assert len(rows) == 5 and rows == records.read_predictions(alone / "predictions.jsonl")


def test_the_documented_component_trains_from_outside_the_package(corpus, tmp_path, command, monkeypatch):
    page = (ROOT / "docs" / "extending.md").read_text()
    (tmp_path / "my_parts.py").write_text(page.split("```python\n")[1].split("```")[0])
    (tmp_path / "my_conf/model/positional").mkdir(parents=True)
    (tmp_path / "my_conf/model/positional/logbias.yaml").write_text(page.split("```yaml\n")[1].split("```")[0])
    overrides = [*corpus, *SMALL, "experiment=c1", "trainer.max_steps=2", "model/positional=logbias"]
    finish(train("--config-dir", "my_conf", "-m", *overrides, cwd=tmp_path))
    (folder,) = (path.parent for path in tmp_path.glob("runs/sweep/*/metrics.json"))
    assert "my_parts.LogBias" in command("predict", folder).err
    monkeypatch.syspath_prepend(tmp_path)
    assert command("predict", folder, "--trust-code", stdin=bits_of("a").encode()).out.count("\n") == 1
    (tmp_path / "my_parts.py").write_text((tmp_path / "my_parts.py").read_text().replace("log1p", "sqrt"))
    assert "other code in my_parts" in finish(train("--config-dir", "my_conf", "-m", *overrides, cwd=tmp_path), 1)


def test_the_wheel_holds_every_file_and_trains_from_any_folder(corpus, tmp_path):
    for name in ("cipherseq", "conf"):
        shutil.copytree(ROOT / name, tmp_path / "source" / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, tmp_path / "source")
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, tmp_path / "source"]
    subprocess.run(build, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wanted = {path.relative_to(ROOT).as_posix() for path in ROOT.glob("cipherseq/**/*.py")}
        wanted |= {f"cipherseq/{path.relative_to(ROOT).as_posix()}" for path in ROOT.glob("conf/**/*.yaml")}
        assert wanted <= set(wheel.namelist())
        wheel.extractall(tmp_path / "site")
    installed = {"cwd": tmp_path, "env": {"PYTHONPATH": str(tmp_path / "site")}}
    assert str(tmp_path / "site" / "cipherseq" / "conf") in finish(train("--info", "searchpath", **installed))
    output = finish(train(*corpus, *TINY["blt"], "trainer.max_steps=2", "data.test_size=2", **installed))
    assert "Lines exact" in output and not re.search(r"\wWarning", output)  # none of Python's, only our own


def test_under_srun_sigusr1_saves_and_the_requeued_command_goes_on(corpus, tmp_path):
    folder, step = tmp_path / "run", {"SLURM_NTASKS": "2", "SLURM_STEP_NUM_TASKS": "2", "SLURM_NODEID": "0"}
    settings = [*corpus, *SMALL, *TINY["lstm"], *DDP, "trainer.max_steps=6", "trainer.val_check_interval=2"]
    settings += ["+callbacks.mishap={_target_:helpers.Mishap,batch:2,kind:SIGUSR1}", f"hydra.run.dir={folder}"]

    def srun(status, **more):
        shared = LOOPBACK | step | {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())} | more
        shared |= {"PYTHONPATH": f"{ROOT}:{ROOT / 'tests'}", "SLURM_JOB_ID": "7"}
        tasks = [train(*settings, env=shared | {"SLURM_PROCID": task, "SLURM_LOCALID": task}) for task in "01"]
        return [finish(task, status) for task in tasks][0]

    assert "Stopped by SIGUSR1 and saved at step 3" in srun(128 + signal.SIGUSR1)
    assert not list(folder.glob("hpc_ckpt*"))
    (folder / "hpc_ckpt_1.ckpt").write_text("of an earlier release, and never to be read")
    srun(0, SLURM_RESTART_COUNT="1", MISHAP_OVER="1")
    assert json.loads((folder / "metrics.json").read_text())["validation"]["step"] == 6
