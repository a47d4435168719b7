"""Whether the run of `init_from` has trained on today's test lines."""

from pathlib import Path

from cipherseq.assembly.loading import corpus_of
from cipherseq.config.components import foreign_targets
from cipherseq.config.compose import DATA_PATHS
from cipherseq.config.origin import origin_of
from cipherseq.config.schema import Config
from cipherseq.data.corpus import Corpus, count_seen
from cipherseq.errors import CipherseqError, require
from cipherseq.store.checkpoints import Stored
from cipherseq.store.models import read_stored


def ancestors(config: Config) -> list[Stored]:
    """The run that this one starts from, the run that that one started from, and so on."""
    if not config.origin:
        return []
    require(origin_of(config.init_from) == config.origin, f"{config.init_from} has changed.")
    parent = read_stored(config.init_from)
    return [parent, *ancestors(parent.description.config)]


def corpus_behind(stored: Stored, config: Config, corpus: Corpus) -> Corpus:
    if stored.description.corpus.fingerprint == corpus.fingerprint:
        return corpus
    data = dict(stored.description.config.data)
    paths = [Path(str(data[name])) for name in DATA_PATHS if data.get(name)]
    require(all(path.is_file() or path.is_dir() for path in paths), "A pipe cannot be read again.")
    return corpus_of([stored], set(foreign_targets(data)) <= set(foreign_targets(config.data)), download=False)


def test_lines_in_origin(config: Config, corpus: Corpus) -> int | None:
    """None if the data of an earlier run cannot be read. A plain text counts as seen under any key."""
    lines = [pair for pairs in (corpus.test, *corpus.test_sets.values()) for pair in pairs]
    lines = corpus.test if config.recipe.keys else lines  # its further sets are the starts of those lines
    first_side = 0 if corpus.source_format == "text" else 1
    counts = []
    try:
        for stored in ancestors(config):
            keys, theirs = config.recipe.keys, stored.description.config.recipe
            cuts = config.recipe.cut_at, theirs.cut_at, keys.test_length if keys else None
            length = min(filter(None, cuts), default=None)
            counts.append(count_seen(lines, corpus_behind(stored, config, corpus).train, length, first_side))
    except CipherseqError:
        return max(counts, default=0) or None
    return max(counts)
