"""The ranks of a distributed run: whether a launcher has started them, or the run must start them itself.

Lightning takes the number of ranks from SLURM's variables wherever it finds them. They are also set in a batch
script and in an interactive shell, where only one process runs.
"""

import atexit
import gc
import os
import socket
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from torch import distributed

from cipherseq.config.schema import Config, TrainerSettings
from cipherseq.errors import Interrupted, explanation, require
from cipherseq.jobs.pool import Pool
from cipherseq.training.machine import tune_process

SLURM_RANKS = ("SLURM_NTASKS", "SLURM_NTASKS_PER_NODE", "SLURM_PROCID", "SLURM_LOCALID")
TORCH_RANKS = ("RANK", "LOCAL_RANK", "NODE_RANK", "GROUP_RANK", "WORLD_SIZE", "TORCHELASTIC_RUN_ID")


def forget(names: tuple[str, ...]) -> None:
    for name in names:
        os.environ.pop(name, None)


def count_in(name: str, otherwise: int = 1) -> int:
    value = os.environ.get(name, "")
    return int(value) if value.isdecimal() else otherwise


def tasks_of_srun() -> int:
    """How many copies of this command srun has started. Under `srun --pty`, only the first task has a shell."""
    return 1 if "SLURM_PTY_PORT" in os.environ else count_in("SLURM_STEP_NUM_TASKS")


def settle_ranks(trainer: TrainerSettings) -> None:
    """Leaves in the environment only the ranks that are real, and refuses a launch of the wrong size."""
    require(
        trainer.strategy != "ddp" or not (hasattr(sys, "ps1") or sys.flags.interactive),
        "trainer=ddp cannot run inside a notebook or an interactive Python. Run it as a command, which in a cell is "
        "!python -m cipherseq.train trainer=ddp",
    )
    ranks, tasks = trainer.devices * trainer.num_nodes, tasks_of_srun()
    asked = f"trainer.devices={trainer.devices} and trainer.num_nodes={trainer.num_nodes} ask for {ranks}"
    if "LOCAL_RANK" in os.environ and "WORLD_SIZE" in os.environ:
        started = count_in("WORLD_SIZE")
        require(started == ranks, f"torchrun has started {started} processes, and {asked}. Make them agree.")
    if trainer.strategy != "ddp":
        forget(SLURM_RANKS + TORCH_RANKS)
    elif "LOCAL_RANK" in os.environ or tasks == 1 or (tasks == trainer.num_nodes and "NODE_RANK" in os.environ):
        forget(SLURM_RANKS)
        require(
            trainer.num_nodes == 1 or "MASTER_ADDR" in os.environ,
            f"trainer.num_nodes={trainer.num_nodes}, and nothing has started the other nodes. Use srun with one task "
            "for each device, or set MASTER_ADDR, MASTER_PORT and NODE_RANK on each node.",
        )
    else:
        nodes = count_in("SLURM_STEP_NUM_NODES")
        require(
            (tasks, nodes) == (ranks, trainer.num_nodes) and count_in("SLURM_LOCALID", 0) < trainer.devices,
            f"SLURM has started {tasks} tasks on {nodes} nodes, and {asked}. "
            f"Use srun --nodes={trainer.num_nodes} --ntasks-per-node={trainer.devices}.",
        )
        # Lightning reads the allocation's sizes in place of this step's.
        sizes = {"SLURM_NTASKS": tasks, "SLURM_NNODES": nodes, "SLURM_NTASKS_PER_NODE": trainer.devices}
        os.environ.update({name: str(size) for name, size in sizes.items()})
        if "SLURM_STEP_NODELIST" in os.environ:
            os.environ["SLURM_NODELIST"] = os.environ["SLURM_STEP_NODELIST"]
        # In a job of this name, Lightning loads no checkpoint of its own in the place of ours.
        os.environ["SLURM_JOB_NAME"] = "interactive"


def ranks_are_launched() -> bool:
    """After `settle_ranks`."""
    return "LOCAL_RANK" in os.environ or "SLURM_NTASKS" in os.environ


def is_first_rank() -> bool:
    """True in the one process that writes the run folder, under SLURM, torchrun or our own launch."""
    return all(os.environ.get(name, "0") == "0" for name in ("RANK", "SLURM_PROCID", "NODE_RANK", "LOCAL_RANK"))


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def run_rank(train: Callable[[], None]) -> None:
    tune_process()
    try:
        train()
    except Interrupted:  # the first rank says so
        pass
    except Exception as error:  # at once, since the first rank may be waiting for this one
        print(explanation(error) or traceback.format_exc(), file=sys.stderr)


def leave_group() -> None:
    """Lightning lets Gloo's threads outlive Python, and one that is still freeing a tensor then aborts the process."""
    gc.collect()  # DDP's wrapper holds the group too
    if distributed.is_initialized():
        distributed.destroy_process_group()


@contextmanager
def sibling_ranks(config: Config, train: Callable[[], None]) -> Iterator[None]:
    """Runs this node's other ranks, unless a launcher has.

    Lightning would start them by repeating the command line, which in a sweep repeats the whole sweep.
    """
    with ExitStack() as ranks:
        if config.trainer.strategy == "ddp":
            ranks.callback(atexit.register, leave_group)
        if config.trainer.strategy == "ddp" and not config.dry_run and not ranks_are_launched():
            defaults = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port()), "LOCAL_RANK": "0"}
            os.environ.update(defaults | os.environ)  # `training_settings` puts the environment back
            for rank in range(1, config.trainer.devices):
                ranks.enter_context(Pool(run_rank, environment={"LOCAL_RANK": str(rank)})).submit(train)
        yield
