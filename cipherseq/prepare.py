"""Write a corpus in the course's format: one file of cipher bits and one of plain text.

usage: python -m cipherseq.prepare [data=auto|brown|builtin] [data.key=KEY] [data.lines=N] output=DIR
"""

import sys
from pathlib import Path

from cipherseq.assembly.preparing import write_course_files
from cipherseq.cli.exits import clean_exit, notify
from cipherseq.config.components import instantiate
from cipherseq.config.compose import compose_quoted, quote_literals
from cipherseq.config.reading import typed
from cipherseq.config.schema import PrepareConfig
from cipherseq.errors import require


def main() -> None:
    if {"-h", "--help"} & set(sys.argv):
        print(__doc__)
        return
    overrides = quote_literals(sys.argv[1:])
    config = typed(PrepareConfig, compose_quoted(overrides, name="prepare"), overrides)
    require(config.output, "Name the folder to write into: output=DIR")
    corpus = instantiate(config.data)
    notify(*corpus.notices)
    for path in write_course_files(corpus, Path(config.output).expanduser()):
        print(f"{path}: {len(corpus.in_order):,} lines")
    print(f"Fingerprint {corpus.fingerprint}")


if __name__ == "__main__":
    with clean_exit():
        main()
