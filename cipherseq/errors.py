"""Problems that the user can fix. Commands print these without a traceback."""

import signal

# A cluster sends SIGUSR1 ahead of a job's time limit. Windows has no such signal.
STOP_SIGNALS = tuple(getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGUSR1") if hasattr(signal, name))
AGAIN = "Run the same command again to go on."
NOTHING_IS_LOST = f"Nothing is lost. {AGAIN}"


class CipherseqError(Exception):
    """Bad input, a bad config or an unusable file. The message names the cause."""


class CipherseqWarning(UserWarning):
    """A model has reason to doubt its output."""


class Diverged(CipherseqError):
    """The loss or the weights stopped being finite. For a study that is a result, and not an accident."""


class Interrupted(CipherseqError):
    """A signal stopped training."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.signal_number = signal_number


def explanation(error: BaseException) -> str | None:
    """For the user. None if the error is a fault of the code, which deserves its traceback."""
    if isinstance(error, CipherseqError):
        return str(error)
    if isinstance(error, OSError):
        return f"{error.filename or 'input or output failed'}: {error.strerror or error}."
    if isinstance(error, MemoryError) or any(text in str(error) for text in ("allocate memory", "out of memory")):
        return "out of memory. Use a smaller batch, shorter lines or a smaller model."
    return None


def require(condition: object, message: str) -> None:
    if not condition:
        raise CipherseqError(message)
