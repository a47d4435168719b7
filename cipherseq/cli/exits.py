"""How a command ends: a message and a non-zero status for the user's problems, a traceback only for ours."""

import io
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn

from cipherseq.errors import STOP_SIGNALS, CipherseqError, Interrupted
from cipherseq.launch.output import Forgiving, discard


def notify(*messages: str) -> None:
    for message in messages:
        if sys.stderr:  # or print would take standard output in its place
            Forgiving(sys.stderr).write(f"{message}\n")


def leave(message: str, status: int) -> NoReturn:
    notify(message)
    raise SystemExit(status)


@contextmanager
def on_stop_signals(handler: Callable[[int, object], None]) -> Iterator[None]:
    earlier = {number: signal.signal(number, handler) for number in STOP_SIGNALS}
    try:
        yield
    finally:
        for number, previous in earlier.items():
            signal.signal(number, previous)


@contextmanager
def clean_exit() -> Iterator[None]:
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        yield
    except Interrupted as stop:
        leave(str(stop), 128 + stop.signal_number)
    except KeyboardInterrupt:
        leave("Interrupted.", 128 + signal.SIGINT)
    except BrokenPipeError:  # the reader, such as `head`, has all that it wants
        discard(sys.stdout)
        raise SystemExit(141) from None
    except CipherseqError as error:
        leave(f"Error: {error}", 1)
    except OSError as error:
        leave(f"Error: {error.filename or 'input or output failed'}: {error.strerror or error}.", 1)
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and not any(s in str(error) for s in ("allocate memory", "out of memory")):
            raise
        leave("Error: out of memory. Use a smaller batch, shorter lines or a smaller model.", 1)
