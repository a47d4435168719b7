"""Training on a generated corpus of millions of pairs: its private memory, and the wait for its first step."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from cipherseq.data.builtin import builtin_paragraphs
from cipherseq.runs import records

SIZES = (1_000_000, 3_000_000)
SETTINGS = (
    "data=files recipe=translation trainer.max_steps=20 recipe.monitor=val/loss callbacks.decode.validation_lines=0 "
    "score_test=none callbacks.checkpoint.every_seconds=0"  # so a checkpoint marks the first step
)


def write_pairs(folder: Path, count: int) -> list[str]:
    """Each source is 5 to 24 words drawn from running text, and its target is the same backwards."""
    rng, words = np.random.default_rng(0), np.array(" ".join(builtin_paragraphs()).split(), object)
    with (folder / "source.txt").open("w") as sources, (folder / "target.txt").open("w") as targets:
        for _ in range(count // 10_000):
            rows = zip(rng.choice(words, (10_000, 24)).tolist(), rng.integers(5, 25, 10_000).tolist(), strict=True)
            lines = [" ".join(row[:length]) for row, length in rows]
            sources.writelines(f"{line}\n" for line in lines)
            targets.writelines(f"{line[::-1]}\n" for line in lines)
    return [f"data.source={folder}/source.txt", f"data.target={folder}/target.txt"]


def private_bytes(parent: psutil.Process) -> int:
    """Of a process and its workers: what is resident, less the pages of mapped files."""
    memories = [process.memory_info() for process in (parent, *parent.children(recursive=True))]
    return sum(memory.rss - memory.shared for memory in memories)


def watched_run(files: list[str], folder: Path) -> dict[str, float]:
    command = [sys.executable, "-m", "cipherseq.train", *SETTINGS.split(), *files, f"hydra.run.dir={folder}"]
    environment = os.environ | {"CIPHERSEQ_CACHE": str(folder.parent / "cache")}
    started, first_step, peak = time.perf_counter(), 0.0, 0
    with psutil.Popen(command, env=environment, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, private_bytes(process))
            if not first_step and (folder / records.LAST).exists():
                first_step = time.perf_counter() - started
            time.sleep(0.05)
        if process.wait():
            raise SystemExit(f"This failed: {' '.join(command)}")
    return {"first_step_seconds": first_step, "peak_private_mb": peak / 1e6}


def large_corpora(folder: Path) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for size in SIZES:
        files = write_pairs(folder, size)
        runs = {name: watched_run(files, folder / f"{name}{size}") for name in ("first", "second")}
        megabytes = {
            name: sum(path.stat().st_size for path in folder.glob(pattern)) / 1e6
            for name, pattern in (("text_mb", "*.txt"), ("store_mb", "cache/**/*.arrow"))
        }
        found[f"{size} pairs"] = runs | megabytes
    small, large = found.values()
    found["bytes_for_each_further_pair"] = {
        name: 1e6 * (large[name]["peak_private_mb"] - small[name]["peak_private_mb"]) / (SIZES[1] - SIZES[0])
        for name in ("first", "second")
    }
    return found
