"""Tries every path that a GPU takes, and prints one table for a bug report. Without a GPU, it runs shrunk."""

import argparse
import json
import platform
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import torch

import cipherseq
from benchmarks import harness, train
from benchmarks.decode import endless_model, peers
from benchmarks.harness import SOURCE_IDS, SOURCE_LENGTH, TARGET_LENGTH
from cipherseq.markdown import markdown_table
from cipherseq.search.beam import beam_search
from cipherseq.training.machine import hardware

TEXT = "data=builtin data.lines=300 data.validation_size=4 data.test_size=4"
TASK = "data=mqar data.lines=500 data.validation_size=8 data.test_size=8"
BRIEF = "callbacks.decode.beam=2 callbacks.decode.max_length=40 trainer.enable_progress_bar=false"
RUNS = {
    "recipe=local": TEXT,
    "recipe=local model=blt": TEXT,
    "recipe=study": TEXT,
    "recipe=synthetic model=decoder model/mixer=hybrid model.convolution=4": TASK,
    "recipe=reference": TEXT,
    "recipe=translation": TEXT,
    "recipe=sutskever": TEXT,
    "recipe=language model=decoder": TEXT,
    "recipe=unknown_key": TEXT,
}
SHRUNK = {
    "recipe=reference": "recipe.cut_at=60",
    "recipe=sutskever": "model.width=32 model.cells=32 recipe.batch_size=8",
}
Check = Callable[[], str]


def python(*arguments: str) -> str:
    """The last line that it prints."""
    done = subprocess.run([sys.executable, "-m", *arguments], capture_output=True, text=True)
    if done.returncode:
        print(done.stdout, done.stderr, file=sys.stderr)
        raise RuntimeError((done.stderr.strip() or done.stdout.strip()).rpartition("\n")[2])
    return done.stdout.strip().rpartition("\n")[2]


def training(overrides: str, folder: Path) -> str:
    python("cipherseq.train", *overrides.split(), f"hydra.run.dir={folder}")
    metrics = json.loads((folder / "metrics.json").read_bytes())
    cost, loss = metrics["cost"], metrics["test"]["loss"]
    speed = f"{1e3 * cost['step_seconds']:,.0f} ms a step, {cost['peak_memory_mb']:,.0f} MB"
    return f"loss {loss:.2f}, {speed}, {metrics['hardware']['precision']}"


def study(overrides: str, folder: Path) -> str:
    flags = ["--budgets", "1", "--no-tuning", "--minutes", "2", "--output", str(folder)]
    python("cipherseq.study", "experiment=prose", "model.convolution=null,4", *overrides.split(), *flags)
    (found,) = json.loads((folder / "verdicts.json").read_bytes())["comparisons"]
    return f"{found['verdict']} after {found['seeds']} seeds"


def against(peer: str, ours: Callable[[], object], theirs: Callable[[], object], rounds: int) -> str:
    own, other = harness.medians({"ours": ours, peer: theirs}, rounds).values()
    return f"{1e3 * own:,.0f} ms, against {1e3 * other:,.0f} for {peer}"


def step(device: str, rows: int, rounds: int) -> str:
    models = harness.reference_model(dropout=0.1), train.TorchTransformer(0.1)
    ours, theirs = (train.training_step(model.to(device), rows=rows) for model in models)
    return against("nn.Transformer", ours, theirs, rounds)


def decoding(device: str, rows: int, length: int, beam: int) -> str:
    model, source = endless_model().to(device), harness.random_ids(rows, SOURCE_LENGTH, SOURCE_IDS).to(device)
    ours = partial(beam_search, model, source, [length] * rows, beam)
    return against("transformers", ours, partial(peers.transformers_decoder(device, length), source, beam), 1)


def checks(device: str, folder: Path) -> Iterator[tuple[str, Check]]:
    on_gpu = device == "cuda"
    machine = "trainer=gpu trainer.max_steps=30" if on_gpu else "trainer.max_steps=3"
    yield "tests/test_gpu.py", partial(python, "pytest", "-q", "-n", "4" if on_gpu else "0", "tests/test_gpu.py")
    for number, (name, data) in enumerate(RUNS.items()):
        overrides = f"{name} {data} {machine} {BRIEF} {'' if on_gpu else SHRUNK.get(name, '')}"
        yield name, partial(training, overrides, folder / str(number))
    yield "A small study", partial(study, f"{TEXT} {machine} recipe.schedule.warmup_steps=1", folder / "study")
    rows, length = (32, TARGET_LENGTH) if on_gpu else (1, 20)
    yield f"A training step of C1, {rows} rows", partial(step, device, rows, 20 if on_gpu else 1)
    for beam in (1, 5):
        yield f"Decoding {rows} rows to {length} tokens, beam {beam}", partial(decoding, device, rows, length, beam)


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    device, rows = "cuda" if torch.cuda.is_available() else "cpu", []
    with tempfile.TemporaryDirectory() as folder:
        for name, check in checks(device, Path(folder)):
            print(f"Trying {name}", file=sys.stderr, flush=True)
            started = time.monotonic()
            try:
                outcome = "ok", check()
            except Exception as error:  # the table is wanted most when something breaks
                outcome = "FAILED", str(error)[:200]
            rows.append([name, outcome[0], f"{time.monotonic() - started:.0f}", outcome[1]])
    where = hardware(torch.device(device)).device + ("" if device == "cuda" else ", with NO GPU, and shrunk")
    print(
        f"cipherseq {cipherseq.__version__}, torch {torch.__version__}, Python {platform.python_version()}, {where}\n"
    )
    print(markdown_table([["Check", "Outcome", "Seconds", "Figures"], *rows]))
    sys.exit(any(row[1] != "ok" for row in rows))


if __name__ == "__main__":
    main()
