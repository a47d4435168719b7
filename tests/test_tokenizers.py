import json
from collections import Counter
from itertools import pairwise

import pytest
from helpers import made_up_lines
from hypothesis import example, given
from hypothesis import strategies as st

from cipherseq import CipherseqError
from cipherseq.cipher import to_bits, xor
from cipherseq.markers import SPECIALS, UNK
from cipherseq.tokenizers.bpe import BPETokenizer
from cipherseq.tokenizers.pair import KINDS, TokenizerPair
from cipherseq.tokenizers.words import WordTokenizer

AWKWARD = ["  two  spaces ", "no\u00a0break\u2028here", "a</w> <eos> </w>", "l'été, naïve.", "\t", ""]
LINES = st.lists(
    st.one_of(st.text().map(str.encode), st.binary(), st.text("ab ").map(str.encode)), min_size=1, max_size=6
)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "decomposed"])  # which only reads sources
@given(lines=LINES)
@example(lines=[line.encode() for line in AWKWARD])
def test_lines_survive_a_round_trip_and_a_save_and_load(kind, lines):
    fitted = TokenizerPair(KINDS[kind].fit(lines, 600), KINDS[kind].fit(lines, 600))
    loaded = TokenizerPair.from_data(json.loads(json.dumps(fitted.to_data())))
    for line in lines:
        ids = fitted.target.encode(line)
        assert loaded.source.encode(line) == ids and all(token >= SPECIALS for token in ids)
        assert loaded.target.decode(ids) == line
        if kind not in ("words", "characters"):
            assert sum(loaded.target.widths[token] for token in ids) == len(line)


def test_bpe_learns_the_merges_of_the_naive_algorithm():
    lines = [line + " " for line in made_up_lines(60, letters="abc")]
    words, expected = ["|".join(word + " ").join("||") for line in lines for word in line.split()], []
    for _ in range(25):
        counts = Counter(pair for word in words for pair in pairwise(word.strip("|").split("|")))
        left, right = min(counts, key=lambda pair: (-counts[pair], pair))
        expected.append((left.encode(), right.encode()))
        doubled = (word.replace("|", "||").replace(f"|{left}||{right}|", f"|{left}{right}|") for word in words)
        words = [word.replace("||", "|") for word in doubled]
    tokenizer = BPETokenizer.fit([line.encode() for line in lines], SPECIALS + 4 + 25)
    assert list(tokenizer.ranks) == expected and len(tokenizer) == SPECIALS + 4 + 25
    assert all(b" " not in piece[:-1] for piece in tokenizer.pieces)


def test_what_a_vocabulary_lacks_becomes_unk():
    assert BPETokenizer.fit([b"ab ab"], 9).encode(b"axb z").count(UNK) == 2
    words = WordTokenizer.fit([b"a a a b b c"], SPECIALS + 2)
    assert words.decode(words.encode(b"b c a")).decode() == "b \ufffd a"


def test_a_vocabulary_too_small_for_the_alphabet_names_the_size_it_needs():
    with pytest.raises(CipherseqError, match="at least 10"):
        BPETokenizer.fit([b"abcdef"], 8)


@given(st.binary(), st.binary(min_size=1))
def test_the_cipher_follows_its_definition_and_is_its_own_inverse(line, key):
    assert list(xor(line, key)) == [line[i] ^ key[i % len(key)] for i in range(len(line))]
    assert xor(xor(line, key), key) == line


def test_bits_are_most_significant_first():
    assert to_bits(xor(b"Th", b"ANLP2026")) == "0001010100100110"
