"""Whether a folder's run is the one that is asked for again."""

from pathlib import Path

from cipherseq.assembly.corpora import advice_on_repeats, build_corpus
from cipherseq.config.schema import Config
from cipherseq.errors import require
from cipherseq.store import records
from cipherseq.store.folders import ELSEWHERE, check_same_run, read_config, read_metrics


def has_finished_as(config: Config, folder: Path) -> bool:
    """It refuses a folder that holds another run."""
    if records.is_finished(folder) or records.checkpoints_in(folder):
        check_same_run(config, folder)
    if records.is_finished(folder):
        require(
            read_metrics(folder).corpus.fingerprint == build_corpus(config).fingerprint,
            f"This folder holds a run on other data.{advice_on_repeats(config, read_config(folder))} {ELSEWHERE}",
        )
    return records.is_finished(folder)
