"""A corpus on disk is the corpus in memory: its pairs, its split, its messages and its batches."""

import csv
import json
import os
import random
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import QUIET, TINY, made_up_lines, mishap, weights, write_corpus, write_lines
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from cipherseq.config.compose import config_from
from cipherseq.data import files as large_files
from cipherseq.data import store
from cipherseq.data.corpus import start_of_shuffle
from cipherseq.data.files import files
from cipherseq.data.samplers import EpochSampler, batch_starts, within_budget
from cipherseq.data.store import cache_folder
from cipherseq.errors import CipherseqError, Interrupted
from cipherseq.markers import UNK
from cipherseq.runs import records
from cipherseq.runs.loading import read_checkpoint
from cipherseq.train import run
from cipherseq.training.setup import build

SOURCES, TARGETS = made_up_lines(120, 0, "ahlmn"), made_up_lines(120, 1, "xyzé")


@pytest.fixture
def on_disk(monkeypatch):
    """Call it to make every corpus of files a large one. Its blocks are worked on in this process, for speed."""
    monkeypatch.setattr("cipherseq.data.files.BLOCK_LINES", 16)
    for module in (large_files, store):
        monkeypatch.setattr(module, "on_all_cores", map)
    return lambda: monkeypatch.setattr("cipherseq.data.store.LARGE_BYTES", 0)


@pytest.fixture
def sampled(monkeypatch):
    monkeypatch.setattr("cipherseq.data.corpus.SAMPLE_MB", 0.003)


def two_files(folder, sources=SOURCES, targets=TARGETS):
    return {
        "source": str(write_lines(folder / "a.txt", sources)),
        "target": str(write_lines(folder / "b.txt", targets)),
    }


def saved(kind, folder):
    sources = [*SOURCES[:40], "", *SOURCES[41:90], 'a "quoted", b', *SOURCES[91:]]
    rows, path = list(zip(sources, TARGETS, strict=True)), folder / f"pairs.{kind}"
    if kind == "txt":
        return two_files(folder, [*sources, "", ""])
    if kind == "csv":
        with path.open("w", newline="", encoding="utf-8-sig") as file:
            noted = [(*row, "two\nlines") for row in rows]  # so some record crosses the edge of a block
            csv.writer(file, delimiter=";").writerows([("source", "target", "note"), *noted])
        return {"pairs": str(path), "columns": ["source", "target"]}
    write_lines(path, ["\t".join(row) if kind == "tsv" else json.dumps({"a": row[0], "b": row[1]}) for row in rows])
    return {"pairs": str(path)}


def contents(corpus):
    train = [corpus.train[index] for index in range(len(corpus.train))]
    assert train == list(corpus.train)
    return (
        train,
        corpus.validation,
        corpus.test,
        corpus.notices,
        corpus.misaligned,
        corpus.fingerprint,
        corpus.without_repeats().fingerprint,
    )


@pytest.mark.parametrize("kind", ["txt", "tsv", "csv", "jsonl"])
def test_the_store_holds_what_memory_would(kind, tmp_path, on_disk):
    given_files = saved(kind, tmp_path)
    expected = [files(**given_files, seed=seed) for seed in (0, 1)]
    assert isinstance(expected[0].train, list) and any("Left out 1 " in notice for notice in expected[0].notices)
    on_disk()
    for seed, in_memory in enumerate(expected):
        corpus = files(**given_files, seed=seed)
        assert isinstance(corpus.train, store.MappedRows)
        assert contents(corpus) == contents(in_memory) and contents(corpus.cut(9)) == contents(in_memory.cut(9))


@pytest.mark.parametrize("sources", [SOURCES[:70], [*SOURCES, "a"], [*SOURCES[:99], "a\0", *SOURCES[100:]]])
def test_a_fault_deep_in_a_file_gets_the_same_message_and_leaves_no_store(sources, tmp_path, on_disk):
    with pytest.raises(CipherseqError) as in_memory:
        files(**two_files(tmp_path, sources))
    on_disk()
    with pytest.raises(CipherseqError) as stored:
        files(**two_files(tmp_path, sources))
    assert str(stored.value) == str(in_memory.value)
    assert all(path.suffix == ".lock" for path in cache_folder().rglob("*") if path.is_file())


@pytest.mark.parametrize("line", [3, 100])
def test_a_large_tsv_file_that_looks_quoted_needs_the_setting(line, tmp_path, on_disk):
    rows = [f"{source}\t{target}" for source, target in zip(SOURCES, TARGETS, strict=True)]
    rows[line] = '"Hello, world"\tBonjour'
    path = str(write_lines(tmp_path / "pairs.tsv", rows))
    expected = files(pairs=path).fingerprint
    on_disk()
    with pytest.raises(CipherseqError, match="data.quoted=true"):
        files(pairs=path)
    assert files(pairs=path, quoted=True).fingerprint == expected


def test_the_store_leaves_out_the_same_repeats(tmp_path, on_disk):
    given_files = two_files(tmp_path, SOURCES * 2, TARGETS * 2)
    in_memory = files(**given_files).without_repeats()
    on_disk()
    assert in_memory.repeats_left_out and contents(files(**given_files).without_repeats()) == contents(in_memory)


def test_the_store_is_made_once_and_again_after_any_edit(tmp_path, on_disk, monkeypatch):
    on_disk()
    given_files, made, write = two_files(tmp_path), [], large_files.write_blocks
    monkeypatch.setattr(large_files, "write_blocks", lambda *arguments: made.append(write(*arguments)))
    with ThreadPoolExecutor(3) as ranks:
        (first,) = set(ranks.map(lambda _: files(**given_files).fingerprint, range(3)))
    assert len(made) == 1
    before = (tmp_path / "b.txt").stat()
    write_lines(tmp_path / "b.txt", [line.replace("x", "w") for line in TARGETS])
    os.utime(tmp_path / "b.txt", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert files(**given_files).fingerprint != first and len(made) == 2
    for stored in cache_folder().rglob("pairs.arrow"):
        stored.write_bytes(stored.read_bytes()[:-100])
    with pytest.raises(CipherseqError, match="Delete its folder"):
        files(**given_files)


def test_one_store_serves_every_spelling_and_an_edit_leaves_it_to_the_runs_that_use_it(tmp_path, on_disk):
    on_disk()
    table = saved("csv", tmp_path)["pairs"]
    copy = str(shutil.copy(table, tmp_path / "copy.csv"))
    first = files(pairs=table, columns=["source", "target"])
    again = files(pairs=copy, columns=[1, 2], header=True, delimiter=";")
    assert len(list(cache_folder().rglob("pairs.arrow"))) == 1 and again.misaligned.startswith(copy)
    assert files(pairs=copy, columns=[2, 1]).fingerprint != first.fingerprint
    with open(table, "a") as edited:  # noqa: PTH123
        edited.write("one;more;pair\n")
    assert (
        len(files(pairs=table, columns=["source", "target"]).in_order) == len(first.in_order) + 1
        and first.train.path.exists()
    )


@given(st.integers(1, 300), st.integers(0, 300), st.integers(0, 9))
def test_the_split_is_that_of_a_whole_shuffle(size, count, seed):
    assert start_of_shuffle(size, min(count, size), seed) == random.Random(seed).sample(range(size), size)[:count]


@given(st.lists(st.integers(1, 30), min_size=1), st.sampled_from([(3, None), (None, 25), (4, 60)]))
def test_batches_are_cut_where_the_small_sampler_cuts(lengths, budget):
    lengths = sorted(lengths)
    expected = within_budget(range(len(lengths)), lengths, *budget)
    assert list(batch_starts(np.array(lengths), *budget)) == [*(batch[0] for batch in expected), len(lengths)]


@pytest.mark.parametrize("size, tokens", [(7, None), (None, 50)])
def test_an_epoch_has_every_pair_once_and_a_batch_follows_from_its_number(size, tokens):
    rows, lengths = [([n], [n], 1) for n in range(100)], np.arange(100) % 9 + 1
    first, again, other = (
        EpochSampler(rows, lengths if tokens else None, seed, size, tokens, True) for seed in (1, 1, 2)
    )
    count = int(first.batches_per_epoch)
    batches = [first.draw(number) for number in range(2 * count)]
    for epoch in (batches[:count], batches[count:]):
        assert sorted(tuple(example) for batch in epoch for example in batch) == rows
    assert batches[:count] != batches[count:] and other.draw(0) != batches[0]
    assert [again.draw(number) for number in (count + 2, 1)] == [batches[count + 2], batches[1]]
    assert not tokens or all(len(batch) * max(lengths[e.source[0]] for e in batch) <= tokens for batch in batches)


@pytest.mark.parametrize("recipe", ["local", "study", "reference", "translation"])
def test_batches_do_not_depend_on_where_a_large_corpus_is_kept(recipe, tmp_path, on_disk, sampled):
    lines = [*made_up_lines(150), "a rare Q"]
    config = config_from([*write_corpus(tmp_path, lines), *TINY["transformer"], f"recipe={recipe}", "tokenizer=bpe"])
    in_memory = build(config)
    on_disk()
    for stored in (build(config), build(config)):
        assert len(stored.sample) < 60 and stored.corpus.notices == in_memory.corpus.notices
        assert [stored.sampler.draw(n) for n in (0, 1, 90)] == [in_memory.sampler.draw(n) for n in (0, 1, 90)]
    targets = [target for _, target in stored.corpus.train]
    assert b"a rare Q" in targets and not any(UNK in stored.predictor.tokenizers.target_ids(t) for t in targets)


@pytest.mark.slow
def test_a_run_on_disk_resumes_exactly_and_an_older_run_keeps_its_batches(tmp_path, on_disk, monkeypatch, command):
    data = [f"data.{side}={path}" for side, path in two_files(tmp_path).items()]
    settings = ["data=files", *data, *QUIET, *TINY["lstm"], "recipe=translation", "model.tie_embeddings=none"]
    settings += ["recipe.batch_tokens=200", "recipe.monitor=val/loss", "trainer.max_steps=12", "score_test=none"]
    older = read_checkpoint(run(settings, tmp_path / "older") / records.LAST).description
    batch = build(older.config).sampler.draw(3)
    on_disk()
    monkeypatch.setattr("cipherseq.data.corpus.SAMPLE_MB", 0.003)
    assert build(older.config, older).sampler.draw(3) == batch
    whole, broken = run(settings, tmp_path / "whole"), tmp_path / "broken"
    with pytest.raises(Interrupted):
        run(settings + mishap(5, "SIGTERM"), broken)
    monkeypatch.setenv("MISHAP_OVER", "1")
    assert "The corpus is large" in command("train", f"resume={broken}", "trust_code=true").out
    assert_close(weights(broken / records.LAST), weights(whole / records.LAST), atol=0, rtol=0)
    assert len(list(cache_folder().rglob("*.arrow"))) == 2  # the text and its tokens, for all three runs
