"""Find out what a change does: tune each config's rate, pair the runs, and add seeds until each has a verdict."""

import math
import signal
import time
from pathlib import Path

from cipherseq.cli import options
from cipherseq.cli.exits import clean_exit, on_stop_signals
from cipherseq.errors import Interrupted, require
from cipherseq.launch.output import forgiving_output

MINUTES = 30
AGAIN = "Run the same command again to go on."


def stop(number: int, frame: object) -> None:
    raise Interrupted(f"Stopped by {signal.Signals(number).name}. Nothing is lost. {AGAIN}", number)


@forgiving_output()
def main() -> None:
    started = time.monotonic()
    parser = options.command("study", __doc__)
    parser.epilog = f"Example: {parser.prog} experiment=c1,c2,c3 data=brown --output runs/my-study"
    add = parser.add_argument
    add("overrides", nargs="+", metavar="OVERRIDE", help="as for a multirun; each list's first value makes the base")
    add("--output", type=Path, required=True, metavar="DIR", help="for the runs, the report and verdicts.json")
    add(
        "--minutes",
        type=options.bounded(float, 0, math.inf),
        default=MINUTES,
        metavar="N",
        help=f"stop after this long; the same command goes on from there (default {MINUTES})",
    )
    add(
        "--margin",
        type=options.bounded(float, 0.001, 1),
        metavar="X",
        help="a change of less than this share counts as equivalent (default 0.1)",
    )
    add("--config-dir", type=Path, metavar="DIR", help="a folder of your own configs")
    add("--jobs", type=options.bounded(int, -1, 1024), metavar="N", help="runs at a time (default: one for each core)")
    args = parser.parse_intermixed_args()

    from cipherseq.analysis.comparisons import comparison_of
    from cipherseq.analysis.reporting import Findings, write_report
    from cipherseq.cli.study_progress import watch
    from cipherseq.launch.conducting import Conductor
    from cipherseq.launch.locks import sole_writer
    from cipherseq.launch.planning import Request, open_study, plan_study
    from cipherseq.studies.planner import next_jobs

    request = Request.parse(args.overrides, args.config_dir)
    record = plan_study(request)
    with sole_writer(args.output), on_stop_signals(stop):
        study = open_study(record, args.output, args.margin)
        conductor = Conductor(request, study, args.jobs)
        watch(conductor, 60 * args.minutes - (time.monotonic() - started))
        findings = Findings([comparison_of(study)], [])
        write_report(findings, args.output)
        print(*findings.answers, f"Open {args.output / 'report.html'}", sep="\n")
    require(
        not conductor.failures, "\n  ".join([f"The study stopped because a job failed. {AGAIN}", *conductor.failures])
    )
    if next_jobs(study.design, study.results()):
        print(f"The minutes are spent. {AGAIN}")


if __name__ == "__main__":
    with clean_exit():
        main()
