"""Problems that the user can fix. Commands print these without a traceback."""

import signal

# A cluster sends SIGUSR1 ahead of a job's time limit. Windows has no such signal.
STOP_SIGNALS = tuple(getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGUSR1") if hasattr(signal, name))


class CipherseqError(Exception):
    """Bad input, a bad config or an unusable file. The message names the cause."""


class CipherseqWarning(UserWarning):
    """A model has reason to doubt its output."""


class Interrupted(CipherseqError):
    """A signal stopped training."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.signal_number = signal_number


def require(condition: object, message: str) -> None:
    if not condition:
        raise CipherseqError(message)
