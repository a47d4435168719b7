"""Corpora, downloads (from a server on loopback), and how batches are drawn."""

import gzip
import hashlib
import io
import threading
import zipfile
from collections import Counter
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
from helpers import KEY, made_up_lines

from cipherseq import CipherseqError
from cipherseq.cipher import xor
from cipherseq.config.compose import config_from
from cipherseq.config.schema import Crops
from cipherseq.data import brown, builtin, multi30k
from cipherseq.data.brown import brown_paragraphs
from cipherseq.data.corpus import paired_pieces
from cipherseq.data.crops import CropSampler
from cipherseq.data.files import files
from cipherseq.data.samplers import EpochSampler, Example, padded_length
from cipherseq.markers import BOS
from cipherseq.runs.corpora import build_corpus
from cipherseq.runs.folder import read_config
from cipherseq.tokenizers.pair import TokenizerPair

PARAGRAPHS = made_up_lines(30, words=(120, 130))
DRAWING = {"key": "k3y", "seed": 0, "lines": 20}


def imitation_brown():
    tagged = ["\t" + " ".join(f"{word}/nn" for word in text.split()) + "\n\t1-1/2/cd ./." for text in PARAGRAPHS]
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("brown/ca01", "\n\n\n".join([*tagged, tagged[0], "Too/ql short/jj"]))
        archive.writestr("brown/README", "not/x text/x " * 99)
    return buffer.getvalue()


@pytest.fixture
def server():
    served = {}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if self.path not in served:
                return self.send_error(404)
            self.send_response(200)
            self.end_headers()
            return self.wfile.write(served[self.path])

    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{http.server_port}", served
        http.shutdown()


@pytest.fixture
def only_our_cache(tmp_path, monkeypatch):
    """Hides any real Brown on this machine."""
    within = brown.brown_within
    monkeypatch.setattr(
        brown, "brown_within", lambda folder: within(folder) if folder.is_relative_to(tmp_path) else None
    )


def test_brown_is_found_zipped_or_not_and_cleaned(tmp_path, monkeypatch):
    (tmp_path / "brown.zip").write_bytes(imitation_brown())
    assert brown.brown_paragraphs(tmp_path / "brown.zip") == PARAGRAPHS
    zipfile.ZipFile(tmp_path / "brown.zip").extractall(tmp_path / "nltk" / "corpora")
    monkeypatch.setenv("NLTK_DATA", str(tmp_path / "nltk"))
    corpus = builtin.brown_or_builtin(**DRAWING)
    assert corpus.fingerprint == brown.brown(str(tmp_path / "brown.zip"), **DRAWING).fingerprint
    assert (corpus.name, len(corpus.train), len(corpus.test)) == ("brown", 16, 2)
    assert all(xor(source, b"k3y") == target for source, target in corpus.train)
    for change in ({"seed": 1}, {"key": "other"}):
        assert builtin.brown_or_builtin(**DRAWING | change).fingerprint != corpus.fingerprint


def test_brown_is_downloaded_once_and_a_broken_download_leaves_nothing(server, tmp_path, monkeypatch, only_our_cache):
    (url, served), archive = server, imitation_brown()
    monkeypatch.setattr(brown, "SHA256", hashlib.sha256(archive).hexdigest())
    with pytest.raises(CipherseqError, match="Cannot download .* data.path"):
        brown.brown(url=f"{url}/brown.zip", **DRAWING)
    served["/brown.zip"] = archive[:-50]
    with pytest.raises(CipherseqError, match="does not match.* data.path"):
        brown.brown(url=f"{url}/brown.zip", **DRAWING)
    assert list((tmp_path / "cache").iterdir()) == []
    served["/brown.zip"] = archive
    first = brown.brown(url=f"{url}/brown.zip", **DRAWING)
    served.clear()
    assert brown.brown(url=f"{url}/brown.zip", **DRAWING) == first


def test_multi30k_is_downloaded_or_read_from_a_folder(server, tmp_path, monkeypatch):
    url, served = server
    for name in multi30k.SHA256:
        served[f"/{name}.gz"] = gzip.compress(f"Un {name}\nZwei {name}\n".encode())
        monkeypatch.setitem(multi30k.SHA256, name, hashlib.sha256(served[f"/{name}.gz"]).hexdigest())
    corpus = multi30k.multi30k(url=url)
    assert corpus.test[1] == (b"Zwei test_2016_flickr.en", b"Zwei test_2016_flickr.fr")
    assert multi30k.multi30k(str(tmp_path / "cache" / "multi30k"), url) == corpus
    with pytest.raises(CipherseqError, match="has no train.en.gz"):
        multi30k.multi30k(str(tmp_path), url)


def test_auto_falls_back_to_builtin_and_says_how_to_get_brown(only_our_cache):
    corpus = builtin.brown_or_builtin(key="k", seed=0)
    assert corpus.name == "builtin" and "data=brown" in corpus.notices[0]
    assert len(corpus.train) > 1000 and corpus.without_repeats() is corpus


def test_a_run_on_builtin_stays_on_builtin_once_brown_arrives(command, tmp_path, only_our_cache):
    command("train", "data.lines=20", "dry_run=true", f"hydra.run.dir={tmp_path}/run")
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache" / "brown.zip").write_bytes(imitation_brown())
    assert builtin.brown_or_builtin(**DRAWING).name == "brown"
    assert build_corpus(read_config(tmp_path / "run")).name == "builtin"


def test_prepared_files_are_the_same_corpus_and_are_never_overwritten(command, tmp_path):
    arguments = ["data=builtin", "data.lines=50", f"output={tmp_path}/é (1)"]
    assert command("prepare", *arguments, "data.key=007").status == 0
    read = files(f"{tmp_path}/é (1)/builtin_cipher.txt", f"{tmp_path}/é (1)/builtin_plain.txt")
    assert read.fingerprint == builtin.builtin(50, key="007", seed=0).fingerprint
    assert "holds something else" in command("prepare", *arguments).err


def test_crops_are_aligned_marked_and_favour_rare_bytes():
    lines = [line.encode() for line in made_up_lines(99, words=(20, 30))] + ["abc abc É abc abc abc".encode()]
    pairs = [(xor(line, KEY), line) for line in lines]
    tokenizers = TokenizerPair.of_bytes()

    def crops(rare):
        sampler = CropSampler(
            pairs,
            tokenizers,
            0,
            200,
            Crops(shortest=8, longest=12, ragged=0.2, at_start=0.2, at_end=0.1, rare=rare, spliced=0),
        )
        assert sampler.draw(3) == sampler.draw(3) != sampler.draw(4)
        examples = [example for number in range(40) for example in sampler.draw(number)]
        return [
            (e.source[0], tokenizers.source.decode(e.source[1:]), tokenizers.target.decode(e.target)) for e in examples
        ]

    for opening, source, target in crops(0.5):
        assert 1 <= len(source) == len(target) <= 12
        assert source in {xor(target, KEY[phase:] + KEY[:phase]) for phase in range(1 if opening == BOS else 3)}
        assert opening != BOS or any(line.startswith(target) for line in lines)
    even, weighted = (sum(b"\xc3" in target for *_, target in crops(rare)) for rare in (0.0, 0.5))
    assert weighted > 5 * (even + 1)


@pytest.mark.parametrize("size, tokens, bucketed", [(7, None, False), (7, None, True), (None, 60, False)])
def test_an_epoch_holds_every_example_once_within_the_budget(size, tokens, bucketed):
    examples = [Example([1] * (2 + index % 13), [1] * 3, index) for index in range(50)]
    sampler = EpochSampler(
        examples, np.array(list(map(padded_length, examples))) if bucketed or tokens else None, 0, size, tokens
    )
    count = sampler.batches_per_epoch
    epochs = [[sampler.draw(epoch * count + place) for place in range(count)] for epoch in range(2)]
    assert epochs[0] != epochs[1]
    for batches in epochs:
        assert Counter(example.characters for batch in batches for example in batch) == Counter(range(50))
        for lengths in ([len(example.source) for example in batch] for batch in batches):
            assert len(lengths) <= size if size else len(lengths) * max(lengths) <= tokens
            assert not bucketed or max(lengths) - min(lengths) <= 3


def test_pieces_lose_nothing():
    assert paired_pieces((b"abcde", b"1234567"), 2) == [(b"ab", b"12"), (b"cd", b"34"), (b"e", b"567")]


def test_brown_can_keep_its_digits_and_punctuation(tmp_path):
    sentence = "``/`` Pay/vb $1,500/nns (/( by/in 3/cd May/np )/) ''/'' ,/, he/pps said/vbd ;/. ;/. why/wrb ?/. ?/. "
    (tmp_path / "ca01").write_text(sentence * 20)
    assert brown_paragraphs(tmp_path, letters_only=False)[0].startswith('"Pay $1,500 (by 3 May)", he said; why? "Pay')
    assert brown_paragraphs(tmp_path)[0].startswith("Pay by May he said why Pay")
    config = config_from(["data=builtin", "data.lines=50", "data.letters_only=false"])
    assert any(b", " in target for _, target in build_corpus(config).train)
