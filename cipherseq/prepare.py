"""Write a corpus in the course's format: one file of cipher bits and one of plain text."""

from pathlib import Path

from cipherseq.cipher import to_bits
from cipherseq.cli import options
from cipherseq.cli.exits import clean_exit, notify
from cipherseq.config.components import instantiate
from cipherseq.config.compose import compose_quoted, typed
from cipherseq.config.overrides import quote_literals
from cipherseq.config.schema import PrepareConfig
from cipherseq.data.corpus import Corpus
from cipherseq.errors import require
from cipherseq.storage import write_file


def write_course_files(corpus: Corpus, folder: Path) -> list[Path]:
    require(corpus.source_format != "text", f"{corpus.name} is plain parallel text. prepare writes cipher corpora.")
    files = {
        folder / f"{corpus.name}_cipher.txt": "".join(f"{to_bits(source)}\n" for source, _ in corpus.in_order).encode(),
        folder / f"{corpus.name}_plain.txt": b"".join(target + b"\n" for _, target in corpus.in_order),
    }
    for path, content in files.items():  # the course's own files have these very names
        require(
            not path.exists() or path.read_bytes() == content,
            f"{path} exists and holds something else. Move it, or choose another output.",
        )
    for path, content in files.items():
        write_file(path, content)
    return list(files)


def main() -> None:
    parser = options.command("prepare", __doc__)
    parser.add_argument(
        "overrides",
        nargs="*",
        metavar="OVERRIDE",
        help="[data=auto|brown|builtin] [data.key=KEY] [data.lines=N] output=DIR",
    )
    options.add_config_dir(parser)
    args = parser.parse_args()
    overrides = quote_literals(args.overrides)
    config = typed(PrepareConfig, compose_quoted(overrides, args.config_dir, "prepare"), overrides)
    require(config.output, "Name the folder to write into: output=DIR")
    corpus = instantiate(config.data)
    notify(*corpus.notices)
    for path in write_course_files(corpus, Path(config.output).expanduser()):
        print(f"{path}: {len(corpus.in_order):,} lines")
    print(f"Fingerprint {corpus.fingerprint}")


if __name__ == "__main__":
    with clean_exit():
        main()
