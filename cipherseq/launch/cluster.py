"""Decides whether a launcher has started a run's ranks, or whether the run must start them itself.

Lightning takes the number of ranks from SLURM's variables wherever it finds them. They are also set in a batch
script and in an interactive shell, where only one process runs.
"""

import os
import sys

from cipherseq.config.schema import TrainerSettings
from cipherseq.errors import require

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
