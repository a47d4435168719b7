"""From cipher text under one key to its plain text. What a model cannot read is marked, and never guessed unasked."""

from collections.abc import Sequence

from cipherseq.data.formats import detect_format
from cipherseq.tasks.familiarity import Familiarity, Fit
from cipherseq.tasks.pairs import Task
from cipherseq.tasks.protocol import Output

UNCHECKED = (
    "This model cannot check its input, so a line under another key, or with a character that is new to it, may get "
    "wrong text unmarked. It was exported without its record of the key, or trained with version 0.1."
)


class Cipher(Task):
    def source_format(self, lines: Sequence[str], name: str, setting: str) -> str:
        return detect_format(lines, name, setting, allow_text=False)

    def written(self, source: bytes) -> str:
        return source.hex()

    def examine(self, source: bytes, mark: bool) -> tuple[bytes, Fit]:
        """What will be marked is kept from the model, or its neighbours would suffer."""
        fit = self.fit_of(source)
        return fit.mended if mark else source, fit

    def validated(self, outputs: Sequence[Output]) -> Familiarity | None:
        """A model of a cipher is as sure of a wrong output as of a right one."""
        return self.familiarity

    def doubts(self, source: bytes, output: Output, fit: Fit) -> Sequence[int]:
        """The offsets of the output that seem wrong."""
        return self.familiarity.doubts(source, output.data, fit.misfits) if self.familiarity else ()

    def judge(self, source: bytes, output: Output, fit: Fit) -> tuple[Fit, dict[str, bool]]:
        doubts = self.doubts(source, output, fit) if source and not (fit.foreign or output.cut) else ()
        kinds = {"unfamiliar": bool(fit.misfits), "doubtful": bool(set(doubts) - set(fit.misfits))}
        foreign = fit.foreign or len(doubts) >= len(source) > 0
        return fit._replace(foreign=foreign, misfits=sorted({*fit.misfits, *doubts})), kinds

    def unreadable(self, source: bytes, output: bytes, fit: Fit) -> Sequence[int]:
        """The misfits, or else the whole line: if much of it misfits, or if they have no sure place in the output."""
        wholly = fit.foreign or (fit.misfits and len(output) != len(source))
        return range(max(len(source), len(output))) if wholly else fit.misfits

    def blind_spots(self) -> list[str]:
        return [] if self.familiarity and (self.familiarity.alphabets or self.familiarity.period) else [UNCHECKED]
