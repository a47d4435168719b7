"""Lends Python's own prose to a model of an English corpus that was stored without a record of its plain text."""

from functools import cache

from cipherseq.data.familiarity import Familiarity
from cipherseq.data.plain_text import PlainText
from cipherseq.runs.folder import Description

ENGLISH_CORPORA = ("brown", "builtin")


@cache
def english() -> PlainText:
    from pydoc_data.topics import topics  # few models need it

    return PlainText.fit([" ".join(text.split()).encode() for text in topics.values()])


def familiarity_of(description: Description) -> Familiarity | None:
    stored = description.familiarity
    if (stored and stored.plain) or description.corpus.name not in ENGLISH_CORPORA or not description.protocol.decodes:
        return stored
    record = stored or Familiarity(alphabets=[], successors=[])
    groups = len(record.successors)
    is_cycle = groups and record.successors == [[(group + 1) % groups] for group in range(groups)]
    return record.changed(plain=english(), period=groups if is_cycle and not description.protocol.longest_key else None)
