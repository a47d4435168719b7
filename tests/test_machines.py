"""Other people's machines: clusters, trackers, older cards, Windows, and streams that fail."""

import gzip
import io
import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from helpers import QUIET, STORED, TINY, bits_of, finish, made_up_lines, start, weights, write_lines

from cipherseq import CipherseqError
from cipherseq.cli.streams import check_output, chunks
from cipherseq.config.compose import config_from
from cipherseq.data import brown
from cipherseq.data.reader import read_blocks
from cipherseq.runs import records
from cipherseq.runs.folder import read_metrics
from cipherseq.train import run
from cipherseq.training import loggers
from cipherseq.training.machine import training_settings
from cipherseq.training.module import Seq2SeqModule
from cipherseq.training.ranks import is_first_rank, ranks_are_launched, settle_ranks
from cipherseq.training.run import prepare
from cipherseq.training.trainer import precision_here

SHORT = [*QUIET, "recipe=study", "tokenizer=bytes", "recipe.batch_size=4", "trainer.max_steps=2", "data.test_size=2"]
MODEL = STORED / "transformer"
LINES = made_up_lines(3, seed=3)
BATCH_SCRIPT = "SLURM_JOB_ID=7 SLURM_NTASKS=9 SLURM_PROCID=0 SLURM_LOCALID=0 SLURM_NODEID=0"
SRUN = "SLURM_JOB_ID=7 SLURM_NTASKS=2 SLURM_STEP_NUM_TASKS=2 SLURM_PROCID=1 SLURM_LOCALID=1 SLURM_NODEID=0"


def set_variables(monkeypatch, variables):
    for variable in variables.split():
        monkeypatch.setenv(*variable.split("="))


@pytest.mark.parametrize(
    "variables, overrides, launched, first",
    [
        (BATCH_SCRIPT, "trainer=ddp", False, True),
        ("SLURM_NTASKS=1 SLURM_STEP_NUM_TASKS=1 SLURM_PROCID=0", "trainer=ddp", False, True),
        (f"{SRUN} SLURM_PROCID=0 SLURM_PTY_PORT=1", "trainer=ddp", False, True),
        (SRUN, "trainer=ddp", True, False),
        (SRUN, "trainer=cpu", False, True),
        (f"{BATCH_SCRIPT} LOCAL_RANK=1 RANK=1 WORLD_SIZE=2", "trainer=ddp", True, False),
    ],
)
def test_ranks_come_from_slurm_only_if_it_has_started_them(variables, overrides, launched, first, monkeypatch):
    set_variables(monkeypatch, variables)
    with training_settings(None):
        settle_ranks(config_from(overrides.split()).trainer)
        assert (ranks_are_launched(), is_first_rank()) == (launched, first)


@pytest.mark.parametrize(
    "variables, overrides, message",
    [
        (SRUN, "trainer=ddp trainer.devices=4", "SLURM has started 2 tasks"),
        (f"{SRUN} SLURM_STEP_NUM_NODES=2", "trainer=ddp", "2 tasks on 2 nodes"),
        (BATCH_SCRIPT, "trainer=ddp trainer.num_nodes=2", "nothing has started the other nodes"),
        ("LOCAL_RANK=0 WORLD_SIZE=2", "trainer=cpu", "torchrun has started 2"),
    ],
)
def test_a_launch_of_the_wrong_size_is_refused(variables, overrides, message, monkeypatch, tmp_path):
    set_variables(monkeypatch, variables)
    with pytest.raises(CipherseqError, match=message):
        run(overrides.split(), tmp_path / "run")


def test_ddp_in_a_notebook_is_told_to_use_the_command(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "ps1", "In : ", raising=False)
    with pytest.raises(CipherseqError, match="!python -m cipherseq.train"):
        run(["trainer=ddp"], tmp_path / "run")


@pytest.mark.parametrize("variables", [BATCH_SCRIPT, SRUN])
def test_one_device_trains_inside_any_allocation(variables, corpus, tmp_path, monkeypatch):
    set_variables(monkeypatch, variables)
    assert read_metrics(run([*corpus, *SHORT, *TINY["lstm"]], tmp_path / "run")).hardware.ranks == 1
    assert "SLURM_NTASKS" in os.environ


@pytest.mark.slow
def test_wandb_offline_is_respected_by_a_user_who_has_logged_in(tmp_path, monkeypatch):
    monkeypatch.delenv("WANDB_MODE", raising=False)
    (tmp_path / "wandb").mkdir()
    write_lines(tmp_path / "wandb/settings", ["[default]", "mode = offline"])  # what `wandb offline` writes
    write_lines(tmp_path / "asks.py", ["from cipherseq.training.loggers import chosen_mode", "print(chosen_mode())"])
    own = {"WANDB_API_KEY": "0" * 40, "WANDB_BASE_URL": "http://127.0.0.1:9", "WANDB_CONFIG_DIR": str(tmp_path)}
    own |= {"WANDB_ERROR_REPORTING": "false"}
    assert finish(start("asks", env=own, cwd=tmp_path)).split()[-1] == "offline"


def test_wandb_runs_are_grouped_by_config_and_never_named_after_the_key(tmp_path):
    first, second, other = (
        loggers.group_of(config_from(["experiment=c2", "data=builtin", "data.key=hush", *more]))
        for more in (["seed=1"], ["seed=2", "threads=1"], ["model.width=32"])
    )
    assert first == second != other and other.startswith("C2 RoPE on builtin, width=32") and "hush" not in other
    assert loggers.run_id(tmp_path, "offline") != (part := loggers.run_id(tmp_path, "offline"))
    assert loggers.run_id(tmp_path, "online") == part


@pytest.mark.parametrize("native, expected", [(True, "bf16-mixed"), (False, "16-mixed")])
def test_a_card_without_bf16_gets_fp16(native, expected, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation=True: including_emulation or native)
    assert precision_here(config_from(["trainer=gpu"]).trainer) == expected


@pytest.mark.slow
@pytest.mark.parametrize(
    "model_name, optimizer", [("transformer", "adamw"), ("blt", "muon"), ("lstm", "sgd"), ("hybrid", "muon")]
)
def test_fp16_scales_its_loss_and_clips_the_true_gradient(model_name, optimizer, corpus, tmp_path):
    common = [*corpus, *SHORT, *TINY[model_name], f"recipe/optimizer={optimizer}"]
    half, full = (run([*common, f"trainer.precision={p}"], tmp_path / p) for p in ("16-mixed", "32-true"))
    ours, true = (records.read_curves(folder / records.CURVES)[-1]["train/gradient_norm"] for folder in (half, full))
    assert ours == pytest.approx(true, rel=0.02) and true > 0
    assert torch.load(half / records.LAST, weights_only=True)["MixedPrecision"]["scale"] > 1
    assert read_metrics(half).hardware.precision == "16-mixed"
    assert read_metrics(half).test["loss"] == pytest.approx(read_metrics(full).test["loss"], rel=0.01)


def test_gradients_are_clipped_on_a_device_without_torchs_foreach_kernels(corpus, tmp_path):
    module = prepare(config_from([*corpus, *SHORT]), tmp_path)[1]
    module.trainer, module._log_step = SimpleNamespace(precision_plugin=None), lambda *_: None
    weight = torch.nn.Parameter(torch.zeros(2))
    weight.grad = torch.tensor([3.0, 4.0]).as_subclass(type("Foreign", (torch.Tensor,), {}))
    with pytest.MonkeyPatch.context() as patch:  # as on Apple's GPU
        patch.setattr("torch.utils._foreach_utils._get_foreach_kernels_supported_devices", list)
        patch.setattr("torch.nn.utils.clip_grad._device_has_foreach_support", lambda _: False)
        module.configure_gradient_clipping(torch.optim.SGD([weight]), 1.0)
    assert weight.grad.tolist() == pytest.approx([0.6, 0.8])


def test_dropout_is_reseeded_on_apples_gpu(corpus, tmp_path, monkeypatch):
    seeds, module = [], prepare(config_from([*corpus, *SHORT]), tmp_path)[1]
    module.trainer = SimpleNamespace(global_step=3, accumulate_grad_batches=1, global_rank=0)
    monkeypatch.setattr(Seq2SeqModule, "device", torch.device("mps"))
    monkeypatch.setattr(torch.mps, "manual_seed", seeds.append)
    module._seed_randomness(0)
    assert len(seeds) == 1


def test_windows_quotes_logins_and_folders(tmp_path, monkeypatch):
    write_lines(tmp_path / "_netrc", ["machine 127.0.0.1 login user password made-up"])
    (found := tmp_path / "Roaming/nltk_data/corpora/brown.zip").parent.mkdir(parents=True)
    found.touch()
    for name in ("NETRC", "WANDB_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    set_variables(monkeypatch, f"HOME={tmp_path} APPDATA={tmp_path}/Roaming")
    for module in (records, brown):
        monkeypatch.setattr(module, "sys", SimpleNamespace(platform="win32", prefix=str(tmp_path)))
    assert records.resume_command(Path("my run")).endswith(' "resume=my run"') and brown.find_brown() == found
    assert loggers.is_logged_in("http://127.0.0.1") and not loggers.is_logged_in("http://localhost")


def test_a_spreadsheet_that_holds_the_curves_costs_no_training(corpus, tmp_path, monkeypatch):
    replace, settings = Path.replace, [*corpus, *SHORT, *TINY["lstm"], "trainer.val_check_interval=1"]

    def held(draft, target):
        if target.name == records.CURVES and target.exists():
            raise PermissionError(13, "Access is denied")
        return replace(draft, target)

    with monkeypatch.context() as patch, pytest.raises(CipherseqError, match="Cannot write .*curves.csv: Access"):
        patch.setattr(Path, "replace", held)
        run([*settings, "trainer.max_steps=3"], tmp_path / "run")
    assert torch.load(tmp_path / "run" / records.LAST, weights_only=True)["global_step"] == 2
    folder = run([*settings, "trainer.max_steps=3"], tmp_path / "run")
    assert [point["step"] for point in records.read_curves(folder / records.CURVES)] == [1, 2, 3]


@pytest.mark.parametrize("stream", ["cp1252", "closed", "broken"])
def test_printing_never_ends_a_run(stream, tmp_path, monkeypatch):
    lines = made_up_lines(30, letters="жя")
    data = [f"data.{side}={write_lines(tmp_path / side, lines)}" for side in ("source", "target")]
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "w", buffering=1) as broken:
        streams = {"cp1252": io.TextIOWrapper(io.BytesIO(), "cp1252"), "closed": None, "broken": broken}
        monkeypatch.setattr(sys, "stdout", streams[stream])
        folder = run(["data=files", *data, *SHORT, *TINY["lstm"], "trainer.enable_progress_bar=true"], tmp_path / "ж")
    assert records.is_finished(folder) and weights(folder / records.BEST)


@pytest.mark.slow
def test_predict_answers_each_line_of_an_open_pipe():
    process = start("cipherseq.predict", MODEL, stdin=subprocess.PIPE)
    for line in ["", *LINES]:
        print(bits_of(line), file=process.stdin, flush=True)
        assert process.stdout.readline() == f"{line}\n"
    assert finish(process).startswith("This model cannot check")


def test_a_pipe_that_is_pouring_is_read_in_large_chunks():

    reading, writing = os.pipe()
    os.write(writing, b"line\n" * 2_000)
    assert len(next(chunks(read_blocks(Path(f"/dev/fd/{reading}"))))[0]) == 2_000
    for end in (reading, writing):
        os.close(end)


def test_no_command_overwrites_its_input_or_a_model(command, tmp_path, monkeypatch):

    model, source = shutil.copytree(MODEL, tmp_path / "run"), write_lines(tmp_path / "f", map(bits_of, LINES))
    (tmp_path / "link").symlink_to(model / records.BEST)
    for output in (model / records.BEST, model / records.CONFIG, model / records.METRICS, tmp_path / "link"):
        assert "stored run or model" in command("predict", model, "--input", source, "--output", output).err
    assert "Only .gz" in command("predict", model, "--input", source, "--output", tmp_path / "o.xz").err
    assert command("predict", model, "--input", source, "--output", model / "o.gz").status == 0
    assert gzip.decompress((model / "o.gz").read_bytes()).decode().splitlines() == LINES
    with source.open() as redirected, monkeypatch.context() as patch:
        for stream, output, given in (("stdin", source, None), ("stdout", None, source)):
            patch.setattr(sys, stream, redirected)
            with pytest.raises(CipherseqError, match="also an input"):
                check_output(output, given)
        patch.setattr(sys, "stdout", None)
        with pytest.raises(CipherseqError, match="Standard output is closed"):
            check_output(None, source)


def test_an_exported_sweep_names_no_path_that_its_configs_differ_in(tmp_path, command):
    for name in ("a", "ab"):
        settings = ["data=builtin", "data.lines=20", "score_test=loss", f"+recipe.mine={tmp_path}/{name}"]
        run([*settings, *SHORT, *TINY["lstm"]], tmp_path / "runs" / name)
    assert command("export", tmp_path / "runs", "--output", tmp_path / "public").status == 0
    cards = "".join(card.read_text() for card in (tmp_path / "public").rglob("README.md"))
    assert "mine=withheld" in cards and "pytest" not in cards
