"""What the terminal shows while a study runs."""

import math
import time

from rich import get_console
from rich.console import Group
from rich.live import Live
from rich.table import Table
from rich.text import Text

from cipherseq.launch.conducting import Conductor
from cipherseq.studies.planner import Job, chosen_rates, verdicts
from cipherseq.studies.wording import figure


def standing(conductor: Conductor, labels: list[str]) -> Table:
    design, results = conductor.study.design, conductor.results
    rates = chosen_rates(design, results)
    table = Table("Config", "Rate", "Runs", "Ratio", "Interval", "Verdict")
    for config, (label, found) in enumerate(zip(labels, [None, *verdicts(design, results)], strict=True)):
        cells = [f"{rates[config]:g}" if rates else "tuning", str(sum(job.config == config for job in results))]
        if found is None:
            cells += ["", "", "the base"]
        elif found.ratio and found.low and found.high:
            cells += [figure(found.ratio), f"{figure(found.low)} to {figure(found.high)}", found.verdict]
        table.add_row(Text(label), *cells)
    return table


def ended(job: Job, conductor: Conductor, labels: list[str]) -> str:
    bits, tuning = conductor.results[job].bits, job.seed == conductor.study.design.tuning_seed
    score = f"{bits:.4g} bits a character on {'validation' if tuning else 'test'}" if bits < math.inf else "diverged"
    return f"{labels[job.config]}, rate {job.rate:g}, {'tuning' if tuning else f'seed {job.seed}'}: {score}"


def watch(conductor: Conductor, seconds: float) -> None:
    """Runs the study, with a line for each job that ends and, in a terminal, a table that stays up to date."""
    console, labels, started = get_console(), conductor.study.labels, time.monotonic()
    table = standing(conductor, labels)

    def clock() -> str:
        return "{}:{:02}".format(*divmod(int(time.monotonic() - started), 60))

    def view() -> Group:
        running = "; ".join(labels[job.config] for job in list(conductor.running))
        return Group(table, Text(f"{clock()}  Training: {running}", no_wrap=True, overflow="ellipsis"))

    console.print(
        Text(f"{len(labels)} configs, {conductor.slots} jobs at a time, in {conductor.study.folder}"), soft_wrap=True
    )
    with Live(console=console, get_renderable=view, refresh_per_second=1, transient=True):
        for job in filter(None, conductor.run(seconds)):
            table = standing(conductor, labels)
            console.print(Text(f"{clock():>6}  {ended(job, conductor, labels)}"), soft_wrap=True)
    console.print(table)
