"""Continues a prompt for as long as is wanted, though the model has only ever seen short pieces."""

import codecs
import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from torch import Tensor

from cipherseq.data.reader import checked
from cipherseq.errors import require
from cipherseq.kernels.threads import THREADS
from cipherseq.markers import BOS, DOCUMENT_END, UNK
from cipherseq.models.base import Model
from cipherseq.protocol import pad_rows
from cipherseq.search.sampling import sample
from cipherseq.search.uncached import Uncached
from cipherseq.tasks import Task
from cipherseq.tokenizers.pair import TokenizerPair


@dataclass
class Writer:
    model: Model
    tokenizers: TokenizerPair
    task: Task
    choose: Callable[[Tensor], int]  # a token, by the logits

    def write(self, prompt: str, length: int, stops: Sequence[str]) -> str:
        """Up to `length` characters, which end before any of the `stops`, and with their document."""
        stops, text = [*stops, *[DOCUMENT_END.decode()] * self.task.protocol.documents], ""
        for character in islice(self.characters_after(prompt), length):
            text += character
            if found := [stop for stop in stops if text.endswith(stop)]:
                return text.removesuffix(max(found, key=len))
        return text

    def characters_after(self, prompt: str) -> Iterator[str]:
        checked(prompt, "The prompt", "UTF-8")
        for character in dict.fromkeys(prompt):
            known = UNK not in self.tokenizers.target.encode(character.encode())
            require(known, f"The prompt holds {character!r}, which is not in this model's vocabulary.")
        # Windows run on from one document into the next, so the end of one is what announces another.
        opening = DOCUMENT_END * (self.task.protocol.documents and self.task.recipe.windows)
        for text in codecs.iterdecode(self._bytes_after(prompt.encode() or opening), "utf-8", "replace"):
            yield from text

    def _bytes_after(self, text: bytes) -> Iterator[bytes]:
        """When a piece is full, its second half begins the next one."""
        length, several_lines = self.task.protocol.piece_length or math.inf, self.task.protocol.several_lines
        while True:
            if not several_lines:  # a line break then ends the passage
                text = text.rpartition(b"\n")[2]
            start = len(text) - int(length) // 2 if len(text) >= length else 0
            before, text = text[:start][-1:], text[start:]
            for more in self._rest_of_piece(before, text):
                THREADS.fit()
                yield more
                text += more
                if len(text) >= length or (b"\n" in more and not several_lines):
                    break
            text = before + text

    def _rest_of_piece(self, before: bytes, text: bytes) -> Iterator[bytes]:
        tokenizer, device = self.tokenizers.target, next(self.model.parameters()).device
        words = re.sub(rb"\S+\Z", b"", text)
        model = self.model if self.model.caches else Uncached(self.model)
        source, given = pad_rows([self.tokenizers.source_ids(before)], device), [BOS, *tokenizer.encode(words)]
        pieces = [tokenizer.decode([token]) for token in range(len(tokenizer))]
        return sample(model, source, given, text[len(words) :], pieces, self.choose)
