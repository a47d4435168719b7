"""Runs one study or several within their minutes, and reports on them."""

import argparse
import math
import signal
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from cipherseq.cli import options
from cipherseq.errors import Interrupted, require

if TYPE_CHECKING:
    from cipherseq.launch.planning import Request

AGAIN = "Run the same command again to go on."


def stop(number: int, frame: object) -> None:
    raise Interrupted(f"Stopped by {signal.Signals(number).name}. Nothing is lost. {AGAIN}", number)


def add_study_flags(parser: argparse.ArgumentParser, minutes: int) -> None:
    add = parser.add_argument
    add("--output", type=Path, required=True, metavar="DIR", help="for the runs, the report and verdicts.json")
    add(
        "--minutes",
        type=options.bounded(float, 0, math.inf),
        default=minutes,
        metavar="N",
        help=f"stop after this long; the same command goes on from there (default {minutes})",
    )
    add(
        "--margin",
        type=options.bounded(float, 0.001, 1),
        metavar="X",
        help="a change of less than this share counts as equivalent (default 0.1)",
    )
    add("--config-dir", type=Path, metavar="DIR", help="a folder of your own configs")
    add("--jobs", type=options.bounded(int, -1, 1024), metavar="N", help="runs at a time (default: one for each core)")


def conduct(
    requests: Mapping[Path, "Request"], output: Path, deadline: float, margin: float | None, jobs: int | None
) -> None:
    """`requests` are by their folders."""
    from cipherseq.analysis.comparisons import comparison_of
    from cipherseq.analysis.ownership import check_replaceable
    from cipherseq.analysis.reporting import Findings, write_report
    from cipherseq.cli.study_progress import watch
    from cipherseq.launch.conducting import conduct_in_turn
    from cipherseq.launch.planning import open_study, plan_study
    from cipherseq.locks import sole_writers
    from cipherseq.studies.planner import next_jobs

    command = "study" if output in requests else "atlas"
    check_replaceable(output, command)
    plans = {folder: plan_study(request) for folder, request in requests.items()}
    with sole_writers([output, *requests]):
        studies = [open_study(plan, folder, margin) for folder, plan in plans.items()]
        failures = conduct_in_turn(requests, studies, deadline, jobs, watch)
        findings = Findings(list(map(comparison_of, studies)), [])
        write_report(findings, output, command)
    for comparison in findings.comparisons:
        print(
            *[f"On {comparison.corpus}:"] * bool(len(studies) > 1 and comparison.corpus), *comparison.answers, sep="\n"
        )
    print(f"Open {output / 'report.html'}")
    require(not failures, "\n  ".join([f"The study stopped because a job failed. {AGAIN}", *failures]))
    if any(next_jobs(study.design, study.results()) for study in studies):
        print(f"The minutes are spent. {AGAIN}")
