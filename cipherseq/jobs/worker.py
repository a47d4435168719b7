"""The life of a job's process. On Linux one server imports this, and forks every job, which saves seconds on each."""

import gc
import os
import signal
import sys
import traceback
from importlib import import_module
from pathlib import Path

from cipherseq.config.schema import Config
from cipherseq.errors import Interrupted, explanation
from cipherseq.process import tune_memory
from cipherseq.runs import records

signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to answer, also during these slow imports
tune_memory()
torch = import_module("torch")
THREADS = torch.get_num_threads()
torch.set_num_threads(1)  # OpenMP's threads do not survive a fork, so none may start here
for name in ("cipherseq.training.run", "cipherseq.models.transformer", "cipherseq.models.blt", "torch._dynamo"):
    import_module(name)
gc.freeze()  # a search in a job would copy every page that it touches


def train_job(config: Config, folder: Path, cores: int) -> str:
    """Returns why it failed, if it did."""
    from cipherseq.training.machine import tune_process
    from cipherseq.training.run import train

    torch.set_num_threads(min(cores, THREADS))
    tune_process()
    try:
        train(config, folder, wait=True)
    except Interrupted as stop:  # it has saved, and its parent may be gone
        print(stop, flush=True)
        os._exit(128 + stop.signal_number)
    except Exception as error:
        cause = explanation(error)
        print(f"Error: {cause}" if cause else traceback.format_exc(), file=sys.stderr)
        return cause or f"{error!r} (see {folder / records.LOG})"
    return ""
