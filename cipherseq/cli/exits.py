"""How a command ends: a message and a non-zero status for the user's problems, a traceback only for ours."""

import io
import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

from cipherseq.errors import STOP_SIGNALS, Interrupted, explanation
from cipherseq.process import tune_memory


def notify(*messages: str) -> None:
    if sys.stderr and messages:  # without it, print would take standard output in its place
        with suppress(OSError):
            print(*messages, sep="\n", file=sys.stderr)


def leave(message: str, status: int) -> NoReturn:
    notify(message)
    raise SystemExit(status)


@contextmanager
def stopping_with(advice: Callable[[], str]) -> Iterator[None]:
    """Turns a signal to stop into an exception, whose message ends in this advice."""

    def stop(number: int, frame: object) -> None:
        raise Interrupted(f"Stopped by {signal.Signals(number).name}. {advice()}".strip(), number)

    earlier = {number: signal.signal(number, stop) for number in STOP_SIGNALS}
    try:
        yield
    finally:
        for number, previous in earlier.items():
            signal.signal(number, previous)


@contextmanager
def clean_exit() -> Iterator[None]:
    tune_memory()
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        yield
    except Interrupted as stop:
        leave(str(stop), 128 + stop.signal_number)
    except KeyboardInterrupt:
        leave("Interrupted.", 128 + signal.SIGINT)
    except BrokenPipeError:  # the reader, such as `head`, has all that it wants
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python would complain as it exits
        raise SystemExit(141) from None
    except Exception as error:
        if (cause := explanation(error)) is None:
            raise
        leave(f"Error: {cause}", 1)
