"""Trains what the planner asks for, until it asks for nothing or the time is up, and shows how the study stands."""

import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Group
from rich.live import Live
from rich.table import Table
from rich.text import Text

from cipherseq.errors import AGAIN, require
from cipherseq.jobs.runner import Job, Runner
from cipherseq.report.comparisons import Findings, comparison_of
from cipherseq.report.folder import check_replaceable, write_report
from cipherseq.storage import sole_writer
from cipherseq.study.configs import Request, plan_study, trial_config
from cipherseq.study.design import Trial
from cipherseq.study.folder import Study, check_no_other_study, is_edited, open_study
from cipherseq.study.sentences import cells_in_brief, header_in_brief, main_metric
from cipherseq.terminal import say, terminal

SUBMITTED_AT_ONCE = 16
SECONDS_BETWEEN_LINES = 30  # in a log, where no table can fill in


class Progress:
    """One study, and how it stands."""

    def __init__(self, study: Study, request: Request) -> None:
        self.study, self.request, self.labels = study, request, study.labels
        self.results = {trial: study.result(trial) for trial in study.trials()}
        self.standing = study.standing(self.results)

    def job_for(self, trial: Trial) -> Job:
        for asked in self.standing.wanted:  # their folders say what this round holds, if the study is stopped in it
            if asked not in self.results:
                self.study.folder_of(asked).mkdir(parents=True, exist_ok=True)
                self.results[asked] = None
        return Job(trial_config(self.request, self.study, self.standing, trial), self.study.folder_of(trial))

    def collect(self, trial: Trial) -> bool:
        """Whether the trial has a score. One that diverged has."""
        self.results[trial] = score = self.study.result(trial)
        is_usable = not (score and self.study.design.tuned and score.validation is None)
        require(is_usable, "The runs are not validated, so no rate can be tuned. Validate them, or add --no-tuning.")
        self.standing = self.study.standing(self.results)
        return bool(score)

    def table(self) -> Table:
        metric = main_metric(self.standing.verdicts)
        title = f"Against {self.labels[0]}" + (f", with {self.request.across}" if self.request.across else "")
        table = Table(
            *header_in_brief(metric),
            title=Text(title),
            title_justify="left",
            box=box.SIMPLE_HEAD,
            collapse_padding=True,
        )
        for label, ladder in zip(self.labels[1:], self.standing.verdicts, strict=True):
            for found in ladder:
                name = label.removeprefix(f"{self.labels[0]}, ") if found is ladder[0] else ""
                table.add_row(Text(name, overflow="fold"), *cells_in_brief(found, metric))
        return table


def run_studies(
    requests: Mapping[Path, Request],
    output: Path,
    command: str,
    flags: Mapping[str, Any],
    deadline: float,
    jobs: int | None,
) -> None:
    """One study, or one for each value that it runs across, by their folders."""
    with ExitStack() as locks:
        locks.enter_context(sole_writer(output))
        check_replaceable(output, command)
        check_no_other_study(output, next(iter(requests.values())).across)
        plans = {folder: plan_study(request, flags) for folder, request in requests.items()}
        for folder in requests.keys() - {output}:
            locks.enter_context(sole_writer(folder))
        studies = [Progress(open_study(plan, folder, flags), requests[folder]) for folder, plan in plans.items()]
        failures = train_trials(studies, output, jobs, deadline) if any(one.standing.wanted for one in studies) else []
        findings = Findings([comparison_of(one.study) for one in studies], [])
        write_report(findings, output, command)
    for one, comparison in zip(studies, findings.comparisons, strict=True):
        terminal().print(one.table())
        say(*comparison.answers, *comparison.floor_notes, "")
    if any(one.study.record.recorded for one in studies):
        say("An earlier version recorded these verdicts. To judge them in rounds, add --cost arithmetic.")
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


def say_what_is_edited(one: Progress) -> None:
    for number, config in enumerate(one.study.configs):
        is_new = not any(trial.config == number for trial in one.results)
        if is_new and any(is_edited(config, earlier) for earlier in one.study.record.set_aside.values()):
            say(f"{one.labels[number]} is trained again, because its code has been edited.")


def train_trials(studies: Sequence[Progress], output: Path, jobs: int | None, deadline: float) -> list[str]:
    """Returns any failures. Jobs that are running when the time is up save and stop. The first study goes first."""
    started = said_at = time.monotonic()
    running: dict[Job, tuple[Progress, Trial]] = {}
    failures: list[str] = []
    steps: list[int] = []  # of each run that has ended

    def status() -> str:
        passed, left = time.monotonic() - started, sum(one.standing.steps_left for one in studies)
        said = "{}:{:02}  ".format(*divmod(int(passed), 60)) + f"Runs done: {len(steps):,}, of {sum(steps):,} steps."
        return said + (f" About {max(1, round(left * passed / sum(steps) / 60)):,} min left." if steps and left else "")

    def view() -> Group:
        return Group(next((one for one in studies if one.standing.wanted), studies[-1]).table(), Text(status()))

    live = Live(console=terminal(), get_renderable=view, refresh_per_second=1, transient=True)
    with runner_for(studies, output, jobs) as runner, live:
        say(f"{sum(len(one.labels) for one in studies)} configs, {runner.slots} jobs at a time, in {output}")
        for one in studies:
            say_what_is_edited(one)
        while time.monotonic() < deadline:
            waiting = ((one, t) for one in studies for t in one.standing.wanted if (one, t) not in running.values())
            while len(running) < runner.slots and not failures and (chosen := next(waiting, None)):
                running[job := chosen[0].job_for(chosen[1])] = chosen
                runner.queued.append(job)
            if not running:
                break
            for job, failure in runner.poll():
                one, trial = running.pop(job)
                if not one.collect(trial):
                    failures.append(f"{job.folder}: {failure}")
                    continue
                steps.append(one.study.design.steps_of(*trial[:2]))
                if not terminal().is_terminal and (
                    len(steps) == 1 or time.monotonic() > said_at + SECONDS_BETWEEN_LINES
                ):
                    said_at = time.monotonic()
                    say(status())
    say(status().partition(" About")[0])
    return failures
