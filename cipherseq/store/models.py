"""Opens a stored model of any kind: a run folder, a checkpoint or an export."""

from os import PathLike
from pathlib import Path

from cipherseq.errors import require
from cipherseq.store import records
from cipherseq.store.checkpoints import Stored, read_checkpoint
from cipherseq.store.exports import read_export
from cipherseq.store.records import EXPORT_CONFIG


def read_stored(run: str | PathLike[str]) -> Stored:
    path = Path(run).expanduser()
    require(path.exists(), f"{path} does not exist. Give a run folder, a checkpoint or an exported folder.")
    if path.is_dir():
        if (path / EXPORT_CONFIG).exists():
            return read_export(path)
        found = [path / name for name in (records.BEST, records.LAST) if (path / name).is_file()]
        require(found, f"{path} holds no model: neither {records.BEST} nor an export's {EXPORT_CONFIG}.")
        path = found[0]
    return read_checkpoint(path)
