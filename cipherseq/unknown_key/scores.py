"""How much of a text a model and the classical attacks read under unknown keys, by test set and by key length."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from operator import eq
from typing import NamedTuple

from typing_extensions import TypedDict

from cipherseq.cipher import key_between, xor
from cipherseq.config.schema import Keys
from cipherseq.data.corpus import Corpus, Pair, references_of
from cipherseq.data.formats import to_text
from cipherseq.metrics.ngrams import NgramModel
from cipherseq.metrics.summary import Scores
from cipherseq.terminal import show_table
from cipherseq.unknown_key.attacks import ORDER, frequency_attack, ngram_attack

Pairs = Sequence[tuple[bytes, bytes]]
Outputs = Mapping[str, Sequence[bytes]]  # by the name of the test set
MAIN_SET = ""
ATTACKS = {"frequency_attack": frequency_attack, "ngram_attack": ngram_attack}
READERS = {"model": "The model", "frequency_attack": "Frequency attack", "ngram_attack": "N-gram search"}
KNOWN = "The attacks, and a tagger with model.key_lengths, know that the cipher is a repeating XOR and its key's range."


class Reading(TypedDict):
    """One reader's totals on the lines of one test set that have keys of one length."""

    reader: str
    test_set: str
    key_length: int
    lines: int
    exact: int
    bytes: int
    right: int  # bytes that are right at their own place


def attacked(plain: Sequence[bytes], test_sets: Mapping[str, Pairs], periods: range) -> dict[str, Outputs]:
    """What each attack reads, having learnt from the `plain` training lines."""
    model = NgramModel(plain, ORDER)
    return {
        reader: {
            name: [line and xor(line, attack(line, model, periods)) for line, _ in pairs]
            for name, pairs in test_sets.items()
        }
        for reader, attack in ATTACKS.items()
    }


def readings_of(outputs: Mapping[str, Outputs], test_sets: Mapping[str, Pairs]) -> list[Reading]:
    """`outputs` are by reader."""
    groups = defaultdict(list)
    for name, pairs in test_sets.items():
        for index, pair in enumerate(pairs):
            groups[name, len(key_between(*pair))].append((index, pair[1]))
    return [
        Reading(
            reader=reader,
            test_set=name,
            key_length=key_length,
            lines=len(lines),
            exact=sum(read[name][index] == plain for index, plain in lines),
            bytes=sum(len(plain) for _, plain in lines),
            right=sum(sum(map(eq, read[name][index], plain)) for index, plain in lines),
        )
        for reader, read in outputs.items()
        for (name, key_length), lines in groups.items()
    ]


def shares(readings: Iterable[Reading], **wanted: object) -> dict[str, float]:
    """Over the readings whose fields have the `wanted` values."""
    rows = [row for row in readings if wanted.items() <= row.items()]
    lines, size = sum(row["lines"] for row in rows), sum(row["bytes"] for row in rows)
    right, exact = sum(row["right"] for row in rows), sum(row["exact"] for row in rows)
    return {"right": right / max(1, size), "exact": exact / lines, "length": size / lines}


def sets_by_length(readings: Sequence[Reading]) -> list[str]:
    names = dict.fromkeys(row["test_set"] for row in readings)
    return sorted(names, key=lambda name: shares(readings, test_set=name)["length"])


def reading_rows(readings: Sequence[Reading]) -> list[list[str]]:
    """A heading, and a row for each test set. A cell has the characters right, and then the lines exact."""
    readers = list(dict.fromkeys(row["reader"] for row in readings))
    rows = [["Test set", "Bytes", *(READERS[reader] for reader in readers)]]
    for name in sets_by_length(readings):
        found = [shares(readings, reader=reader, test_set=name) for reader in readers]
        cells = ("{right:.1%} / {exact:.1%}".format(**one) for one in found)
        rows.append([name or "test", f"{found[0]['length']:,.0f}", *cells])
    return rows


def show_readings(readings: Sequence[Reading]) -> None:
    header, *rows = reading_rows(readings)
    show_table("Characters right / lines exact", header, rows, KNOWN)


class Attacks(NamedTuple):
    baselines: dict[str, Scores]  # on the main test set
    readings: list[Reading]


def beside_attacks(ours: Outputs, corpus: Corpus, train: Sequence[Pair], keys: Keys, bleu_tokenizer: str) -> Attacks:
    """On the test sets of which `ours` holds the model's outputs."""
    from cipherseq.metrics.text import score_text  # slow to import, and reading a stored run has no use for it

    test_sets = {name: corpus.test_sets.get(name, corpus.test) for name in ours}
    theirs = attacked([plain for _, plain in train], test_sets, range(keys.shortest, keys.longest + 1))
    baselines = {
        name: score_text(list(map(to_text, read[MAIN_SET])), references_of(corpus.test), bleu_tokenizer)
        for name, read in theirs.items()
    }
    return Attacks(baselines, readings_of({"model": ours, **theirs}, test_sets))
