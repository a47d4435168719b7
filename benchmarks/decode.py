"""Decoding at the reference shape, in fp32, against CTranslate2 and transformers."""

import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from benchmarks import harness
from benchmarks.harness import SOURCE_IDS, SOURCE_LENGTH, TARGET_LENGTH
from cipherseq.kernels import linear
from cipherseq.markers import BOS, EOS, PAD
from cipherseq.runs.conversion import save_for_ctranslate2
from cipherseq.search.beam import beam_search
from cipherseq.training.machine import tune_process

try:
    from benchmarks import peers
except ImportError as error:
    raise SystemExit(f'{error}. Install the peers with: pip install -e ".[bench]"') from None

CONTESTANTS = ("ours", "ctranslate2 workers", "ctranslate2 threads", "transformers")
WORK = {"greedy": (32, 1), "beam 5": (4, 5)}  # lines, beam


def read_rate() -> float:
    """GB/s at which this machine reads a tensor far larger than its caches."""
    block = torch.ones(50_000_000)
    return block.nbytes / harness.medians({"read": block.sum}, 10)["read"] / 1e9


def endless_model() -> Any:
    """The same weights in every process. It never ends a line, so every side produces the same number of tokens."""
    torch.manual_seed(0)
    model: Any = harness.reference_model().eval()
    model.head.bias.data[[PAD, BOS, EOS]] = -1e4
    return model


@cache
def decoder(name: str, onednn: bool) -> peers.Decoder:
    tune_process()
    linear.HAS_ONEDNN = onednn
    model, threads = endless_model(), torch.get_num_threads()
    if name == "ours":
        return lambda ids, beam: [row[0].tokens for row in beam_search(model, ids, [TARGET_LENGTH] * len(ids), beam)]
    if name == "transformers":
        return peers.transformers_decoder()
    with tempfile.TemporaryDirectory() as folder:
        save_for_ctranslate2(model, Path(folder))
        return peers.ctranslate2_decoder(folder, *((threads, 1) if name.endswith("workers") else (1, threads)))


def run_decoder(name: str, onednn: bool, source: list[list[int]], beam: int) -> list[list[int]]:
    decode = decoder(name, onednn)
    return decode(torch.tensor(source), beam) if source else []


def measure(rounds: int) -> dict[str, Any]:
    # A process each: in one, CTranslate2 and torch share OpenMP's settings and threads, which slows both.
    processes = {name: ProcessPoolExecutor(1, get_context("spawn")) for name in CONTESTANTS}
    for loaded in [pool.submit(run_decoder, name, linear.HAS_ONEDNN, [], 1) for name, pool in processes.items()]:
        loaded.result()
    outputs: dict[str, list[list[int]]] = {}

    def decode(name: str, source: Tensor, beam: int) -> None:
        outputs[name] = processes[name].submit(run_decoder, name, linear.HAS_ONEDNN, source.tolist(), beam).result()
        assert {len(row) for row in outputs[name]} == {TARGET_LENGTH}, name

    seconds, speedups, agreement = {}, {}, {}
    for work, (lines, beam) in WORK.items():
        source = harness.random_ids(lines, SOURCE_LENGTH, SOURCE_IDS)
        # Each call is hundreds of steps, so it needs no warm-up beyond taking the median.
        times = harness.medians(
            {name: partial(decode, name, source, beam) for name in CONTESTANTS}, rounds, warm_up=False
        )
        best = {
            "ctranslate2": min(times["ctranslate2 workers"], times["ctranslate2 threads"]),
            "transformers": times["transformers"],
        }
        seconds[work], speedups[work] = times, {name: time / times["ours"] for name, time in best.items()}
        agreement[work] = float(
            (torch.tensor(outputs["ours"]) == torch.tensor(outputs["ctranslate2 workers"])).float().mean()
        )
    for pool in processes.values():
        pool.shutdown()
    return {
        "speedup": speedups["greedy"],
        "beam_speedup": speedups["beam 5"],
        "seconds": seconds,
        "tokens_equal_to_ctranslate2": agreement,
        "read_gb_per_second": read_rate(),
    }


if __name__ == "__main__":
    harness.main(measure, __doc__)
