"""Experiment trackers. `curves.csv` is written whichever is chosen."""

import netrc
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlparse

from lightning.pytorch.loggers import Logger, WandbLogger

from cipherseq.errors import CipherseqError, require
from cipherseq.storage import write_file


def is_logged_in() -> bool:
    if os.environ.get("WANDB_API_KEY"):
        return True
    try:
        host = urlparse(os.environ.get("WANDB_BASE_URL", "https://api.wandb.ai")).netloc
        return host in netrc.netrc(os.environ.get("NETRC")).hosts
    except (OSError, netrc.NetrcParseError):
        return False


@contextmanager
def weights_and_biases(folder: Path, project: str, entity: str | None = None, mode: str = "auto") -> Iterator[Logger]:
    """`auto` follows WANDB_MODE, and is otherwise online only for a user who has logged in."""
    if mode == "auto":
        mode = os.environ.get("WANDB_MODE") or ("online" if is_logged_in() else "offline")
    require(
        mode in ("online", "offline", "disabled"),
        f"logger.mode must be auto, online or offline, not {mode!r}.",
    )
    if mode != "online":
        os.environ["WANDB_ERROR_REPORTING"] = "false"  # or an offline run still calls home
    import wandb

    id_file = folder / "wandb" / "run_id.txt"  # so that a resumed run continues its own chart
    if not id_file.exists():
        write_file(id_file, uuid.uuid4().hex[:12])
    try:
        run = wandb.init(
            project=project,
            entity=entity,
            name=folder.name,
            id=id_file.read_text(),
            resume="allow" if mode == "online" else None,
            dir=folder,
            settings=wandb.Settings(mode=mode, console="off", quiet=True),  # type: ignore[arg-type]
        )
    except wandb.Error as error:
        raise CipherseqError(
            f"Weights & Biases did not start: {error} Use logger.mode=offline to log locally."
        ) from error
    run.define_metric("*", step_metric="trainer/global_step")
    with run:  # finishes the run, so that the next one in this process is a run of its own
        yield WandbLogger(experiment=run)
