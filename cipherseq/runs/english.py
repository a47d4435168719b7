"""Lends Python's own prose to a model of an English corpus that was stored without a record of its plain text."""

from functools import cache

from cipherseq.runs.folder import Description
from cipherseq.tasks.familiarity import Familiarity
from cipherseq.tasks.plain_text import PlainText

ENGLISH_CORPORA = ("brown", "builtin")
NOISE_ODDS, ANY_KEY_ODDS = 40.0, 6.0  # higher than usual, since this prose knows few of the words of any other


@cache
def english() -> PlainText:
    from pydoc_data.topics import topics  # few models need it

    return PlainText.fit([" ".join(text.split()).encode() for text in topics.values()]).changed(noise_odds=NOISE_ODDS)


def familiarity_of(description: Description) -> Familiarity | None:
    stored = description.familiarity
    if (stored and stored.plain) or description.corpus.name not in ENGLISH_CORPORA or not description.protocol.decodes:
        return stored
    record = stored or Familiarity(alphabets=[], successors=[])
    if description.protocol.longest_key:
        return record.changed(plain=english().changed(column_odds=ANY_KEY_ODDS))
    groups = len(record.successors)
    is_cycle = groups and record.successors == [[(group + 1) % groups] for group in range(groups)]
    return record.changed(plain=english(), period=groups if is_cycle else None)
