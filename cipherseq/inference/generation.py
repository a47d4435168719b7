"""Continues a prompt for as long as is wanted, though the model has only ever seen short pieces."""

import codecs
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass

import torch

from cipherseq.data.reader import checked
from cipherseq.errors import require
from cipherseq.kernels.threads import THREADS
from cipherseq.markers import BOS, UNK
from cipherseq.models.base import Model
from cipherseq.protocol import pad_rows
from cipherseq.search.sampling import sample
from cipherseq.search.uncached import Uncached
from cipherseq.tasks.protocol import LineProtocol
from cipherseq.tokenizers.pair import TokenizerPair


@dataclass
class Writer:
    model: Model
    tokenizers: TokenizerPair
    protocol: LineProtocol
    temperature: float
    generator: torch.Generator

    def characters_after(self, prompt: str) -> Iterator[str]:
        checked(prompt, "The prompt", "UTF-8")
        for character in dict.fromkeys(prompt):
            known = UNK not in self.tokenizers.target.encode(character.encode())
            require(known, f"The prompt holds {character!r}, which is not in this model's vocabulary.")
        for text in codecs.iterdecode(self._bytes_after(prompt.encode()), "utf-8", "replace"):
            yield from text

    def _bytes_after(self, text: bytes) -> Iterator[bytes]:
        """When a piece is full, its second half begins the next one."""
        length = self.protocol.piece_length or math.inf
        while True:
            if not self.protocol.several_lines:  # a line break then ends the passage
                text = text.rpartition(b"\n")[2]
            start = len(text) - int(length) // 2 if len(text) >= length else 0
            before, text = text[:start][-1:], text[start:]
            for more in self._rest_of_piece(before, text):
                THREADS.fit()
                yield more
                text += more
                if len(text) >= length or (b"\n" in more and not self.protocol.several_lines):
                    break
            text = before + text

    def _rest_of_piece(self, before: bytes, text: bytes) -> Iterator[bytes]:
        tokenizer, device = self.tokenizers.target, next(self.model.parameters()).device
        words = re.sub(rb"\S+\Z", b"", text)
        model = self.model if self.model.caches else Uncached(self.model)
        source, given = pad_rows([self.tokenizers.source_ids(before)], device), [BOS, *tokenizer.encode(words)]
        pieces = [tokenizer.decode([token]) for token in range(len(tokenizer))]
        return sample(model, source, given, text[len(words) :], pieces, self.temperature, self.generator)
