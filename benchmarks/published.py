"""Whether a small study finds what was published about larger models. Give it a folder for the study.

The directions and the way of counting were fixed before the study was run. A direction is that of the steps to a given
loss. A verdict counts at the larger of its two budgets, and is too small to see if it is equivalent or unresolved.
"""

import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

EXAMPLES = Path(__file__).parents[1] / "docs" / "examples"
STUDY = "experiment=prose data=prose --across size=1,2 --budgets 0.75,1.5 --cost steps"
PUBLISHED = {
    "model.ngram_sizes=[2]": ("better", "modded-nanogpt"),
    "model/attention=value_embeddings": ("better", "modded-nanogpt"),
    "model/attention=value_residual": ("better", "modded-nanogpt"),
    "model/stack=shortcut": ("better", "modded-nanogpt"),
    "model/stack=unet": ("better", "modded-nanogpt"),
    "model/ffn=squared_relu": ("better", "modded-nanogpt"),
    "model/attention=gated": ("better", "modded-nanogpt"),
    "model=two_tokens": ("better", "modded-nanogpt"),
    "model.qk_norm=true": ("better", "modded-nanogpt"),
    "model/positional=rope": ("better", "Su and others, 2021"),
    "model/positional=alibi": ("better", "Press and others, 2022"),
    "model/positional=t5": ("better", "Press and others, 2022"),
    "model/attention=gqa": ("worse", "Shazeer, 2019"),
    "model/norm=rmsnorm": ("better", "Narang and others, 2021"),
    "model/ffn=swiglu": ("better", "Narang and others, 2021"),
    "model/residual=post": ("worse", "Xiong and others, 2020"),
    "model.convolution=4": ("better", "Allen-Zhu, 2025"),
    "model/mixer=delta": ("better", "Yang and others, 2025"),
    "model/mixer=hybrid": ("better", "Yang and others, 2025"),
}


def study(arguments: str, changes: Iterable[str], output: Path) -> None:
    """From the folder of the worked examples, so that they are among the choices."""
    command = [sys.executable, "-m", "cipherseq.study", "--config-dir", "conf", "--minutes", "inf", *arguments.split()]
    command += [word for change in changes for word in ("--change", change)]
    subprocess.run([*command, "--output", output.resolve()], cwd=EXAMPLES, check=True)


def main() -> None:
    study(STUDY, PUBLISHED, Path(sys.argv[1]))


if __name__ == "__main__":
    main()
