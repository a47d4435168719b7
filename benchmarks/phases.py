"""`python -m benchmarks.phases FILE COMMAND ...` runs a command of cipherseq, and writes where its time went.

A timer looks at the command's stack fifty times a second, so the package needs no clocks of its own.
"""

import json
import signal
import sys
import time
from collections import defaultdict
from pathlib import Path
from traceback import walk_stack
from types import FrameType

# A sample belongs to the first phase that has a function on the stack. What is left is preparation.
PHASES = {
    "imports": {"_find_and_load"},
    "scoring": {
        "validation_step",
        "test_step",
        "on_validation_batch_end",
        "on_test_batch_end",
        "loss",
        "score",
        "finish",
    },
    "work": {"advance", "decode", "force", "generate", "trace_line", "write"},
}


class Watch:
    def __init__(self) -> None:
        self.seconds, self.clock = defaultdict[str, float](float), time.perf_counter()

    def __call__(self, number: int, frame: FrameType | None) -> None:
        names = {one.f_code.co_name for one, _ in walk_stack(frame)}
        phase = next((phase for phase, marks in PHASES.items() if names & marks), "preparation")
        earlier, self.clock = self.clock, time.perf_counter()
        self.seconds[phase] += self.clock - earlier


if __name__ == "__main__":
    record, watch = Path(sys.argv.pop(1)), Watch()
    signal.signal(signal.SIGALRM, watch)
    signal.setitimer(signal.ITIMER_REAL, 0.02, 0.02)
    try:
        from cipherseq.__main__ import main

        main()
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        record.write_text(json.dumps(watch.seconds))
