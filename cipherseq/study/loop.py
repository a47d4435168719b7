"""Trains what the planner asks for, until it asks for nothing or the time is up, and shows how the study stands."""

import math
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from rich.console import Group
from rich.live import Live
from rich.table import Table
from rich.text import Text

from cipherseq.errors import AGAIN, require
from cipherseq.jobs.runner import Job, Runner
from cipherseq.report.comparisons import Findings, comparison_of
from cipherseq.report.folder import check_replaceable, write_report
from cipherseq.storage import sole_writer
from cipherseq.study.configs import Flags, Request, plan_study, trial_config
from cipherseq.study.design import Trial
from cipherseq.study.folder import Study, check_no_other_study, open_study
from cipherseq.study.sentences import interval_text, ratio_text
from cipherseq.study.verdicts import Verdict
from cipherseq.terminal import say, terminal

SUBMITTED_AT_ONCE = 16
EARLY_SEEDS = 16  # enough to decide most comparisons


class Progress:
    """One study, and how it stands."""

    def __init__(self, study: Study, request: Request) -> None:
        self.study, self.request, self.results = study, request, study.results()
        self.labels = [", ".join(filter(None, [request.across, label])) for label in study.labels]
        self.standing = study.standing(self.results)

    def collect(self, trial: Trial) -> str | None:
        """What the trial scored, in words, or None if it failed. A run that diverged has a score too."""
        if not (score := self.study.result(trial)):
            return None
        self.results[trial] = score
        self.standing = self.study.standing(self.results)
        design = self.study.design
        seed, split = ("tuning", "validation") if trial.seed == design.tuning_seed else (f"seed {trial.seed}", "test")
        said = f"{score.bits:.4g} bits a character on {split}" if score.bits < math.inf else "diverged"
        steps = design.steps_of(trial.config, trial.budget)
        return f"{self.labels[trial.config]}, {steps:,} steps, rate {trial.rate:g}, {seed}: {said}"


def run_studies(
    requests: Mapping[Path, Request], output: Path, command: str, flags: Flags, deadline: float, jobs: int | None
) -> None:
    """One study, or one for each value that it runs across, by their folders."""
    with ExitStack() as locks:
        locks.enter_context(sole_writer(output))
        check_replaceable(output, command)
        check_no_other_study(output, next(iter(requests.values())).across)
        plans = {folder: plan_study(request, flags) for folder, request in requests.items()}
        for folder in requests.keys() - {output}:
            locks.enter_context(sole_writer(folder))
        asks_anew = bool(flags.budgets) or not flags.tuning
        studies = [Progress(open_study(plan, folder, asks_anew), requests[folder]) for folder, plan in plans.items()]
        failures = train_trials(studies, output, jobs, deadline) if any(one.standing.wanted for one in studies) else []
        findings = Findings([comparison_of(one.study) for one in studies], [])
        write_report(findings, output, command)
    for comparison in findings.comparisons:
        say(
            *([f"With {comparison.across}:"] if comparison.across else []), *comparison.answers, *comparison.floor_notes
        )
    if any(one.study.record.recorded for one in studies):
        say("An earlier version recorded these verdicts, on the loss. For verdicts in steps, add --budgets 0.5,1,2.")
    say(f"Open {output / 'report.html'}")
    require(not failures, "\n  ".join([f"The study stopped because a job failed. {AGAIN}", *failures]))
    if any(one.standing.wanted for one in studies):
        say(f"The minutes are spent. {AGAIN}")


def runner_for(studies: Sequence[Progress], output: Path, jobs: int | None) -> Runner:
    launcher = studies[0].request.launcher_in(output)
    if launcher.cluster:
        return Runner(launcher, jobs or launcher.settings.get("array_parallelism", SUBMITTED_AT_ONCE))
    on_cpu = all(config.trainer.accelerator == "cpu" for one in studies for config in one.study.configs)
    return Runner(launcher, jobs or launcher.settings.get("n_jobs", -1 if on_cpu else 1))


def most_urgent(studies: Sequence[Progress]) -> list[tuple[Progress, Trial]]:
    """One corpus gets its early seeds before the next begins. Taking turns could spend all the time on tuning."""
    corpora = [one.study.record.fingerprint for one in studies]

    def turn(one: Progress, trial: Trial) -> int:
        is_early = trial.seed <= one.study.design.tuning_seed + EARLY_SEEDS
        return corpora.index(one.study.record.fingerprint) if is_early else len(corpora)

    wanted = [
        ((turn(one, trial), urgency), one, trial) for one in studies for trial, urgency in one.standing.wanted.items()
    ]
    return [(one, trial) for _, one, trial in sorted(wanted, key=lambda entry: entry[0])]


def train_trials(studies: Sequence[Progress], output: Path, jobs: int | None, deadline: float) -> list[str]:
    """Returns any failures. Jobs that are running when the time is up save and stop."""
    started, wanted = time.monotonic(), most_urgent(studies)
    running: dict[Job, tuple[Progress, Trial]] = {}
    failures: list[str] = []

    def clock() -> str:
        return "{}:{:02}".format(*divmod(int(time.monotonic() - started), 60))

    def view() -> Group:
        names = "; ".join(one.labels[trial.config] for one, trial in list(running.values()))
        return Group(table_of(studies), Text(f"{clock()}  Training: {names}", no_wrap=True, overflow="ellipsis"))

    live = Live(console=terminal(), get_renderable=view, refresh_per_second=1, transient=True)
    with runner_for(studies, output, jobs) as runner, live:
        say(f"{sum(len(one.labels) for one in studies)} configs, {runner.slots} jobs at a time, in {output}")
        while time.monotonic() < deadline and (running or (wanted and not failures)):
            for one, trial in wanted:
                if (one, trial) not in running.values() and len(running) < runner.slots and not failures:
                    job = Job(trial_config(one.request, one.study, trial), one.study.folder_of(trial))
                    running[job] = one, trial
                    runner.queued.append(job)
            for job, failure in runner.poll():
                one, trial = running.pop(job)
                if outcome := one.collect(trial):
                    wanted = most_urgent(studies)
                    say(f"{clock():>6}  {outcome}")
                else:
                    failures.append(f"{job.folder}: {failure}")
    terminal().print(table_of(studies))
    return failures


def cell_of(found: Verdict) -> str:
    if not found.ratio:
        return "no verdict" if found.withheld else ""
    unit = "steps" if found.metric == "steps" else "loss"
    return f"{found.verdict}: {ratio_text(found.ratio)}× {unit} ({interval_text(found)})"


def table_of(studies: Sequence[Progress]) -> Table:
    table = Table("Config", *(f"Budget {budget:g}" for budget in studies[0].study.design.budgets))
    for one in studies:
        for label, ladder in zip(one.labels[1:], one.standing.verdicts, strict=True):
            table.add_row(Text(label), *map(cell_of, ladder))
    return table
