"""What each fast form gains: a whole command without it, over the same command with it.

The two run at the same time on one thread each, so that both meet the same machine. The models that `predict` needs
are trained first, and kept in runs/fast-forms. `data=multi30k` downloads 1 MB.
"""

import argparse
import runpy
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from os import environ
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from cipherseq.process import tune_memory

FOLDER = Path("runs/fast-forms")
MODELS = {
    "default": "data=brown shapes.quick=false",
    "language": "data=brown recipe=plain_language trainer.max_steps=50",
    "translation": "data=multi30k recipe=translation trainer.max_steps=300 callbacks.decode.beam=1",
}
DECIPHER = f"predict {FOLDER}/default --input {FOLDER}/default.txt"
TRANSLATE = f"predict {FOLDER}/translation --input {FOLDER}/translation.txt --beam 5"
GENERATE = f"generate {FOLDER}/language --length 3000"
REFERENCE = "train data=brown recipe=reference trainer.max_steps=4 recipe.validation_lines=1 score_test=none"
# For each form: a command that it serves, and either its class or a name with the value that turns it off.
FORMS: dict[str, tuple[str, str, Any]] = {
    "patterns": (DECIPHER, "kernels.patterns:DENSE_KEYS", 10**9),
    "parallel": (DECIPHER, "inference.searching:takes_passes", lambda model: False),
    "attention": (REFERENCE, "FusedDotProduct", None),
    "delta": ("train data=brown experiment=prose model/mixer=delta", "ChunkedDeltaRule", None),
    "cache": (TRANSLATE, "kernels.stack:only_attends", lambda stack: False),
    "flat": (GENERATE, "kernels.stack:can_flatten", lambda stack: False),
    "recurrent": ("train data=copy recipe=synthetic model=lstm", "FusedRNN", None),
    "dropout": (REFERENCE, "kernels.dropout:is_transformed", lambda: True),
    "norm": (GENERATE, "FusedLayerNorm", None),
    "linear": (REFERENCE, "kernels.linear:HAS_ONEDNN", False),
}


def turn_off(form: str) -> None:
    from cipherseq import kernels

    _, name, value = FORMS[form]
    if ":" in name:
        module, _, attribute = name.partition(":")
        setattr(resolve_name(f"cipherseq.{module}"), attribute, value)
    else:
        del kernels.FAST_FORMS[getattr(kernels, name)]


def seconds_of(form: str, without: bool) -> float:
    started, command = time.perf_counter(), [sys.executable, "-m", "benchmarks.fast_forms", form, "--child"]
    environment = environ | {"OMP_NUM_THREADS": "1"}
    done = subprocess.run([*command, *["--without"] * without], env=environment, capture_output=True, text=True)
    if done.returncode not in (0, 3):  # `predict` gives 3 for a marked or cut line
        sys.exit(done.stderr)
    return time.perf_counter() - started


def prepare(multi30k: str | None) -> None:
    from cipherseq.runs.records import PREDICTIONS, read_predictions
    from cipherseq.train import run

    for name, overrides in MODELS.items():
        place = [f"data.path={multi30k}"] if multi30k and "multi30k" in overrides else []
        path = run([*overrides.split(), *place], FOLDER / name) / PREDICTIONS
        rows = read_predictions(path) if path.exists() else []
        (FOLDER / f"{name}.txt").write_text("".join(f"{row['source']}\n" for row in rows))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("forms", nargs="*", help=f"any of {', '.join(FORMS)}")
    parser.add_argument("--multi30k", help="a folder that holds its files")
    for flag in ("--child", "--without"):
        parser.add_argument(flag, action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.child:
        tune_memory()
        if args.without:
            turn_off(args.forms[0])
        with tempfile.TemporaryDirectory() as folder:
            name, *arguments = FORMS[args.forms[0]][0].split()
            sys.argv = [name, *arguments, *[f"hydra.run.dir={folder}/run"] * (name == "train")]
            runpy.run_module(f"cipherseq.{name}", run_name="__main__", alter_sys=True)
        return
    prepare(args.multi30k)
    for form in args.forms or FORMS:
        with ThreadPoolExecutor(2) as pool:
            ours, without = pool.map(seconds_of, [form] * 2, [False, True])
        print(
            f"{form}: {ours:.1f} s with it, {without:.1f} s without, {without / ours:.2f}. {FORMS[form][0]}", flush=True
        )


if __name__ == "__main__":
    main()
