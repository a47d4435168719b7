"""Fits the tokenizers that a config asks for. A fit is kept in the cache, so that runs on the same lines share it."""

import json
from collections.abc import Sequence
from typing import Any

from cipherseq import __version__
from cipherseq.config.components import instantiate
from cipherseq.config.schema import TokenizerSettings
from cipherseq.data.alignment import evenly_spaced
from cipherseq.data.corpus import Corpus, Pair, sample_of
from cipherseq.data.store import cached
from cipherseq.edits import edits
from cipherseq.errors import require
from cipherseq.markers import SPECIALS, UNK
from cipherseq.runs.build import own_tokenizer
from cipherseq.tokenizers.base import Tokenizer
from cipherseq.tokenizers.bpe import BPETokenizer
from cipherseq.tokenizers.bytes import ByteTokenizer
from cipherseq.tokenizers.characters import CharacterTokenizer, DecomposedTokenizer
from cipherseq.tokenizers.cipher_bpe import BitBPE, CipherBPE
from cipherseq.tokenizers.pair import KINDS, TokenizerPair

CIPHER_SAMPLE_MB = 2  # each merge goes through all of it, and it settles the counts of a few thousand pairs


def lines_of(pairs: Sequence[Pair], sides: Sequence[int]) -> list[bytes]:
    return [pair[side] for side in sides for pair in pairs]


def fit_tokenizers(
    settings: TokenizerSettings, corpus: Corpus, sample: Sequence[Pair], every_byte: bool = False
) -> TokenizerPair:
    """A side without a size reads bytes. With `every_byte`, BPE can spell any text, so its score holds for any."""
    own = own_tokenizer(settings)
    code = __version__, edits(("tokenizers/", "data/"))

    def fit(kind: type[Tokenizer], size: int | None, *sides: int) -> Tokenizer:
        if size is None or settings.kind == "bytes":
            return ByteTokenizer.fit()
        require(size > SPECIALS, f"A vocabulary needs more than {SPECIALS} ids, not {size}.")
        megabytes = settings.sample_mb or (CIPHER_SAMPLE_MB if kind in (CipherBPE, BitBPE) else None)

        def pairs() -> Sequence[Pair]:
            return sample_of(corpus.train, megabytes) if megabytes else sample

        if own:  # it may depend on anything, so it is never taken from the cache
            return fit_own(own, settings.model_extra or {}, pairs(), size, sides)
        key = code, corpus.fingerprint, len(sample), megabytes, kind.kind, size, sides
        fitted = kind.from_data(cached("tokenizers", key, lambda: kind.fit(lines_of(pairs(), sides), size).to_data()))
        return fitted.with_every_byte() if every_byte and type(fitted) is BPETokenizer else fitted

    kind = source_kind = own or KINDS[settings.kind]
    if settings.shared:
        joint = fit(kind, settings.target_size, 0, 1)
        return TokenizerPair(joint, joint)
    if settings.sides[0] == BitBPE.kind:
        source_kind = BitBPE
    elif settings.kind == "bpe" and settings.source_unit and corpus.source_format != "text":
        source_kind = CipherBPE
    elif settings.kind == CharacterTokenizer.kind:
        source_kind = DecomposedTokenizer if corpus.source_format == "text" else ByteTokenizer
    return TokenizerPair(fit(source_kind, settings.source_size, 0), fit(kind, settings.target_size, 1))


def fit_own(
    kind: type[Tokenizer], node: dict[str, Any], pairs: Sequence[Pair], size: int, sides: Sequence[int]
) -> Tokenizer:
    """A target that is not spelt in full would flatter the loss, and a lost setting would ruin a stored model."""
    name = node["_target_"]
    fitted = instantiate(node | {"_target_": f"{name}.fit", "_partial_": False}, lines_of(pairs, sides), size)
    require(isinstance(fitted, kind), f"{name}.fit must return the tokenizer.")
    loaded = kind.from_data(json.loads(json.dumps(fitted.to_data())))
    for side, line in ((side, pair[side]) for side in sides for pair in evenly_spaced(pairs)):
        ids, shown = fitted.encode(line), f"the training line that begins {line[:40]!r}"
        require(
            isinstance(ids, list) and all(UNK <= token < len(fitted) for token in ids),
            f"{name}.encode must give a list of ids from `self.ids`, or UNK. It does not for {shown}.",
        )
        require(side == 0 or fitted.decode(ids) == line, f"{name} must restore a target exactly, and changes {shown}.")
        require(
            loaded.encode(line) == ids,
            f"{name} encodes {shown} differently once it is stored. Its to_data and from_data must keep all it needs.",
        )
    return loaded


def notices_on_sizes(settings: TokenizerSettings, needs_bytes: bool) -> list[str]:
    if settings.kind == "bytes" and settings.source_size and not needs_bytes:
        return ["Both sides are read as bytes, so tokenizer.source_size changes nothing. tokenizer=bpe would use it."]
    return []
