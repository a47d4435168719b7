"""What the benchmarks share: the reference shape, taking turns, and printing."""

import argparse
import json
import statistics
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import psutil
import torch
import yaml
from torch import Tensor

from cipherseq.config.compose import config_from
from cipherseq.kernels import linear
from cipherseq.markers import SPECIALS
from cipherseq.models.base import Model
from cipherseq.runs.build import build_model
from cipherseq.tokenizers.base import Tokenizer
from cipherseq.tokenizers.bytes import ByteTokenizer
from cipherseq.tokenizers.pair import TokenizerPair
from cipherseq.training.machine import hardware, tune_process

WIDTH, HEADS, FEEDFORWARD, LAYERS = 256, 8, 1024, 4
SOURCE_IDS, TARGET_IDS = 260, 64
SOURCE_LENGTH, TARGET_LENGTH = 512, 440


def reference_model(experiment: str = "c1", dropout: float = 0.0) -> Model:
    rates = [f"model.dropout={dropout}", f"model.attention_dropout={dropout}"]
    config = config_from([f"experiment={experiment}", "recipe=reference", *rates])
    target = ByteTokenizer.fit() if experiment == "c5" else Tokenizer([b"x"] * (TARGET_IDS - SPECIALS))
    return build_model(config.model, TokenizerPair(ByteTokenizer.fit(), target))


def random_ids(rows: int, length: int, vocabulary: int) -> Tensor:
    return torch.randint(SPECIALS, vocabulary, (rows, length))


def medians(contestants: Mapping[str, Callable[[], object]], rounds: int, warm_up: bool = True) -> dict[str, float]:
    """Median seconds of each. They take turns, so that a drifting machine slows them all alike."""
    times: dict[str, list[float]] = {name: [] for name in contestants}
    for _ in range(rounds + warm_up):
        for name, work in contestants.items():
            started = time.perf_counter()
            work()
            times[name].append(time.perf_counter() - started)
    return {name: statistics.median(seconds[warm_up:]) for name, seconds in times.items()}


def matrix_rates() -> dict[str, float]:
    """GFLOP/s of an fp32 product at the feed-forward's shape, by torch's default and by our Linear."""
    x, layer = torch.randn(4096, WIDTH), linear.FastLinear(WIDTH, FEEDFORWARD)
    with torch.no_grad():
        seconds = medians({"torch": lambda: x @ layer.weight.T, "cipherseq": lambda: layer(x)}, 30)
    return {name: 2 * x.numel() * FEEDFORWARD / elapsed / 1e9 for name, elapsed in seconds.items()}


def run_process(command: Sequence[str]) -> dict[str, float]:
    """Wall time and sampled peak memory of a command."""
    started, peak = time.perf_counter(), 0
    with psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, process.memory_info().rss)
            time.sleep(0.005)
        if process.wait() not in (0, 3):  # `predict` gives 3 for a marked or cut line
            raise SystemExit(f"This failed: {' '.join(command)}")
    return {"seconds": time.perf_counter() - started, "peak_mb": peak / 1e6}


def rounded(node: Any) -> Any:
    if isinstance(node, dict):
        return {key: rounded(value) for key, value in node.items()}
    return float(f"{node:.4g}") if isinstance(node, float) else node


def main(measure: Callable[[int], dict[str, Any]], description: str | None, rounds: int = 3) -> None:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument("--rounds", type=int, default=rounds, help=f"timed repeats (default {rounds})")
    parser.add_argument("--no-onednn", action="store_true", help="give our Linear torch's default product")
    args = parser.parse_args()
    linear.HAS_ONEDNN &= not args.no_onednn
    tune_process()
    torch.manual_seed(0)
    result = rounded(
        measure(args.rounds) | {"matrix_gflops": matrix_rates(), "hardware": dict(hardware(torch.device("cpu")))}
    )
    print(json.dumps(result) if args.json else yaml.safe_dump(result, sort_keys=False))
