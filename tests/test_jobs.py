"""The one runner: its workers end with their parent, and a kill loses nothing."""

import os
import signal
import threading
import time

import psutil
import pytest
from helpers import QUIET, TINY, finish, mishap, start, wait_for, wait_until_ended, write_lines

from cipherseq.config.compose import config_from
from cipherseq.data.store import read_json
from cipherseq.errors import CipherseqError
from cipherseq.jobs.pool import on_all_cores
from cipherseq.jobs.runner import Job, Launcher, Runner
from cipherseq.runs import records
from cipherseq.runs.folder import read_metrics
from cipherseq.storage import sole_writer

SHORT = [*QUIET, *TINY["lstm"], "recipe.batch_size=4", "data.test_size=2", "data.validation_size=2"]
HERE = Launcher({"_target_": "BasicLauncher"})


def failures_of(*jobs, meanwhile=lambda runner: None):
    failures = {}
    with Runner(HERE, 2) as runner:
        runner.queued += jobs
        while runner.jobs:
            failures |= runner.poll()
            meanwhile(runner)
    return [failures[job] for job in jobs]


def test_workers_keep_the_order_and_hand_on_an_error(tmp_path):
    assert list(on_all_cores(abs, range(0, -40, -1))) == list(range(40))
    with pytest.raises(CipherseqError, match="missing or damaged"):
        list(on_all_cores(read_json, [tmp_path / "none"]))
    with pytest.raises(CipherseqError, match="was killed"):
        list(on_all_cores(os._exit, [1]))


def test_the_workers_that_store_a_corpus_end_with_a_killed_parent(tmp_path):
    script = ["import time", "from cipherseq.data.store import on_all_cores"]
    script += ["for _ in on_all_cores(time.sleep, [0, 0, *[600] * 9]):", "    print('begun', flush=True)"]
    write_lines(tmp_path / "storing.py", script)
    process = start("storing", cwd=tmp_path)
    process.stdout.readline()
    family = psutil.Process(process.pid).children(recursive=True)
    process.kill()
    wait_until_ended(family)
    process.communicate(timeout=20)  # a pipe to `tail` would hang as long as any of them lives


@pytest.mark.slow
def test_a_killed_job_goes_on_once_and_a_fault_in_the_users_code_is_named(corpus, tmp_path):
    common = [*corpus, *SHORT, "trainer.max_steps=4", "callbacks.checkpoint.every_seconds=0"]
    mishaps = {"once": mishap(2, "SIGKILL"), "always": mishap(0, "SIGKILL"), "faulty": mishap(0, "SIGNONE")}
    jobs = [Job(config_from([*common, *more]), tmp_path / name) for name, more in mishaps.items()]

    def spare_the_first(runner):
        if jobs[0].killed_before:
            jobs[0].environment = {"MISHAP_OVER": "1"}

    once, always, faulty = failures_of(*jobs, meanwhile=spare_the_first)
    assert (once, read_metrics(tmp_path / "once").steps) == ("", 4)
    assert "killed twice" in always == records.failure_of(tmp_path / "always")
    assert "SIGNONE" in faulty and "Traceback" in (tmp_path / "faulty" / records.LOG).read_text()


@pytest.mark.slow
def test_a_job_waits_for_another_process_that_is_running_it(corpus, tmp_path, capsys):
    job, held, order = (
        Job(config_from([*corpus, *SHORT, "trainer.max_steps=1"]), tmp_path / "job"),
        threading.Event(),
        [],
    )

    def hold():
        with sole_writer(job.folder):
            held.set()
            time.sleep(0.5)
            order.append((job.folder / records.LOG).exists())

    job.folder.mkdir()
    threading.Thread(target=hold).start()
    held.wait()
    assert failures_of(job) == [""] and order == [False] and capsys.readouterr().out.count("waiting for another") == 1


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGKILL, pytest.param(signal.SIGINT, marks=pytest.mark.slow)])
def test_the_workers_of_a_stopped_sweep_save_and_end(number, corpus, tmp_path):
    sweep = ["-m", *corpus, *SHORT, "trainer.max_steps=1000000", "seed=1,2,3,4", f"hydra.sweep.dir={tmp_path}/sweep"]
    sweep += ["hydra.sweep.subdir=${seed}", "hydra/launcher=joblib", "hydra.launcher.n_jobs=2"]
    process = start("cipherseq.train", *sweep, "trainer.val_check_interval=5", start_new_session=True)
    for seed in "12":
        wait_for(tmp_path / "sweep" / seed / records.LAST, process)
    family = psutil.Process(process.pid).children(recursive=True)
    (os.killpg if number == signal.SIGINT else os.kill)(process.pid, number)  # a terminal sends Ctrl-C to all
    finish(process, 128 + number if number == signal.SIGINT else -number)
    wait_until_ended(family)
    assert not (tmp_path / "sweep/3" / records.LOG).exists() and not list(tmp_path.rglob(records.FAILURE))
    assert "and saved at step" in (tmp_path / "sweep/1" / records.LOG).read_text()
    with sole_writer(tmp_path / "sweep/1"):
        pass


@pytest.mark.slow
def test_ctrl_c_while_a_job_starts_is_no_failure(corpus, tmp_path):
    process = start(
        "cipherseq.train", "-m", *corpus, *SHORT, f"hydra.sweep.dir={tmp_path}/sweep", start_new_session=True
    )
    process.stdout.readline()
    time.sleep(1.5)
    os.killpg(process.pid, signal.SIGINT)
    assert "Nothing is lost" in finish(process, 128 + signal.SIGINT) and not list(tmp_path.rglob(records.FAILURE))


@pytest.mark.slow
def test_slurm_gets_one_array_with_the_launchers_settings(corpus, tmp_path):
    (tools := tmp_path / "bin").mkdir()
    write_lines(tools / "srun", ["#!/bin/sh"]).chmod(0o755)
    write_lines(tools / "sbatch", ["#!/bin/sh", f'cp "$1" {tmp_path}/submitted', "echo no room >&2", "exit 1"]).chmod(
        0o755
    )
    sweep = ["-m", *corpus, *SHORT, "seed=1,2,3", "hydra/launcher=slurm", "hydra.launcher.partition=mine"]
    process = start("cipherseq.train", *sweep, env={"PATH": f"{tools}:{os.environ['PATH']}"}, cwd=tmp_path)
    assert "cannot be submitted: no room" in finish(process, 1)
    script = (tmp_path / "submitted").read_text()
    assert all(f"#SBATCH --{line}" in script for line in ("array=0-2", "partition=mine", "time=240", "mem=16GB"))
