"""How cost grows with the line, the corpus and the file given to predict, and how fast the commands start."""

import random
import sys
import tempfile
import time
import tracemalloc
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks import harness
from benchmarks.large_corpus import large_corpora
from cipherseq.cipher import to_bits, xor
from cipherseq.config.compose import config_from
from cipherseq.data.builtin import builtin_paragraphs
from cipherseq.markers import EOS
from cipherseq.runs.build import build_model
from cipherseq.search.beam import beam_search
from cipherseq.tokenizers.pair import TokenizerPair
from cipherseq.training.setup import build

STORED_RUN = Path(__file__).parent.parent / "tests" / "fixtures" / "format1" / "transformer"
LENGTHS = (300, 3_000)


def line_growth(model_name: str, rounds: int) -> dict[str, float]:
    """The cost of a character in lines of 3,000, over that in lines of 300, four lines at a time."""
    model: Any = build_model(config_from([f"model={model_name}"]).model, TokenizerPair.of_bytes()).eval()
    model.head.bias.data[EOS] = -1e4
    work = {
        "training": lambda ids: model(ids, ids).sum().backward(),
        "stepwise_decoding": lambda ids: beam_search(model, ids, [ids.shape[1]] * len(ids)),
    }
    ratios = {}
    for name, job in work.items():
        seconds = harness.medians({str(n): partial(job, harness.random_ids(4, n, 260)) for n in LENGTHS}, rounds)
        short, long = (seconds[str(n)] / n for n in LENGTHS)
        ratios[name] = long / short
    return ratios


def write_corpus(folder: Path, lines: int, words: list[str], length: int) -> list[str]:
    rng = random.Random(0)
    plain = [" ".join(rng.choices(words, k=length)) for _ in range(lines)]
    (folder / "plain.txt").write_text("\n".join(plain))
    (folder / "cipher.txt").write_text("\n".join(to_bits(xor(line.encode(), b"Kq7")) for line in plain))
    return ["data=files", f"data.source={folder}/cipher.txt", f"data.target={folder}/plain.txt"]


def preparation(folder: Path, lines: int) -> dict[str, float]:
    """Reading, checking, splitting, fitting BPE and indexing the crops."""
    config = config_from([*write_corpus(folder, lines, " ".join(builtin_paragraphs()).split(), 90), "tokenizer=bpe"])
    started = time.perf_counter()
    build(config)
    seconds = time.perf_counter() - started
    tracemalloc.start()
    build(config)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return {"seconds": seconds, "peak_mb": peak / 1e6}


def prediction(folder: Path, lines: int) -> dict[str, float]:
    write_corpus(folder, lines, ["a", "bed", "cab", "dead"], 4)
    return harness.run_process(
        [sys.executable, "-m", "cipherseq.predict", str(STORED_RUN), "--input", f"{folder}/cipher.txt"]
    )


def measure(rounds: int) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        return {
            "cost_per_character_ratio": {name: line_growth(name, rounds) for name in ("transformer", "blt")},
            "prepare": {f"{lines} lines": preparation(Path(folder), lines) for lines in (2_000, 20_000)},
            "large_corpus": large_corpora(Path(tempfile.mkdtemp(dir=folder))),
            "predict": {f"{lines} lines": prediction(Path(folder), lines) for lines in (1, 20_000, 200_000)},
            "help_seconds": {
                name: harness.run_process([sys.executable, "-m", f"cipherseq.{name}", "--help"])["seconds"]
                for name in ("predict", "train")
            },
        }


if __name__ == "__main__":
    harness.main(measure, __doc__)
