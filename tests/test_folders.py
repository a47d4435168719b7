"""Run folders under two writers, kills, edits and damage."""

import errno
import os
import shutil
import signal
from pathlib import Path

import pytest
from helpers import LAST_OF_FORMAT_1, QUIET, ROOT, TINY
from lightning import Callback

from cipherseq.errors import CipherseqError, Interrupted
from cipherseq.report.comparisons import findings_in
from cipherseq.runs import records
from cipherseq.storage import sole_writer
from cipherseq.train import run
from cipherseq.training.checkpoints import Checkpoints

SHORT = [*QUIET, *TINY["lstm"], "recipe.batch_size=4", "data.test_size=2"]


class Impatient(Callback):
    def on_train_batch_start(self, *_):
        signal.raise_signal(signal.SIGINT)
        signal.raise_signal(signal.SIGINT)


class InterruptedTest(Callback):
    def on_test_start(self, *_):
        signal.raise_signal(signal.SIGINT)


def stored(name, tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)  # the stored data paths are relative to it
    return shutil.copytree(LAST_OF_FORMAT_1 / name, tmp_path / "run")


def test_a_second_writer_is_refused_and_a_refused_run_leaves_no_folder(corpus, tmp_path, command, monkeypatch):
    folder = stored("halfway", tmp_path, monkeypatch)
    with sole_writer(folder), sole_writer(tmp_path / "new"):
        assert "Another process is running" in command("train", f"resume={folder}").err
        with pytest.raises(CipherseqError, match="Another process is running"):
            run([*corpus, *SHORT], tmp_path / "new")
    with pytest.raises(CipherseqError, match="Cannot read"):
        run(["data=files", "data.pairs=nowhere"], tmp_path / "new")
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize("failing", ["mkdir", "write_bytes"])
def test_a_sweep_on_a_full_disk_gets_a_message(failing, corpus, tmp_path, command, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    (tmp_path / "sweep").mkdir()
    monkeypatch.setattr(*((Path, "mkdir") if failing == "mkdir" else ("omegaconf.OmegaConf.save",)), full)
    result = command("train", "-m", *corpus, *SHORT, f"hydra.sweep.dir={tmp_path}/sweep")
    assert result.status != 0 and "No space left" in f"{result.status}{result.err}" and "Traceback" not in result.err


@pytest.mark.parametrize("override", ["model=null", "model=abacus", "seed=[", "nothing=1"])
def test_hydras_errors_are_one_message(override, command):
    result = command("train", override)
    assert result.status == 1 and result.err.startswith("Error: ") and "Traceback" not in result.err


def test_ctrl_c_is_never_a_silent_exit(corpus, tmp_path):
    handler, common = signal.getsignal(signal.SIGINT), [*corpus, *SHORT, "trainer.max_steps=2"]
    with pytest.raises(Interrupted, match="second SIGINT"):
        run([*common, "+callbacks.own._target_=test_folders.Impatient"], tmp_path / "twice")
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        run([*common, "+callbacks.own._target_=test_folders.InterruptedTest"], tmp_path / "late")
    assert signal.signal(signal.SIGINT, handler) == signal.default_int_handler


@pytest.mark.parametrize(
    "spoil, message",
    [
        (lambda run: edit(run / records.CONFIG, "max_steps: 40", "max_steps: 50"), "trained with trainer.max_steps=40"),
        (lambda run: edit(run / records.CONFIG, "width: 8", "width: 16"), "trained with model.width=8"),
        (lambda run: edit(run / records.CONFIG, "pairs: null", "pairs: 5"), "data.pairs must be text"),
        (lambda run: (run / records.BEST).write_bytes(b"PK"), "best.ckpt is truncated"),
        (lambda run: (run / records.BEST).unlink(), "best.ckpt is missing"),
    ],
)
def test_resuming_refuses_an_edited_or_damaged_folder(spoil, message, tmp_path, command, monkeypatch):
    spoil(folder := stored("halfway", tmp_path, monkeypatch))
    result = command("train", f"resume={folder}")
    assert result.status == 1 and message in result.err


def test_without_its_last_checkpoint_a_run_goes_on_from_its_best(tmp_path, command, monkeypatch):
    (folder := stored("halfway", tmp_path, monkeypatch)).joinpath(records.LAST).unlink()
    begun = []
    monkeypatch.setattr(Checkpoints, "on_train_start", lambda _, trainer, __: begun.append(trainer.global_step))
    assert command("train", f"resume={folder}").status == 0 and begun == [15]


def test_a_report_leaves_out_a_run_whose_config_was_edited(tmp_path, monkeypatch):
    edit(stored("blt", tmp_path, monkeypatch) / records.CONFIG, "width: 8", "width: 16")
    with pytest.raises(CipherseqError, match="left out: it was trained with model.width=8"):
        findings_in([tmp_path])


def edit(path, old, new):
    path.write_text(path.read_text().replace(old, new, 1))
