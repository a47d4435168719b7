"""The `cipherseq` command: `cipherseq train ...` is `python -m cipherseq.train ...`, and so on."""

import argparse
import sys
from importlib import import_module
from pathlib import Path

import cipherseq
from cipherseq.cli.exits import clean_exit

COMMANDS = {
    "train": "train a model, or sweep over several",
    "study": "compare configs until each has a verdict",
    "atlas": "compare every component with the base on every task",
    "predict": "decode a file or standard input",
    "generate": "continue a prompt with a language model",
    "evaluate": "score a model on its test split or on a pair of files",
    "report": "compare runs in tables and plots",
    "prepare": "write a corpus as cipher and plain files",
    "rescore": "rerank an n-best list",
    "average": "average the last checkpoints of a run",
    "export": "write a model for others to use",
    "explain": "write a page that follows one line through a model",
    "check": "test your own component, also against a built-in one",
    "draw": "draw attention, patches or sentence vectors",
}


def main() -> None:
    parser = argparse.ArgumentParser(
        "cipherseq",
        description=cipherseq.__doc__,
        epilog="Run `cipherseq COMMAND --help` for a command's own options.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"cipherseq {cipherseq.__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    name = parser.parse_args(sys.argv[1:2] or ["--help"]).command
    sys.argv[:2] = [f"cipherseq {name}"]
    sys.path.append(str(Path.cwd()))  # users' own components are found here, as with python -m
    with clean_exit():
        import_module(f"cipherseq.{name}").main()


if __name__ == "__main__":
    main()
