"""Parallel greedy decoding against steps, through `predict`, for each recipe and against CTranslate2.

Its models are trained once, into runs/bench. That takes about a quarter of an hour on two cores.
"""

import contextlib
import io
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import torch

import cipherseq
from benchmarks import harness
from cipherseq.cipher import xor
from cipherseq.data.corpus import Pair
from cipherseq.inference.predictor import Predictor
from cipherseq.protocol import pad_rows
from cipherseq.runs import records
from cipherseq.runs.conversion import save_for_ctranslate2
from cipherseq.runs.loading import corpus_of, read_stored
from cipherseq.train import run

RUNS = Path("runs/bench")
KEY = b"ANLP2026"
RECIPES = {
    "transformer": "",
    "bpe": "tokenizer=bpe",
    "blt": "model=blt",
    "reference": "experiment=c1 recipe=reference trainer.max_steps=10 data.lines=400 data.validation_size=4 "
    "data.test_size=16",
    # CTranslate2 has no local attention, and no RoPE in cross-attention.
    "portable": "model/positional=sinusoidal model.window=null recipe.cut_at=510 recipe.crops.shortest=8 "
    "recipe.crops.longest=510 recipe.crops.at_start=1 recipe.crops.at_end=0 recipe.optimizer.lr=0.01 "
    "trainer.max_steps=4000 trainer.val_check_interval=1000",
}


@cache
def trained(name: str) -> tuple[Predictor, list[Pair]]:
    """A model and its test lines."""
    if not records.is_finished(RUNS / name):
        with contextlib.redirect_stdout(io.StringIO()):
            run([*RECIPES[name].split(), "callbacks.decode.beam=1"], RUNS / name)
    return cipherseq.load(RUNS / name), corpus_of([read_stored(RUNS / name)], False).test


def against_steps(model: Predictor, pairs: list[Pair], rounds: int) -> dict[str, float]:
    lines, outputs = [source.hex() for source, _ in pairs], {}

    def predict(stepwise: bool) -> None:
        # Lines that are marked as unreadable would agree whatever was decoded.
        outputs[stepwise] = model.predict(lines, source_format="hex", stepwise=stepwise, guess=True)

    ways = {"default": partial(predict, False), "stepwise": partial(predict, True)}
    seconds = harness.medians(ways, rounds, warm_up=False)
    identical = sum(ours == theirs for ours, theirs in zip(outputs[False], outputs[True], strict=True))
    return {"speedup": seconds["stepwise"] / seconds["default"], **seconds, "identical": identical}


def long_over_short(model: Predictor, pairs: list[Pair], rounds: int) -> float:
    """The time for the same characters in lines of 6,000, over that in lines of 600."""
    text = b" ".join(target for _, target in pairs)[:120_000]
    cut = {n: [xor(text[start : start + n], KEY).hex() for start in range(0, len(text), n)] for n in (600, 6_000)}
    seconds = harness.medians({str(n): partial(model.predict, cut[n], source_format="hex") for n in cut}, rounds)
    return seconds["6000"] / seconds["600"]


@cache
def peer(workers: int, threads: int) -> Any:
    from benchmarks import peers

    with tempfile.TemporaryDirectory() as folder:
        save_for_ctranslate2(cipherseq.load(RUNS / "portable").model, Path(folder))
        return peers.ctranslate2_decoder(folder, workers, threads, lengths=(1, 520))


def peer_decode(workers: int, threads: int, ids: list[list[int]]) -> list[list[int]]:
    return peer(workers, threads)(pad_rows(ids), 1)


def against_ctranslate2(count: int, rounds: int) -> dict[str, float]:
    model, pairs = trained("portable")
    sources = [source for source, _ in pairs if len(source) == 510][:count]
    lines, ids = [source.hex() for source in sources], [model.tokenizers.source_ids(source) for source in sources]
    threads = torch.get_num_threads()
    shapes = {"workers": (threads, 1), "threads": (1, threads)}
    with contextlib.ExitStack() as stack:  # a process each, as in the decode benchmark
        pools = {name: stack.enter_context(ProcessPoolExecutor(1, get_context("spawn"))) for name in shapes}

        def theirs(name: str) -> list[list[int]]:
            return pools[name].submit(peer_decode, *shapes[name], ids).result()

        ours = partial(model.predict, lines, source_format="hex")
        seconds = harness.medians({"ours": ours} | {name: partial(theirs, name) for name in shapes}, rounds)
        texts = [model.tokenizers.target.decode(row).decode(errors="replace") for row in theirs("workers")]
    identical = sum(mine == other for mine, other in zip(ours(), texts, strict=True))
    return {"speedup": min(seconds[name] for name in shapes) / seconds["ours"], **seconds, "identical": identical}


def measure(rounds: int) -> dict[str, Any]:
    steps = {}
    for name in RECIPES:
        model, pairs = trained(name)
        median = sorted(pairs, key=lambda pair: len(pair[0]))[len(pairs) // 2]
        steps[name] = {
            f"{len(pairs)} lines": against_steps(model, pairs, rounds),
            "one line": against_steps(model, [median], 2 * rounds + 1),
        }
    return {
        "against_steps": steps,
        "long_over_short": {name: long_over_short(*trained(name), rounds) for name in ("transformer", "blt")},
        "against_ctranslate2": {f"{count} lines": against_ctranslate2(count, 2 * rounds + 1) for count in (32, 1)},
    }


if __name__ == "__main__":
    harness.main(measure, __doc__)
