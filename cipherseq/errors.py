"""Problems that the user can fix. Commands print these without a traceback."""

import signal

# A cluster sends SIGUSR1 ahead of a job's time limit. Windows has no such signal.
STOP_SIGNALS = tuple(getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGUSR1") if hasattr(signal, name))
AGAIN = "Run the same command again to go on."
NOTHING_IS_LOST = f"Nothing is lost. {AGAIN}"
# Torch raises these as a RuntimeError, so only their words tell them from a fault of the code.
NO_MEMORY = ("allocate memory", "out of memory", "not enough memory")
UNSUPPORTED_GPU = ("no kernel image is available", "is not compatible with devices with SM")


class CipherseqError(Exception):
    """Bad input, a bad config or an unusable file. The message names the cause."""


class CipherseqWarning(UserWarning):
    """A model has reason to doubt its output."""


class Diverged(CipherseqError):
    """The loss or the weights stopped being finite. For a study that is a result, and not an accident."""


class Interrupted(BaseException):
    """A signal stopped the work. It can arise on any line, so like KeyboardInterrupt it passes `except Exception`."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.signal_number = signal_number


def explanation(error: BaseException) -> str | None:
    """For the user. None if the error is a fault of the code, which deserves its traceback."""
    if isinstance(error, CipherseqError):
        return str(error)
    if isinstance(error, OSError):
        return f"{error.filename or 'input or output failed'}: {error.strerror or error}."
    if isinstance(error, MemoryError) or any(text in str(error) for text in NO_MEMORY):
        return "out of memory. Use a smaller batch, shorter lines or a smaller model."
    if any(text in str(error) for text in UNSUPPORTED_GPU):
        return (
            "this build of PyTorch does not support this GPU. Use the CPU, or install a build that does. For an older "
            "card, such as a P100, that is the cu126 build: python tools/install.py --torch cu126"
        )
    return None


def require(condition: object, message: str) -> None:
    if not condition:
        raise CipherseqError(message)
