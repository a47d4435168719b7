"""Whether a small study finds what was published about larger models. Give it a folder for the study.

The directions and the way of counting were fixed before the study was run. A direction is that of the steps to a given
loss. Those of Press, Xiong and Yang are from memory of their papers.
A verdict counts at the larger of its two budgets, and is too small to see if it is equivalent or unresolved.
"""

import json
import subprocess
import sys
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from cipherseq.markdown import markdown_table
from cipherseq.study.sentences import cells_in_brief
from cipherseq.study.verdicts import Verdict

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
    "model/positional=rope": ("better", "the reference report"),
    "model/positional=alibi": ("better", "Press and others, 2022"),
    "model/positional=t5": ("better", "Press and others, 2022"),
    "model/attention=gqa": ("worse", "the reference report"),
    "model/norm=rmsnorm": ("better", "the reference report"),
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
    if status := subprocess.run([*command, "--output", output.resolve()], cwd=EXAMPLES).returncode:
        sys.exit(status)


def side_of(found: Verdict) -> str | None:
    return found.verdict if found.verdict in ("better", "worse") else None


def standing(found: Verdict, published: str) -> str:
    if found.withheld:
        return "no verdict"
    return {None: "too small to see", published: "agree"}.get(side_of(found), "disagree")


def main() -> None:
    output = Path(sys.argv[1])
    study(STUDY, PUBLISHED, output)
    rows = json.loads((output / "verdicts.json").read_bytes())["comparisons"]
    small, large = ([Verdict(**row["budgets"][-1]) for row in rows if row["across"] == f"size={n}"] for n in (1, 2))
    table = [["Change", "Published", "Size 1", "Size 2"]]
    for (change, (direction, source)), *both in zip(PUBLISHED.items(), small, large, strict=True):
        cells = (f"{found.verdict}: {cells_in_brief(found, 'steps')[1]}" for found in both)
        table.append([change, f"{direction} ({source})", *cells])
    print(markdown_table(table, [False] * 4))
    for size, verdicts in ((1, small), (2, large)):
        counts = Counter(standing(found, way) for found, (way, _) in zip(verdicts, PUBLISHED.values(), strict=True))
        print(f"Size {size}: {dict(counts)}")
    sides = Counter((side_of(one), side_of(two)) for one, two in zip(small, large, strict=True))
    print(f"From size 1 to size 2: {dict(sides)}")


if __name__ == "__main__":
    main()
