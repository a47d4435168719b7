"""How a file of pairs is laid out, as far as the user has said. Whatever is None is worked out from the file."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from cipherseq.errors import require

DELIMITERS = {"tab": "\t", "semicolon": ";", "comma": ",", "pipe": "|"}


class Row(NamedTuple):
    line: int  # of the file, from 1
    cells: list[str]


@dataclass(frozen=True)
class Layout:
    columns: Sequence[str | int] | None = None  # the source's and the target's: names, or numbers from 1
    header: bool | None = None
    delimiter: str | None = None
    quoted: bool | None = None
    flags: bool = False  # the user sets these with flags, and not with config keys

    def __post_init__(self) -> None:
        require(
            self.columns is None or (len(self.columns) == 2 and not isinstance(self.columns, str)),
            f"Name two columns, as in {self.columns_example}, and not {self.columns}.",
        )
        for column in self.columns or []:
            require(isinstance(column, str) or column >= 1, f"Columns count from 1, so there is no column {column}.")
        require(
            self.separator is None or (len(self.separator) == 1 and self.separator not in '"\r\n'),
            f"A delimiter is one character, or one of {', '.join(DELIMITERS)}. It cannot be {self.delimiter!r}.",
        )

    @property
    def separator(self) -> str | None:
        return (DELIMITERS | {r"\t": "\t"}).get(self.delimiter or "", self.delimiter)

    def setting(self, name: str, value: str) -> str:
        """As the user would type it."""
        return f"--{name} {value}" if self.flags else f"data.{name}={value}"

    @property
    def columns_example(self) -> str:
        return self.setting("columns", "SOURCE,TARGET" if self.flags else "[SOURCE,TARGET]")
