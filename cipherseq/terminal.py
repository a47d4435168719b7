"""Progress is printed for whoever may be watching, so a reader that has gone must not end a run."""

import os
import sys
from collections.abc import Iterable, Sequence
from functools import cache

from rich.console import Console
from rich.progress import track
from rich.table import Column, Table


class Terminal(Console):
    def on_broken_pipe(self) -> None:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@cache
def terminal() -> Console:
    return Terminal(markup=False, highlight=False, emoji=False)


def say(*lines: str) -> None:
    for line in lines:
        terminal().print(line, soft_wrap=True)


def progress(steps: range, doing: str) -> Iterable[int]:
    """A bar on a terminal, and one line in a log."""
    if not terminal().is_terminal and steps:
        say(f"{doing}: {len(steps):,}.")
    return track(steps, doing, console=terminal(), transient=True, disable=not terminal().is_terminal)


def show_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]], caption: str | None = None) -> None:
    """The first column names the rows, and the others hold figures."""
    figures = (Column(heading, justify="right") for heading in header[1:])
    table = Table(header[0], *figures, title=title, caption=caption, min_width=len(title))
    for row in rows:
        table.add_row(*row)
    terminal().print(table)
