"""Trains what the planner asks for, until it asks for nothing or the time is up, and shows how the study stands."""

import math
import time
from collections.abc import Mapping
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
from cipherseq.study.configs import Request, plan_study, trial_config
from cipherseq.study.folder import Study, open_study
from cipherseq.study.planner import Results, Trial, chosen_rates, next_trials, verdicts
from cipherseq.study.verdicts import ratio_text
from cipherseq.terminal import say, terminal

SUBMITTED_AT_ONCE = 16


def run_studies(
    requests: Mapping[Path, Request], output: Path, deadline: float, margin: float | None, jobs: int | None
) -> None:
    """One study, or the several of an atlas, by their folders. Each gets an even share of the time that is left."""
    command = "study" if output in requests else "atlas"
    check_replaceable(output, command)
    plans = {folder: plan_study(request) for folder, request in requests.items()}
    with ExitStack() as locks:
        for folder in dict.fromkeys([output, *requests]):
            locks.enter_context(sole_writer(folder))
        studies = [open_study(plan, folder, margin) for folder, plan in plans.items()]
        waiting, failures = [study for study in studies if not study.is_over()], list[str]()
        while waiting and not failures:
            seconds, study = (deadline - time.monotonic()) / len(waiting), waiting.pop(0)
            failures = train_trials(study, requests[study.folder], jobs, seconds)
        findings = Findings(list(map(comparison_of, studies)), [])
        write_report(findings, output, command)
    for comparison in findings.comparisons:
        if len(studies) > 1 and comparison.corpus:
            say(f"On {comparison.corpus}:")
        say(*comparison.answers)
    say(f"Open {output / 'report.html'}")
    require(not failures, "\n  ".join([f"The study stopped because a job failed. {AGAIN}", *failures]))
    if not all(study.is_over() for study in studies):
        say(f"The minutes are spent. {AGAIN}")


def runner_for(study: Study, request: Request, jobs: int | None) -> Runner:
    launcher = request.launcher_in(study.folder)
    if launcher.cluster:
        return Runner(launcher, jobs or launcher.settings.get("array_parallelism", SUBMITTED_AT_ONCE))
    on_cpu = all(config.trainer.accelerator == "cpu" for config in study.configs)
    return Runner(launcher, jobs or launcher.settings.get("n_jobs", -1 if on_cpu else 1))


def train_trials(study: Study, request: Request, jobs: int | None, seconds: float) -> list[str]:
    """Returns any failures. Jobs that are running when the time is up save and stop."""
    started, labels, results = time.monotonic(), study.labels, study.results()
    wanted, table = next_trials(study.design, results), standing(study, results)
    running: dict[Job, Trial] = {}
    failures: list[str] = []

    def clock() -> str:
        return "{}:{:02}".format(*divmod(int(time.monotonic() - started), 60))

    def view() -> Group:
        names = "; ".join(labels[trial.config] for trial in list(running.values()))
        return Group(table, Text(f"{clock()}  Training: {names}", no_wrap=True, overflow="ellipsis"))

    live = Live(console=terminal(), get_renderable=view, refresh_per_second=1, transient=True)
    with runner_for(study, request, jobs) as runner, live:
        say(f"{len(labels)} configs, {runner.slots} jobs at a time, in {study.folder}")
        while time.monotonic() < started + seconds and (running or (wanted and not failures)):
            for trial in wanted:
                if trial not in running.values() and len(running) < runner.slots and not failures:
                    job = Job(trial_config(request, study, trial), study.folder_of(trial))
                    running[job] = trial
                    runner.queued.append(job)
            for job, failure in runner.poll():
                trial = running.pop(job)
                if score := study.result(trial):  # a run that diverged has one too
                    results[trial] = score
                    wanted, table = next_trials(study.design, results), standing(study, results)
                    say(f"{clock():>6}  {labels[trial.config]}, {outcome(study, trial, score.bits)}")
                else:
                    failures.append(f"{job.folder}: {failure}")
    terminal().print(table)
    return failures


def outcome(study: Study, trial: Trial, bits: float) -> str:
    tuning = trial.seed == study.design.tuning_seed
    score = f"{bits:.4g} bits a character on {'validation' if tuning else 'test'}" if bits < math.inf else "diverged"
    return f"rate {trial.rate:g}, {'tuning' if tuning else f'seed {trial.seed}'}: {score}"


def standing(study: Study, results: Results) -> Table:
    rates = chosen_rates(study.design, results)
    table = Table("Config", "Rate", "Runs", "Ratio", "Interval", "Verdict")
    for config, (label, found) in enumerate(zip(study.labels, [None, *verdicts(study.design, results)], strict=True)):
        cells = [f"{rates[config]:g}" if rates else "tuning", str(sum(trial.config == config for trial in results))]
        if found is None:
            cells += ["", "", "the base"]
        elif found.ratio and found.low and found.high:
            cells += [ratio_text(found.ratio), f"{ratio_text(found.low)} to {ratio_text(found.high)}", found.verdict]
        table.add_row(label, *cells)
    return table
