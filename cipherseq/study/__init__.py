"""Find out what a change does: tune each config's rate, pair the runs, and add seeds until each has a verdict."""

import json
import time
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from cipherseq.cli import options
from cipherseq.cli.exits import stopping_with
from cipherseq.errors import NOTHING_IS_LOST, require

__all__ = ["run"]
MINUTES = 30


def run(
    overrides: Sequence[str],
    output: str | PathLike[str],
    *,
    minutes: float = MINUTES,
    margin: float | None = None,
    config_dir: str | PathLike[str] | None = None,
    jobs: int | None = None,
) -> list[dict[str, Any]]:
    """Run a study, or go on with it, and return the `comparisons` of its verdicts.json."""
    deadline, folder = time.monotonic() + 60 * minutes, Path(output).expanduser()
    require(not isinstance(overrides, str), 'Give the overrides as a list, as in ["experiment=c1,c2"].')
    require(minutes >= 0 and (margin is None or 0.001 <= margin <= 1), "minutes is 0 or more, and margin 0.001 to 1.")
    from cipherseq.study.configs import Request
    from cipherseq.study.loop import run_studies

    run_studies(
        {folder: Request.parse(overrides, Path(config_dir) if config_dir else None)}, folder, deadline, margin, jobs
    )
    return json.loads((folder / "verdicts.json").read_bytes())["comparisons"]


def main() -> None:
    parser = options.command("study", __doc__)
    parser.epilog = f"Example: {parser.prog} experiment=c1,c2,c3 data=brown --output runs/my-study"
    parser.add_argument(
        "overrides", nargs="+", metavar="OVERRIDE", help="as for a multirun; each list's first value makes the base"
    )
    options.add_study_flags(parser, MINUTES)
    with stopping_with(lambda: NOTHING_IS_LOST):
        run(**vars(parser.parse_intermixed_args()))
