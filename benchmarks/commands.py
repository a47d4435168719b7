"""Each command as users run it, on a small input and on one ten times as large, and the phases of its time.

The text is made up from the words of the builtin corpus. What no phase has is Python's own start and exit.
"""

import json
import random
import sys
import tempfile
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks import harness
from cipherseq.cipher import to_bits, xor
from cipherseq.data.builtin import builtin_paragraphs

SMALL = 500  # lines of about 500 characters, or ten times as many characters to generate
CIPHER = "data=files data.source={0}/cipher.txt data.target={0}/plain.txt"
TEXT = "data=files data.target={0}/plain.txt"
COMMANDS = {
    "train": f"train {CIPHER} hydra.run.dir={{0}}/cipher",
    "train, a language model of size 0": f"train {TEXT} size=0 hydra.run.dir={{0}}/language",
    "train, as a study's run on prose": f"train {TEXT} experiment=prose trainer.max_steps=600 keep_model=false "
    "score_test=loss threads=1 hydra.run.dir={0}/prose",
    "predict": "predict {0}/cipher --input {0}/cipher.txt",
    "evaluate": "evaluate {0}/cipher",
    "evaluate, a language model": "evaluate {0}/language --target {0}/plain.txt",
    "generate": "generate {0}/language --length {1}",
    "explain": "explain {0}/cipher --input {0}/cipher.txt --output {0}/page.html",
    "export": "export {0}/cipher --output {0}/export",
    "report": "report {0}/cipher --output {0}/report",
}


def one_round(lines: int) -> dict[str, dict[str, float]]:
    rng, words, times = random.Random(0), " ".join(builtin_paragraphs()).split(), {}
    plain = [" ".join(rng.choices(words, k=90)) for _ in range(lines)]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "plain.txt").write_text("\n".join(plain))
        Path(folder, "cipher.txt").write_text("\n".join(to_bits(xor(line.encode(), b"Kq7wp")) for line in plain))
        for name, command in COMMANDS.items():
            record, arguments = Path(folder, "phases.json"), [one.format(folder, lines) for one in command.split()]
            whole = harness.run_process([sys.executable, "-m", "benchmarks.phases", str(record), *arguments])
            times[name] = {"whole": whole["seconds"]} | json.loads(record.read_text())
    return times


def measure(rounds: int) -> dict[str, Any]:
    found: dict[str, Any] = {name: {} for name in COMMANDS}
    for lines in (SMALL, 10 * SMALL):
        runs = [one_round(lines) for _ in range(rounds)]
        for name in COMMANDS:
            phases = ("whole", "imports", "preparation", "work", "scoring")
            found[name][lines] = {phase: median(run[name].get(phase, 0.0) for run in runs) for phase in phases}
    return found


if __name__ == "__main__":
    harness.main(measure, __doc__, rounds=1)
