"""Decoding at the reference shape, in fp32, against CTranslate2 and transformers."""

import tempfile
from functools import partial
from typing import Any

import torch
from torch import Tensor

from benchmarks import harness
from benchmarks.harness import SOURCE_IDS, SOURCE_LENGTH, TARGET_LENGTH
from cipherseq.protocol import BOS, EOS, PAD
from cipherseq.search.beam import beam_search

try:
    from benchmarks import peers
except ImportError as error:
    raise SystemExit(f'{error}. Install the peers with: pip install -e ".[bench]"') from None

WORK = {"greedy": (32, 1), "beam 5": (4, 5)}  # lines, beam


def read_rate() -> float:
    """GB/s at which this machine reads a tensor far larger than its caches."""
    block = torch.ones(50_000_000)
    return block.nbytes / harness.medians({"read": block.sum}, 10)["read"] / 1e9


def measure(rounds: int) -> dict[str, Any]:
    model: Any = harness.reference_model().eval()
    model.head.bias.data[[PAD, BOS, EOS]] = -1e4  # every side must produce the same number of tokens

    def ours(source: Tensor, beam: int) -> list[list[int]]:
        return [found[0].tokens for found in beam_search(model, source, [TARGET_LENGTH] * len(source), beam)]

    threads = torch.get_num_threads()
    with tempfile.TemporaryDirectory() as folder:
        peers.save_for_ctranslate2(model, folder)
        decoders = {
            "ours": ours,
            "ctranslate2 workers": peers.ctranslate2_decoder(folder, threads, 1),
            "ctranslate2 threads": peers.ctranslate2_decoder(folder, 1, threads),
            "transformers": peers.transformers_decoder(),
        }
    torch.set_num_threads(threads)  # making a CTranslate2 translator changes torch's count too
    outputs: dict[str, list[list[int]]] = {}

    def decode(name: str, source: Tensor, beam: int) -> None:
        outputs[name] = decoders[name](source, beam)
        assert {len(row) for row in outputs[name]} == {TARGET_LENGTH}, name

    seconds, speedups, agreement = {}, {}, {}
    for work, (lines, beam) in WORK.items():
        source = harness.random_ids(lines, SOURCE_LENGTH, SOURCE_IDS)
        # Each call is hundreds of steps, so it needs no warm-up beyond taking the median.
        times = harness.medians({name: partial(decode, name, source, beam) for name in decoders}, rounds, warm_up=False)
        best = {
            "ctranslate2": min(times["ctranslate2 workers"], times["ctranslate2 threads"]),
            "transformers": times["transformers"],
        }
        seconds[work], speedups[work] = times, {name: time / times["ours"] for name, time in best.items()}
        agreement[work] = float(
            (torch.tensor(outputs["ours"]) == torch.tensor(outputs["ctranslate2 workers"])).float().mean()
        )
    return {
        "speedup": speedups["greedy"],
        "beam_speedup": speedups["beam 5"],
        "seconds": seconds,
        "tokens_equal_to_ctranslate2": agreement,
        "read_gb_per_second": read_rate(),
    }


if __name__ == "__main__":
    harness.main(measure, __doc__)
