"""Whether a small study finds what was published about larger models. Give it a folder for the study.

The directions and the way of counting were fixed before the study was run. A direction is that of the steps to a given
loss. A verdict counts at the larger of its two budgets, and is too small to see if it is equivalent or unresolved.
"""

import subprocess
import sys
from pathlib import Path

EXAMPLES = Path(__file__).parents[1] / "docs" / "examples"
STUDY = "--config-dir conf experiment=prose data=prose --across size=1,2 --budgets 0.75,1.5 --cost steps --minutes inf"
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


def main() -> None:
    output = Path(sys.argv[1]).resolve()
    changes = [word for change in PUBLISHED for word in ("--change", change)]
    study = [sys.executable, "-m", "cipherseq.study", *STUDY.split(), *changes, "--output", str(output), *sys.argv[2:]]
    subprocess.run(study, cwd=EXAMPLES, check=True)


if __name__ == "__main__":
    main()
