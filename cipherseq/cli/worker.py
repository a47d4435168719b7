"""Trains one run in this process. Run as a module, it takes its config from standard input."""

import json
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cipherseq import records
from cipherseq.cli.exits import clean_exit
from cipherseq.errors import Interrupted
from cipherseq.records import Record


@contextmanager
def stopping_on_signals(folder: Path) -> Iterator[None]:
    """Covers the time before and after the training loop, when there is nothing new to save."""

    def stop(number: int, frame: object) -> None:
        advice = f" To go on:\n{records.resume_command(folder)}" if (folder / records.CONFIG).exists() else ""
        raise Interrupted(f"Stopped by {signal.Signals(number).name}.{advice}", number)

    earlier = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


def work(config: Record, folder: Path) -> None:
    with stopping_on_signals(folder):
        from cipherseq.assembly.run import train

        train(config, folder)


if __name__ == "__main__":
    with clean_exit():
        job = json.load(sys.stdin)
        work(job["config"], Path(job["folder"]))
