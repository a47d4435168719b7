"""Problems that the user can fix. Commands print these without a traceback."""

import signal

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class CipherseqError(Exception):
    """Bad input, a bad config or an unusable file. The message names the cause."""


class Interrupted(CipherseqError):
    """A signal stopped training."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.signal_number = signal_number


def require(condition: object, message: str) -> None:
    if not condition:
        raise CipherseqError(message)
