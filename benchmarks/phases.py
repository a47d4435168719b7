"""`python -m benchmarks.phases FILE COMMAND ...` runs a command of cipherseq, and writes where its time went.

A thread looks at the command's stack a hundred times a second, so the package needs no clocks of its own.
"""

import json
import sys
import threading
import time
from collections import defaultdict
from pathlib import Path
from traceback import walk_stack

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
    "work": {"advance", "decode", "force", "generate", "trace_line", "write", "run_jobs"},
}


def watch(seconds: dict[str, float], done: threading.Event) -> None:
    main, clock = threading.main_thread().ident or 0, time.perf_counter()
    while not done.wait(0.01):
        names = {frame.f_code.co_name for frame, _ in walk_stack(sys._current_frames()[main])}
        phase = next((phase for phase, marks in PHASES.items() if names & marks), "preparation")
        earlier, clock = clock, time.perf_counter()
        seconds[phase] += clock - earlier


if __name__ == "__main__":
    record, seconds, done = Path(sys.argv.pop(1)), defaultdict[str, float](float), threading.Event()
    threading.Thread(target=watch, args=(seconds, done), daemon=True).start()
    try:
        from cipherseq.__main__ import main

        main()
    finally:
        done.set()
        record.write_text(json.dumps(seconds))
