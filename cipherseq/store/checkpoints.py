"""Reads a checkpoint. Nothing in it is ever run as code."""

import pickle
import warnings
import zipfile
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from cipherseq.errors import CipherseqError, require
from cipherseq.store.records import check_format
from cipherseq.store.schema import Description


@dataclass(frozen=True)
class Stored:
    """A model as a checkpoint or an export holds it."""

    path: Path
    description: Description
    weights: dict[str, Tensor]


def read_checkpoint(path: Path) -> Stored:
    with path.open("rb") as file:
        start = file.read(4)
    require(b"PK\x03\x04".startswith(start), f"{path} is not a cipherseq checkpoint: it is another kind of file.")
    require(zipfile.is_zipfile(path), f"{path} is truncated. Copy it again, or use the run's other checkpoint.")
    try:
        with zipfile.ZipFile(path) as archive:  # torch does not verify the checksums
            require(archive.testzip() is None, f"{path} is damaged: its checksum is wrong.")
        with warnings.catch_warnings(action="ignore"):
            checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    except zipfile.BadZipFile as error:
        raise CipherseqError(f"{path} is damaged: {error}.") from error
    except (pickle.UnpicklingError, RuntimeError) as error:
        raise CipherseqError(
            f"{path} is not a cipherseq checkpoint: it holds more than plain data, so it was not opened."
        ) from error
    require(
        isinstance(checkpoint, dict) and "cipherseq" in checkpoint,
        f"{path} is not a cipherseq checkpoint: another program wrote it.",
    )
    description = Description.parse(check_format(checkpoint["cipherseq"], path), path)
    weights = {name.removeprefix("model."): tensor for name, tensor in checkpoint.get("state_dict", {}).items()}
    return Stored(path, description, weights)
