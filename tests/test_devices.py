"""GPUs, Windows' streams and notebooks, each by imitation."""

import io
import json
import os
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from helpers import LAST_OF_FORMAT_2, QUIET, ROOT, TINY, finish, random_ids, start, tiny_model, write_lines

from cipherseq.cli.exits import clean_exit
from cipherseq.data import reader
from cipherseq.markers import SPECIALS
from cipherseq.report.runs import find_runs
from cipherseq.runs import records
from cipherseq.runs.folder import read_config, read_metrics
from cipherseq.runs.loading import load_checkpoint
from cipherseq.search.sampling import sample
from cipherseq.terminal import terminal
from cipherseq.train import run
from cipherseq.training.datamodule import Batch
from cipherseq.training.machine import training_settings

SHORT = [*QUIET, *TINY["lstm"], "recipe=study", "tokenizer=bytes", "recipe.batch_size=4", "data.test_size=2"]
CONSOLE = """
import io, os, sys

class Console(io.RawIOBase):
    def __init__(self, descriptor):
        self.descriptor, self.began_as = descriptor, os.fstat(descriptor)

    def writable(self):
        return True

    def write(self, data):
        if not os.path.samestat(os.fstat(self.descriptor), self.began_as):
            raise OSError(9, "The handle is invalid")
        return os.write(self.descriptor, data)

sys.stdout, sys.stderr = (io.TextIOWrapper(Console(n), "utf-8", write_through=True) for n in (1, 2))
"""


@pytest.mark.slow
def test_a_job_writes_its_log_although_a_console_cannot_be_redirected(corpus, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(CONSOLE)
    settings = [*corpus, *SHORT, "trainer.max_steps=2", f"hydra.sweep.dir={tmp_path / 'ж'}"]
    path = os.pathsep.join([str(tmp_path), str(Path(__file__).parents[1])])
    finish(start("cipherseq.train", "-m", *settings, env={"PYTHONPATH": path}))
    (log,) = tmp_path.rglob(records.LOG)
    assert f"2 steps, in {tmp_path / 'ж'}" in log.read_text(encoding="utf-8") and records.is_finished(log.parent)


def test_on_windows_a_pipe_pauses_although_it_claims_to_be_seekable(tmp_path, monkeypatch):
    class Pipe(io.BufferedReader):
        def seekable(self):
            return True

    reading, writing = os.pipe()
    os.write(writing, b"first line\n")
    os.close(writing)
    with Pipe(io.FileIO(reading)) as pipe:
        monkeypatch.setattr(reader, "sys", SimpleNamespace(platform="win32", stdin=SimpleNamespace(buffer=pipe)))
        assert list(reader.read_blocks(None))[:2] == [["first line"], []]
    assert list(reader.read_blocks(write_lines(tmp_path / "file", ["first line"]))) == [["first line"]]


@pytest.mark.parametrize("device, waits", [("cuda", False), ("mps", True), ("cpu", True)])
def test_only_a_copy_to_cuda_is_not_waited_for(device, waits):
    ids = SimpleNamespace(to=lambda device, non_blocking=False: not non_blocking)
    batch = Batch(ids, ids, ids, 1, 1, 1.0).to(torch.device(device))
    assert batch.source == batch.target == batch.expected == waits


def test_sampling_makes_no_float64_on_the_device():
    class OnApplesGpu(torch.Tensor):
        def double(self):
            raise TypeError("Cannot convert a MPS Tensor to float64")

        def cpu(self):
            return self.as_subclass(torch.Tensor)

    logits = torch.tensor([[0.0] * SPECIALS + [1.0, 2.0]]).as_subclass(OnApplesGpu)
    model = SimpleNamespace(start=lambda source: None, step=lambda tokens, state: (logits, state))
    pieces = [b""] * SPECIALS + [b"a", b"b"]
    assert next(sample(model, torch.tensor([[1]]), [1], b"", pieces, lambda scores: int(scores.argmax()))) == b"b"


@pytest.mark.parametrize("gpu", ["none", "cuda", "mps", "driver"])
def test_a_run_on_the_cpu_advises_only_the_gpu_that_is_there(gpu, corpus, tmp_path, monkeypatch, capsys):
    def is_available():  # Lightning and torch would go on to ask the card itself
        return gpu == "cuda" and sys._getframe(1).f_globals["__name__"].startswith("cipherseq")

    monkeypatch.setattr(torch.cuda, "is_available", is_available)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: gpu == "mps")
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: gpu == "cuda")
    monkeypatch.setattr(shutil, "which", lambda name: name if (name, gpu) == ("nvidia-smi", "driver") else None)
    run([*corpus, *SHORT, "trainer.max_steps=2", "trainer.max_epochs=1000000000"], tmp_path / "run")
    before, _, after = capsys.readouterr().out.partition("hours on this machine")
    assert after and ("trainer=gpu" in after) == (gpu == "cuda")
    advice = {"cuda": "To use it, add trainer=gpu", "mps": "trainer.accelerator=mps", "driver": "--torch cuda"}
    assert [name for name, text in advice.items() if text in before] == ([] if gpu == "none" else [gpu])


@pytest.mark.parametrize(
    "raised, said",
    [
        ("CUDA error: no kernel image is available for execution on the device\nCUDA kernel errors might", "cu126"),
        ("cuDNN version 91900 is not compatible with devices with SM < 7.5. Please install", "cu126"),
        ("DefaultCPUAllocator: not enough memory: you tried to allocate 8589934592 bytes.", "out of memory"),
    ],
)
def test_what_the_machine_cannot_do_takes_one_line(raised, said, capsys):
    with pytest.raises(SystemExit, match="1"), clean_exit():
        raise RuntimeError(raised)
    (line,) = capsys.readouterr().err.splitlines()
    assert said in line


def test_a_run_turns_tf32_off_and_then_back_on():
    with training_settings(None):
        assert not torch.backends.cudnn.allow_tf32
    assert torch.backends.cudnn.allow_tf32


def test_outside_a_run_the_recurrent_kernel_has_no_tf32_either():
    model, allowed = tiny_model("lstm"), set()
    for layer in model.encoder.layers:
        layer.register_forward_hook(lambda *_: allowed.add(torch.backends.cudnn.allow_tf32))
    model.start(random_ids([5]))
    assert allowed == {False} and torch.backends.cudnn.allow_tf32


@pytest.mark.parametrize("in_a_notebook", [True, False])
def test_without_a_terminal_progress_comes_in_plain_lines(in_a_notebook, corpus, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(terminal(), "is_jupyter", in_a_notebook)
    shown = []
    monkeypatch.setattr("rich.jupyter.display", lambda segments, text: shown.append(text))
    monkeypatch.setitem(sys.modules, "ipywidgets", None)
    run([*corpus, *SHORT, "trainer.max_steps=20", "trainer.enable_progress_bar=true"], tmp_path / "run")
    printed = "".join(shown) if in_a_notebook else capsys.readouterr().out
    assert all(f": step {step} of 20\n" in printed for step in range(2, 21, 2))


@pytest.mark.slow
def test_a_run_begun_on_a_gpu_goes_on_without_one_and_records_that(tmp_path, command, monkeypatch):
    monkeypatch.chdir(ROOT)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    release = LAST_OF_FORMAT_2
    folder, gpu = shutil.copytree(release / "halfway", tmp_path / "run"), {"accelerator": "cuda", "compile": True}
    config = records.read_record(folder / records.CONFIG)
    config["trainer"] |= gpu | {"precision": "bf16-mixed"}
    records.write_record(folder / records.CONFIG, config)
    for path in records.checkpoints_in(folder):
        checkpoint = load_checkpoint(path)
        checkpoint["cipherseq"]["config"]["trainer"] = config["trainer"]
        torch.save(checkpoint, path)
    assert "trainer=cpu" in command("train", f"resume={folder}").err
    assert "number of devices" in command("train", f"resume={folder}", "trainer=ddp").err
    assert command("train", f"resume={folder}", "trainer=cpu", "trainer.compile=false").status == 0
    unbroken = json.loads((release / "expected.json").read_text())["halfway"]["unbroken_test_loss"]
    assert read_metrics(folder).test["loss"] == pytest.approx(unbroken, abs=2e-3)
    assert read_config(folder).earlier_machines == [
        "trainer.accelerator=cuda trainer.precision=bf16-mixed trainer.compile=true up to step 20"
    ]
    assert len(find_runs([folder]).runs) == 1
