"""A cache that fails is a cache that missed."""

import errno
import os

import pytest
from helpers import TINY, made_up_lines, write_lines

from cipherseq.config.compose import config_from
from cipherseq.data import files
from cipherseq.data.store import MappedRows, cache_folder, cached, remembered
from cipherseq.errors import CipherseqError
from cipherseq.training.setup import build

VALUE = {"places": [3, 14]}


@pytest.fixture(params=["cached", "remembered"])
def ask(request):
    """Asks for a small value, and counts in `ask.computed` how often it had to be worked out."""

    def compute():
        call.computed += 1
        return VALUE

    def call():
        if request.param == "cached":
            return cached("subject", "key", compute)
        return remembered(MappedRows(cache_folder() / "subject" / "pairs.arrow"), "key", compute)

    call.computed = 0
    return call


def failing(number):
    def fail(*_, **__):
        raise OSError(number, os.strerror(number))

    return fail


@pytest.mark.parametrize("content", [b"", b"{}", b"null", b"[1, 2]", b'{"pla', b"\xff\0\xfe", "one digit"])
def test_a_damaged_entry_is_made_again_and_then_kept(ask, content):
    ask()
    (entry,) = cache_folder().rglob("*.json")
    entry.write_bytes(entry.read_bytes().replace(b"14]", b"15]") if content == "one digit" else content)
    assert ask() == ask() == VALUE and ask.computed == 2


@pytest.mark.parametrize(
    "call, number",
    [
        ("os.fsync", errno.ENOSPC),
        ("pathlib.Path.mkdir", errno.EROFS),
        ("pathlib.Path.read_bytes", errno.EACCES),
        ("filelock.FileLock.acquire", errno.ENOSPC),
        ("filelock.FileLock.acquire", errno.ENOLCK),
    ],
)
def test_a_disk_that_fails_costs_one_computation(ask, call, number, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(call, failing(number))
        assert ask() == VALUE and ask.computed == 1
    assert not list(cache_folder().rglob("*.part"))


def test_a_file_in_the_place_of_the_cache_is_left_alone(ask):
    cache_folder().write_text("mine")
    assert ask() == VALUE and cache_folder().read_text() == "mine"


@pytest.mark.parametrize("error", [CipherseqError, OSError, ValueError])
def test_an_error_of_the_computation_is_not_taken_for_a_miss(error):
    errors = [error("the only try")]

    def compute():
        raise errors.pop()

    with pytest.raises(error, match="the only try"):
        cached("subject", "key", compute)


def test_a_run_gets_the_same_tokenizers_from_a_spoilt_cache_on_a_full_disk(corpus, monkeypatch):
    config = config_from([*corpus, *TINY["lstm"], "recipe=study", "tokenizer=bpe", "tokenizer.target_size=30"])
    first = build(config).predictor.tokenizers.to_data()
    assert [entry.write_text("{}") for entry in (cache_folder() / "tokenizers").glob("*.json")]
    monkeypatch.setattr(os, "fsync", failing(errno.ENOSPC))
    assert build(config).predictor.tokenizers.to_data() == first


@pytest.mark.parametrize("content", ["", "{}", "[]"])
def test_a_store_whose_findings_are_damaged_is_made_again(content, tmp_path, monkeypatch):
    monkeypatch.setattr("cipherseq.data.store.LARGE_BYTES", 0)
    monkeypatch.setattr(files, "on_all_cores", map)
    sides = {side: str(write_lines(tmp_path / side, made_up_lines(60, letters="lmn"))) for side in ("source", "target")}
    first = list(files.files(**sides).train)
    next(cache_folder().rglob("findings.json")).write_text(content)
    assert list(files.files(**sides).train) == first
