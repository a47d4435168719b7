"""Find out how much training a change saves, and whether that lasts, with tuned rates and several seeds."""

import json
import time
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from cipherseq.cli import options
from cipherseq.cli.exits import stopping_with
from cipherseq.errors import NOTHING_IS_LOST, require
from cipherseq.limits import BUDGET_RANGE, COSTS, MINUTES

__all__ = ["run"]


def run(
    overrides: Sequence[str],
    output: str | PathLike[str],
    *,
    budgets: Sequence[float] | None = None,
    across: str | None = None,
    change: Sequence[str] | None = None,
    no_tuning: bool = False,
    minutes: float = MINUTES,
    margin: float | None = None,
    cost: str | None = None,
    config_dir: str | PathLike[str] | None = None,
    jobs: int | None = None,
) -> list[dict[str, Any]]:
    """Run a study, or go on with it, and return the `comparisons` of its verdicts.json."""
    deadline, folder, (least, most) = time.monotonic() + 60 * minutes, Path(output).expanduser(), BUDGET_RANGE
    for listed in (overrides, change):
        require(not isinstance(listed, str), 'Give the overrides as a list, as in ["experiment=c1,c2"].')
    require(minutes >= 0 and (margin is None or 0.001 <= margin <= 1), "minutes is 0 or more, and margin 0.001 to 1.")
    sound = all(isinstance(budget, int | float) and least <= budget <= most for budget in budgets or [])
    require(sound, f"budgets is a list of numbers from {least:g} to {most:g}, as in [0.5, 1, 2].")
    require(cost in (None, *COSTS), f"cost is one of {', '.join(COSTS)}, not {cost!r}.")
    from cipherseq.study.configs import Request, flags_of
    from cipherseq.study.loop import run_studies

    request = Request.parse(overrides, Path(config_dir) if config_dir else None, change or [])
    flags = flags_of(budgets, margin, cost, no_tuning)
    run_studies(request.split(across, folder), folder, "study", flags, deadline, jobs)
    return json.loads((folder / "verdicts.json").read_bytes())["comparisons"]


def main() -> None:
    parser = options.command("study", __doc__)
    parser.epilog = f"Example: {parser.prog} experiment=c1,c2,c3 data=brown --output runs/my-study"
    add = parser.add_argument
    add("overrides", nargs="+", metavar="OVERRIDE", help="as for a multirun; each list's first value makes the base")
    add("--across", metavar="KEY=A,B", help="repeat the comparisons at each value of one setting, such as size=1,2")
    options.add_study_flags(parser)
    args = vars(parser.parse_args())
    with stopping_with(lambda: NOTHING_IS_LOST):
        run(**args)
