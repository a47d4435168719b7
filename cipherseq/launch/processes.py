"""Starts a run in a process of its own: a job of a sweep, or one more rank of a distributed run."""

import json
import os
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from cipherseq.config.schema import Config
from cipherseq.launch.cluster import ranks_are_launched

WORKER = [sys.executable, "-m", "cipherseq.cli.worker"]


def start_worker(
    config: Config, folder: Path, local_rank: int = 0, log: IO[bytes] | None = None
) -> subprocess.Popen[bytes]:
    rank = {"LOCAL_RANK": str(local_rank)} if local_rank else {}
    job = {"config": config.model_dump(), "folder": str(folder), "parent": os.getpid(), "local_rank": local_rank}
    worker = subprocess.Popen(WORKER, stdin=subprocess.PIPE, stdout=log, stderr=log, env=os.environ | rank)
    assert worker.stdin is not None
    with suppress(BrokenPipeError), worker.stdin as pipe:  # if it has died already, its status says so
        pipe.write(json.dumps(job).encode())
    return worker


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def sibling_ranks(config: Config, folder: Path) -> Iterator[None]:
    """Run this node's other ranks, unless a launcher has.

    Lightning would start them by repeating the command line, which in a sweep repeats the whole sweep.
    """
    trainer = config.trainer
    if ranks_are_launched() or config.dry_run or trainer.strategy != "ddp":
        yield
        return
    defaults = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port()), "LOCAL_RANK": "0"}
    os.environ.update(defaults | os.environ)  # `training_settings` puts the environment back
    workers = [start_worker(config, folder, rank) for rank in range(1, trainer.devices)]
    try:
        yield
        for worker in workers:
            worker.wait()
    finally:
        for worker in workers:
            worker.kill()
