"""Experiment trackers. `curves.csv` is written whichever is chosen."""

import hashlib
import html
import json
import netrc
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlparse

from lightning.pytorch.loggers import Logger, WandbLogger

from cipherseq.config.labels import experiment_of, flattened, settings_of
from cipherseq.config.overrides import abbreviated, key_of
from cipherseq.config.schema import Config
from cipherseq.errors import CipherseqError, require
from cipherseq.runs.folder import read_config
from cipherseq.runs.privacy import WITHHELD, is_path, public_data
from cipherseq.storage import write_file

NOT_IN_A_NAME = ("seed", "threads", "score_test", "logger", "experiment", "init_from", "trainer.enable", "trainer.log")
# Left to itself, W&B records the command line, paths, the host's name, the git remote and all installed packages.
PRIVACY: dict[str, Any] = {
    "console": "off",
    "disable_code": True,
    "disable_git": True,
    "host": WITHHELD,
    "save_code": False,
    "x_disable_machine_info": True,
    "x_disable_meta": True,
    "x_disable_stats": True,
    "x_save_requirements": False,
}
LONGEST_GROUP = 110


def is_logged_in(base_url: str) -> bool:
    if os.environ.get("WANDB_API_KEY") or os.environ.get("WANDB_IDENTITY_TOKEN_FILE"):
        return True
    for path in [os.environ["NETRC"]] if "NETRC" in os.environ else [Path.home() / n for n in (".netrc", "_netrc")]:
        with suppress(OSError, UnicodeError, netrc.NetrcParseError):
            if urlparse(base_url).netloc in netrc.netrc(path).hosts:
                return True
    return False


def chosen_mode() -> str:
    """The user's own choice, by WANDB_MODE or `wandb offline`. Without one, online only if they have logged in."""
    import wandb

    if mode := os.environ.get("WANDB_MODE"):
        return mode
    settings = wandb.setup().settings
    return "offline" if settings.mode == "online" and not is_logged_in(settings.base_url) else settings.mode


def is_public(override: str) -> bool:
    """Of the data's settings, only numbers and switches are, and a key is neither."""
    key, value = key_of(override), override.partition("=")[2]
    if key.startswith("data."):
        return key != "data.key" and (value.lower() in ("true", "false") or value.isdecimal())
    return not key.startswith(NOT_IN_A_NAME) and not any(map(is_path, re.split(r"[][{},:'\"]", value)))


def group_of(config: Config) -> str:
    """The same for runs that differ only in their seed, and for no others. It holds no key and no path."""
    data = {key: value for key, value in flattened(config.data, "data").items() if key != "data.key"}
    title = experiment_of(config)[0] or f"{settings_of(config)['model']} {config.recipe.name}"
    typed = {key_of(item): item.lstrip("+") for item in config.overrides if is_public(item)}
    # What a sweep varies is least often the data or a callback, so those are the first to be cut.
    keys = sorted(typed.keys() - {"model", "recipe", "data"}, key=lambda key: (key.startswith(("data", "callb")), key))
    parts = [f"{title} on {data.get('data.name') or data['data']}", *(abbreviated(typed[key]) for key in keys)]
    digest = hashlib.sha256(json.dumps([config.learning_settings(), data], sort_keys=True).encode()).hexdigest()
    return f"{', '.join(parts)[:LONGEST_GROUP]} ({digest[:6]})"


def run_id(folder: Path, mode: str) -> str:
    """Online, a resumed run continues its own chart. Offline it cannot, so each part gets an id of its own."""
    path, fresh = folder / "wandb" / "run_id.txt", uuid.uuid4().hex[:12]
    earlier = path.read_text(errors="replace").strip() if path.exists() else ""
    if not (earlier.isalnum() and mode == "online"):
        write_file(path, fresh)
        return fresh
    return earlier


class Tracker(WandbLogger):
    def __init__(self, run: Any, sends_samples: bool) -> None:
        super().__init__(experiment=run)
        self.sends_samples = sends_samples

    def log_samples(self, text: str, step: int) -> None:
        """As a page, since the record of one of W&B's tables holds local paths."""
        import wandb

        if self.sends_samples:
            self.experiment.log({"samples": wandb.Html(f"<pre>{html.escape(text)}</pre>"), "trainer/global_step": step})


@contextmanager
def weights_and_biases(
    folder: Path, project: str, entity: str | None = None, mode: str = "auto", samples: bool | None = None
) -> Iterator[Logger]:
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")  # or an offline run still calls home
    import wandb

    config = read_config(folder)
    try:
        mode = chosen_mode() if mode == "auto" else mode
        require(
            mode in ("online", "offline", "dryrun", "disabled"),
            f"logger.mode must be auto, online or offline, not {mode!r}.",
        )
        run = wandb.init(
            project=project,
            entity=entity,
            name=f"{group_of(config)}, seed {config.seed}",
            group=group_of(config),
            id=run_id(folder, mode),
            resume="allow" if mode == "online" else None,
            dir=folder,
            settings=wandb.Settings(mode=mode, quiet=True, **PRIVACY),  # type: ignore[arg-type]
        )
    except (wandb.Error, ValueError) as error:
        raise CipherseqError(
            f"Weights & Biases did not start: {' '.join(str(error).split())} Use logger.mode=offline to log locally."
        ) from error
    run.define_metric("*", step_metric="trainer/global_step")
    with run:  # finishes the run, so that the next one in this process is a run of its own
        yield Tracker(run, bool(public_data(config.data)) if samples is None else samples)
