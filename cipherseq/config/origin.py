"""Names the weights that a run starts from, so that runs from different weights are never taken for one."""

import hashlib
from pathlib import Path

from cipherseq.errors import CipherseqError

WEIGHT_FILES = ("model.safetensors", "checkpoints/best.ckpt", "checkpoints/last.ckpt")  # in the order of loading


def origin_of(init_from: str) -> str:
    path = Path(init_from)
    for file in (path, *(path / name for name in WEIGHT_FILES)):
        if file.is_file():
            with file.open("rb") as weights:
                return f"{path.name}@{hashlib.file_digest(weights, 'sha256').hexdigest()[:8]}"
    raise CipherseqError(f"init_from={path} holds no model. Give a run folder, a checkpoint or an exported folder.")
