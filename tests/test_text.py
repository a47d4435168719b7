"""Running text as it is distributed: without line breaks, in a column, and in a folder."""

import csv
import gzip
import io
import json
import random
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import QUIET, made_up_lines

import cipherseq
from cipherseq import CipherseqError, evaluate, train
from cipherseq.config.compose import config_from
from cipherseq.data import store
from cipherseq.data.samplers import OPENING_EVERY, WindowSampler
from cipherseq.data.tables import Layout
from cipherseq.data.text import TextReader
from cipherseq.runs.corpora import build_corpus
from cipherseq.tokenizers.pair import TokenizerPair

LINES = made_up_lines(600)
DOCUMENTS = ["\n\n".join([*LINES[at : at + 20], 'Ça, "va"']) for at in range(0, 600, 20)]
WHOLE = "".join(f"{document}\0" for document in DOCUMENTS).encode()


def read(path, **layout):
    reader = TextReader(Layout(**layout))
    return [text for _, text in reader.read(path, may_store=True)], reader.notices


def jsonl(records, **options):
    return "".join(json.dumps(record, **options) + "\n" for record in records).encode()


def parquet(columns):
    pq.write_table(pa.table(columns), file := io.BytesIO())
    return file.getvalue()


def table(rows, **options):
    csv.writer(file := io.StringIO(), **options).writerows(rows)
    return file.getvalue().encode()


RECORDS = [{"id": number, "text": text, "meta": {"tags": ["a b"]}} for number, text in enumerate(DOCUMENTS)]
SHIPPED = {
    "docs.jsonl": jsonl(RECORDS),
    "docs.txt": jsonl(RECORDS, ensure_ascii=False),
    "docs.json.gz": gzip.compress(jsonl(RECORDS)),
    "utf-16.jsonl": jsonl(RECORDS, ensure_ascii=False).decode().replace("\n", "\r\n").encode("utf-16"),
    "crlf.jsonl": jsonl({"Text": text.replace("\n", "\r\n") + "\r\n", "n": 1} for text in DOCUMENTS),
    "lone.jsonl": jsonl({"story": text} for text in ["", *DOCUMENTS, None]),
    "strings.jsonl": jsonl(DOCUMENTS),
    "docs.parquet": parquet({"url": ["u"] * 30, "text": DOCUMENTS}),
    "docs.PQ": parquet({"content": pa.array(DOCUMENTS, pa.large_string())}),
    "docs.csv": table([("id", "text"), *enumerate(DOCUMENTS)]),
    "lone.csv": table([["text"], *zip(DOCUMENTS)]),
    "docs.tsv": table([("text", "id"), *((text, 1) for text in DOCUMENTS)], delimiter="\t"),
}


@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize("name", SHIPPED)
def test_a_column_gives_its_documents_and_their_ends(name, large, tmp_path, monkeypatch):
    monkeypatch.setattr(store, "LARGE_BYTES", 0 if large else 10**9)
    (tmp_path / name).write_bytes(SHIPPED[name])
    passages, notices = read(tmp_path / name)
    assert b"".join(passages) == WHOLE and len(passages) > len(DOCUMENTS)
    assert not any(b"\0" in passage[:-1] for passage in passages) and "Warning" not in str(notices)


def test_one_of_several_columns_is_chosen_by_name(tmp_path):
    (path := tmp_path / "docs.jsonl").write_bytes(jsonl({"title": "T", "page": {"body": text}} for text in DOCUMENTS))
    assert b"".join(read(path, columns=["page.body"])[0]) == WHOLE
    for columns, cause in [
        (None, r"title, page.body.*data.columns=\[NAME\]"),
        (["body"], "no key"),
        ([1, 2], "one col"),
    ]:
        with pytest.raises(CipherseqError, match=cause):
            read(path, columns=columns)


@pytest.mark.parametrize("text", [" ".join(LINES), " ".join(LINES * 60), "漢字かな" * 5_000], ids=len)
def test_a_text_without_line_breaks_gains_none(text, tmp_path):
    (path := tmp_path / "text8").write_text(text, encoding="utf-8")
    passages = [passage.decode() for passage in read(path)[0]]
    assert "".join(passages) == text and len(passages) >= 10 and max(len(one.encode()) for one in passages) <= 1_000
    assert all(passage.endswith(" ") for passage in passages[:-1]) == (" " in text)


def test_long_lines_among_short_ones_keep_their_breaks(tmp_path):
    rng = random.Random(0)
    text = "".join(" ".join(rng.sample(LINES, rng.choice([0, 1, 1, 9, 300]))) + "\n" for _ in range(60)) + "end\n"
    (path := tmp_path / "text.txt").write_text(text)
    assert b"".join(read(path)[0]).decode() == text
    assert max(map(len, read(path)[0])) < 1_500 < max(map(len, read(path, columns=[])[0]))  # as earlier runs read it


def test_a_folder_gives_its_text_files_in_order(tmp_path):
    contents = {
        "b/1.md": DOCUMENTS[1].encode("utf-16"),
        "a.txt": DOCUMENTS[0].encode() + b"\n\n",
        "b/2.txt.gz": gzip.compress(DOCUMENTS[2].encode()),
        "c.jsonl": jsonl(RECORDS[3:]),
        "b/empty.txt": b"",
        "b/cover.png": b"\x89PNG\0\0",
        ".git/config": b"hidden",
    }
    for name, data in contents.items():
        (path := tmp_path / "books" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    passages, notices = read(tmp_path / "books")
    assert b"".join(passages) == WHOLE and "leaves out 1 " in notices[0] and "cover.png" in notices[0]
    (tmp_path / "books" / "d.txt").write_bytes("one\ncafé".encode("latin-1"))
    with pytest.raises(CipherseqError, match=r"d.txt, line 2: invalid UTF-8"):
        read(tmp_path / "books")
    (tmp_path / "none").mkdir()
    with pytest.raises(CipherseqError, match="holds no text files"):
        read(tmp_path / "none")


def test_indented_code_is_no_table(tmp_path):
    (tmp_path / "code.c").write_text("int f()\n{\n\tint a;\n\ta++;\n\ta--;\n\treturn a;\n}\n" * 9)
    (tmp_path / "pairs.txt").write_text("one\tun\n" * 9)
    assert read(tmp_path / "code.c")[1] == [] and "looks like a table" in read(tmp_path / "pairs.txt")[1][0]


def test_a_repeated_document_stays_on_one_side(tmp_path):
    (path := tmp_path / "docs.jsonl").write_bytes(jsonl(RECORDS * 3))
    corpus = build_corpus(config_from(["recipe=language", "model=decoder", "data=files", f"data.target={path}"]))
    texts = [b"".join(text for _, text in split) for split in (corpus.train, corpus.validation, corpus.test)]
    assert Counter(b"".join(texts)) == Counter(WHOLE * 3) and corpus.test_lines_in_training == 0


@pytest.mark.parametrize("large", [False, True])
def test_an_epoch_of_windows_covers_the_text_and_the_next_cuts_it_elsewhere(large, tmp_path, monkeypatch):
    monkeypatch.setattr(store, "LARGE_BYTES", 0 if large else 10**9)
    (path := tmp_path / "docs.jsonl").write_bytes(jsonl(RECORDS))
    passages, tokenizers = TextReader(Layout()).read(path, may_store=True), TokenizerPair.of_bytes()
    sampler, ring, cuts = WindowSampler(passages, tokenizers, 1, 200, 1), WHOLE * 2, []
    for epoch in (0, 1):
        drawn = [sampler.draw(epoch * sampler.windows + number)[0] for number in range(sampler.windows)]
        windows = [[tokenizers.target.decode(ids) for ids in one[:2]] for one in drawn]
        assert {len(text) for _, text in windows} == {200}
        starts = [ring.index(before + text) for before, text in windows if before]
        assert len(set(starts)) == len(starts) == pytest.approx(len(windows) * (1 - 1 / OPENING_EVERY), abs=1)
        assert all(any(one.startswith(text[:8]) for _, one in passages) for before, text in windows if not before)
        cuts.append({start % 200 for start in starts})
    assert len(cuts[0]) == len(cuts[1]) == 1 and cuts[0] != cuts[1]
    assert WindowSampler(passages, tokenizers, 1, 200, 1).draw(7) == sampler.draw(7)


def test_a_model_learns_where_a_document_ends(tmp_path, command):
    (path := tmp_path / "docs.jsonl").write_bytes(jsonl([{"id": 1, "body": "Once upon\na time."}] * 200))
    small = ["size=0", "trainer.max_steps=60", "recipe.piece_length=24", "data.keep_repeats=true", *QUIET]
    run = train.run(["data=files", f"data.target={path}", "data.columns=[body]", *small], tmp_path / "run")
    assert command("generate", run, "--temperature", 0).out == "Once upon\na time.\n"
    assert (
        command("generate", run, "--prompt", "On", "--top-k", 1, "--stop", "time", "--stop", r"n\n").out == "Once upo\n"
    )
    assert cipherseq.load(run).generate("Once upon\n", temperature=0, stop=" ti") == "a"
    scores = evaluate.run(run, target=path, columns=["body"])
    assert scores["nats_per_char"] == pytest.approx(evaluate.run(run)["nats_per_char"], rel=1e-4)


def corpus_of(*overrides):
    return build_corpus(config_from(["recipe=language", "model=decoder", "data=files", *overrides]))


def test_a_folder_is_read_without_what_is_held_out_or_only_lies_beside_the_text(tmp_path):
    (hub := tmp_path / "hub").mkdir()
    for name, part in {"train-0": RECORDS[:10], "validation-0": RECORDS[20:25], "extra": RECORDS[25:]}.items():
        (hub / f"{name}.jsonl").write_bytes(jsonl(part))
    (hub / "README.md").write_text("A card.")
    (hub / "runs" / "checkpoints").mkdir(parents=True)
    (hub / "runs" / "config.yaml").write_text("seed: 1")
    (tmp_path / "more").mkdir()
    (tmp_path / "more" / "train-1.jsonl").write_bytes(jsonl(RECORDS[10:20]))
    (hub / "x").symlink_to(tmp_path / "more")
    (tmp_path / "more" / "loop").symlink_to(hub)
    with pytest.raises(CipherseqError, match="validation-0.jsonl seems to be held out"):
        corpus_of(f"data.target={hub}")
    held_out = f"data.validation_target={hub}/validation-0.jsonl", f"+data.test_sets.extra={hub}/extra.jsonl"
    texts = [text for _, text in corpus_of(f"data.target={hub}", *held_out).in_order]
    assert b"".join(texts) == "".join(f"{document}\0" for document in DOCUMENTS[:20]).encode()


def test_a_folder_of_code_keeps_its_json_as_text(tmp_path):
    (tmp_path / "__init__.py").write_text("")
    (tmp_path / "package.json").write_text('{\n "name": "x"\n}\n')
    assert read(tmp_path) == ([b'{\n "name": "x"\n}\0'], [f"{tmp_path} is read as its 2 text files, in sorted order."])


def test_copies_of_a_short_document_stay_on_one_side(tmp_path):
    short = [line[:30].strip() for line in LINES[:100]] * 5
    random.Random(0).shuffle(short)
    (path := tmp_path / "docs.jsonl").write_bytes(jsonl({"text": text} for text in short))
    corpus = corpus_of(f"data.target={path}")
    assert corpus.test and not {*corpus.test} & {*corpus.train}


def test_evaluate_scores_a_file_as_training_did(tmp_path):
    (tmp_path / "one.jsonl").write_bytes(jsonl({"n": 1, "body": line} for line in LINES[100:]))
    (held := tmp_path / "held.txt").write_text("\n\n".join(LINES[:100]))
    data = ["data=files", f"data.target={tmp_path}/one.jsonl", "data.columns=[body]", f"data.test_target={held}"]
    run = train.run([*data, "size=0", "trainer.max_steps=3", *QUIET], tmp_path / "run")
    assert evaluate.run(run, target=held)["nats_per_char"] == pytest.approx(evaluate.run(run)["nats_per_char"])
