"""Corpora in one file, as programs and spreadsheets write them."""

import csv
import io
import json
import subprocess
import sys
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import ROOT, STORED, bits_of, made_up_lines, write_lines
from hypothesis import given
from hypothesis import strategies as st

from cipherseq import CipherseqError, evaluate
from cipherseq.config.compose import config_from
from cipherseq.data.files import files
from cipherseq.data.tables import Layout, read_table
from cipherseq.runs import migrations
from cipherseq.runs.corpora import build_corpus

PAIRS = [(f"I have {n} cats.", f"J'ai {n} chats.") for n in range(12)]
PAIRS += [('"Stop," he said; twice.', "« Arrête », dit-il."), ('A 5" nail.', '"Un clou."')]
HEADER = ("English", "Français")


def written(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def raw(rows):
    return "".join("\t".join(row) + "\n" for row in rows)


def records(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def load(folder, name, text, **settings):
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return files(pairs=str(folder / name), **settings)


NUMBERED = [(str(n), fr, en) for n, (en, fr) in enumerate(PAIRS)]
SAME = {
    "raw.tsv": (raw(PAIRS), None),
    "credits.txt": (raw((*pair, "made up") for pair in PAIRS), [1, 2]),
    "quoted.tsv": (written([HEADER, *PAIRS], delimiter="\t"), None),
    "unicode.txt": (written([HEADER, *PAIRS], delimiter="\t").encode("utf-16"), None),
    "all-quoted.tsv": (written(PAIRS, delimiter="\t", quoting=csv.QUOTE_ALL), None),
    "plain.csv": (written(PAIRS), None),
    "sheet.csv": ("\ufeff" + written([HEADER, *PAIRS[:3], ("", ""), (), *PAIRS[3:], ("", "")], delimiter=";"), None),
    "sep.csv": ("sep=|\r\n" + written([HEADER, *PAIRS], delimiter="|"), None),
    "title.csv": (written([("", "My pairs", ""), ("",) * 3, *(("", *row) for row in [HEADER, *PAIRS])]), None),
    "joined.csv": ("".join("\ufeff" + written([HEADER, *part]) for part in (PAIRS[:5], PAIRS[5:])), None),
    "windows.tsv": (raw(PAIRS).replace("\n", "\r\r\n"), None),
    "typed.csv": (written([HEADER, *PAIRS], delimiter="\t", quoting=csv.QUOTE_ALL).replace("\t", ", "), None),
    "half-typed.csv": ("en, fr\n" + "".join(f"{a}, {b}\n" for a, b in PAIRS[:12]) + written(PAIRS[12:]), None),
    "noted.csv": (written([(*pair, " ok") for pair in PAIRS], quoting=csv.QUOTE_ALL), [1, 2]),
    "named.csv": (written([("id", "Phrase ", "Original"), *NUMBERED]), ["original", "Phrase"]),
    "numbers.tsv": (raw(NUMBERED), [3, 2]),
    "notes.csv": (written([(*HEADER, "Notes"), *((*pair, "two\nlines") for pair in PAIRS)]), HEADER),
    "flat.jsonl": (records({"a": en, "b": fr} for en, fr in PAIRS), None),
    "lists.jsonl": (records(PAIRS), None),
    "nested.txt": (records({"id": n, "t": {"fr": fr, "en": en}} for n, fr, en in NUMBERED), ["t.en", "t.fr"]),
}


@pytest.mark.parametrize("name", SAME)
def test_every_form_gives_the_corpus_of_two_clean_files(name, tmp_path):
    clean = files(*(str(write_lines(tmp_path / str(n), side)) for n, side in enumerate(zip(*PAIRS, strict=True))))
    text, columns = SAME[name]
    corpus = load(tmp_path, name, text, columns=columns)
    assert corpus.in_order == [(en.encode(), fr.encode()) for en, fr in PAIRS]
    assert corpus.fingerprint == clean.fingerprint
    assert any("Took column" in notice for notice in corpus.notices) == (columns is None)


CELL = st.text('ab ,;"é\t|', min_size=1, max_size=8).filter(str.strip)


@given(st.lists(st.tuples(CELL, CELL), min_size=1, max_size=6), st.sampled_from(",;"))
def test_what_the_csv_module_writes_comes_back(tmp_path_factory, rows, delimiter):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_bytes(written([("source", "target"), *rows], delimiter=delimiter).encode())
    (source, target), _, _ = read_table(path, Layout(["source", "target"], quoted=True))
    assert list(zip(source.lines, target.lines, strict=True)) == rows


@pytest.mark.parametrize(
    "name, text, settings, message",
    [
        ("f.csv", written([("Left side", "Right"), *PAIRS]), {}, "line 1: cannot tell whether 'Left side'"),
        ("f.csv", written([("Made by me,", "1 May"), HEADER, *PAIRS]), {}, "line 2: cannot tell"),
        ("f.csv", written(PAIRS) + "One,two.,Un.\n", {}, "line 15 has 3 columns, and the table has 2"),
        ("f.tsv", raw(PAIRS) + "alone\n", {}, "line 15 has no column 2"),
        ("f.csv", written(PAIRS) + '"Open,Ouvert\nNext,Suivant\n', {}, "line 15: a quoted cell does not end"),
        ("f.csv", written([*PAIRS, ("two\nlines", "x")]), {}, "line 15: a cell holds a line break"),
        ("f.csv", "Yes, go.;Oui.\n" * 12, {}, "Cannot tell whether a semicolon or a comma"),
        ("f.csv", written([HEADER, *PAIRS]), {"columns": ["English", "German"]}, "no column named 'German'.*Français"),
        ("f.csv", written(PAIRS), {"columns": [0, 1]}, "count from 1"),
        ("f.csv", written(PAIRS), {"columns": [1, 1]}, "both column 1"),
        ("f.csv", written(PAIRS), {"columns": [1, 2, 3]}, "Name two columns"),
        ("f.csv", written(row[:2] for row in NUMBERED), {}, "column 1, holds row numbers"),
        ("f.csv", written(row[:2] for row in [("", "en"), *NUMBERED[::-1]]), {}, "column 1, holds row numbers"),
        (
            "f.csv",
            written([("source", "a", "b"), *NUMBERED]),
            {},
            r"3 columns: 1 \('source'\), 2 \('a'\), 3 .*data.col",
        ),
        ("f.jsonl", records([{"id": 1, "t": {"en": "a", "fr": "b"}}]), {}, "3 columns: id, t.en, t.fr"),
        (
            "f.csv",
            "en,fr,note\nA cat.,Un chat.,x\nYes, a dog.,Oui.\n",
            {"columns": ["en", "fr"]},
            "line 3: a space follows",
        ),
        ("f.csv", written(PAIRS), {"columns": [[1, 2], 2]}, "both column 2"),
        ("f.csv", written(PAIRS), {"columns": [[], 2]}, "Name two columns"),
        ("f.parquet", "PAR1 and no more", {}, "Cannot read .* as Parquet"),
        ("f.csv", written([("word", "meaning"), *((f"w{n}", fr) for n, fr, _ in NUMBERED)]), {}, "line 1: cannot tell"),
        ("f.csv", written(PAIRS), {"columns": [[1, [3]], 2]}, "there is no column"),
        ("f.xlsx", "PK", {}, "a workbook. Save its sheet as CSV"),
        ("f.csv", written([("Source text (EN)", "French words/sentences"), *PAIRS]), {}, "line 1: cannot tell"),
        (
            "f.csv",
            written([(*HEADER, "Notes"), *((*p, "") for p in PAIRS)]) + "Yes,go.,Oui.,",
            {"columns": [1, 2]},
            "line 16 has 4",
        ),
        ("f.jsonl", records([("a", "b\r")]), {}, "line 1: a cell holds a line break"),
        ("f.csv", written([HEADER]), {}, "a header and no pairs"),
        ("f.txt", "Only one column.\n" * 12, {}, "no regular columns"),
        ("f.jsonl", records([{"a": "x", "b": "y"}, {"a": "x"}]), {}, "line 2 has no key 'b'"),
        ("f.jsonl", records(PAIRS) + '["cut', {}, "line 15: not one whole JSON record"),
        ("f.jsonl", '{"a": "\\ud800", "b": "y"}\n', {}, "line 1: invalid Unicode"),
        ("f.jsonl", "[" * 100_000 + "\n[]\n", {}, "line 1: not one whole JSON record"),
        ("f.json", json.dumps([{"a": "x", "b": "y"}] * 12), {}, "one JSON array"),
        ("f.tsv", raw([("cipher", "plain"), *[("01000001", "A")] * 12, ("0100001", "B")]), {}, "line 14: 7 bits"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_doubt_or_a_mistake_is_named(name, text, settings, message, tmp_path):
    with pytest.raises(CipherseqError, match=message):
        load(tmp_path, name, text, **settings)


def test_parquet_and_json_leave_out_what_is_missing(tmp_path):
    rows = [{"id": n, "t": {"en": en, "fr": fr}} for n, (en, fr) in enumerate(PAIRS)]
    rows += [{"id": 20, "t": {"en": "No French.", "fr": None}}, {"id": 21, "t": None}]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "f.parquet")
    (tmp_path / "f.jsonl").write_text(records(rows).replace('"fr": null', '"fr": NaN'))
    for name in ("f.parquet", "f.jsonl"):
        corpus = files(pairs=str(tmp_path / name), columns=["t.en", "t.fr"])
        assert corpus.in_order == [(en.encode(), fr.encode()) for en, fr in PAIRS]
        assert "Left out 2 pairs with a blank side, the first at line 15" in corpus.notices[0]


def pairs_in(path, columns=None):
    (source, target), _, _ = read_table(path, Layout(columns))
    return list(zip(source.lines, target.lines, strict=True))


def saved(folder, name, table):
    """`table` has a list of values for each column."""
    path, rows = folder / name, list(zip(*table.values(), strict=True))
    if name.endswith(".parquet"):
        pq.write_table(pa.table(table), path)
    elif name.endswith(".jsonl"):
        path.write_text(records(dict(zip(table, row, strict=True)) for row in rows))
    else:
        path.write_bytes(written([list(table), *rows]).encode())
    return path


LEXICON = {"word": ["a", "cat", "hm"], "phones": [["AH"], ["K", "AE", "T"], []]}


@pytest.mark.parametrize("name", ["f.jsonl", "f.parquet"])
@pytest.mark.parametrize("columns", [None, [1, 2], ["word", "phones"]])
def test_a_list_is_read_whole(name, columns, tmp_path):
    assert pairs_in(saved(tmp_path, name, LEXICON), columns) == [("a", "AH"), ("cat", "K AE T"), ("hm", "")]


@pytest.mark.parametrize("name", ["f.jsonl", "f.parquet"])
def test_a_list_of_sentences_is_not_joined_but_its_items_can_be_chosen(name, tmp_path):
    path = saved(tmp_path, name, {"en": ["Go.", "Run."], "fr": [["Va !"], ["Cours !", "Courez !"]]})
    with pytest.raises(CipherseqError, match="line 2: column fr is a list.*fr.1"):
        pairs_in(path)
    assert pairs_in(path, ["en", "fr.1"]) == [("Go.", "Va !"), ("Run.", "Cours !")]
    assert pairs_in(saved(tmp_path, name, {"pair": [list(pair) for pair in PAIRS]})) == PAIRS


@pytest.mark.parametrize(
    "rows, column",
    [
        ([{"a": "x", "b": {"c": "y"}}, {"a": "x", "b": {"c": "y", "d": "z"}}], "b.d"),
        ([{"a": "x", "b": [{"c": "y"}]}, {"a": "x", "b": [{"c": "y"}, {"c": "z"}]}], "b.2.c"),
        ([["x", "y"], ["x", "y", "z"]], "1, 2, 3"),
    ],
)
def test_a_later_record_with_more_in_it_is_named(rows, column, tmp_path):
    with pytest.raises(CipherseqError, match=f"line 2 has 3 columns.*{column}"):
        load(tmp_path, "f.jsonl", records(rows))


@pytest.mark.parametrize(
    "array, columns, text",
    [
        (pa.array([0.1], pa.float32()), None, "0.1"),
        (pa.array([[0.1, 2.7]], pa.list_(pa.float32(), 2)), None, "0.1 2.7"),
        (pa.array([{"c": 0.1}], pa.struct({"c": pa.float32()})), None, "0.1"),
        (pa.array([[("c", 0.1)]], pa.map_(pa.string(), pa.float32())), ["a", "b.c"], "0.1"),
        (pa.array([Decimal("0.00000001")]), None, "0.00000001"),
    ],
)
def test_a_number_of_parquet_is_read_as_it_was_written(array, columns, text, tmp_path):
    assert pairs_in(saved(tmp_path, "f.parquet", {"a": ["x"], "b": array}), columns) == [("x", text)]


TEXTS = pa.map_(pa.string(), pa.string())


def test_a_map_is_read_by_its_keys(tmp_path):
    maps = [[("en", en), ("fr", fr)][:: (-1) ** n] for n, (en, fr) in enumerate(PAIRS)]
    path = saved(tmp_path, "f.parquet", {"t": pa.array([*maps, None], TEXTS)})
    assert pairs_in(path) == pairs_in(path, ["t.en", "t.fr"]) == [*PAIRS, ("", "")]


@pytest.mark.parametrize("array", [pa.array([[("c", "y"), ("c", "z")]], TEXTS), pa.array([1], pa.time64("ns"))])
def test_a_value_of_parquet_that_would_lose_a_part_is_named(array, tmp_path):
    with pytest.raises(CipherseqError, match="Cannot read column b "):
        pairs_in(saved(tmp_path, "f.parquet", {"a": ["x"], "b": array}))


def under(names):
    return dict(zip(names.split(","), map(list, zip(*PAIRS, strict=True)), strict=True))


@pytest.mark.parametrize("name", ["f.csv", "f.jsonl", "f.parquet"])
@pytest.mark.parametrize(
    "names",
    [
        "source,target",
        "question,answer",
        "Inputs,Outputs",
        "src_en,tgt_fr",
        "prompt,completion",
        "inputText,targetText",
    ],
)
def test_names_that_say_the_direction_give_it(name, names, tmp_path):
    table = under(names)
    assert pairs_in(saved(tmp_path, name, table)) == PAIRS
    backwards = saved(tmp_path, name, dict(reversed(table.items())))
    assert pairs_in(backwards) == PAIRS
    assert pairs_in(backwards, names.split(",")[::-1]) == [pair[::-1] for pair in PAIRS]


@pytest.mark.parametrize("name", ["f.csv", "f.jsonl"])
@pytest.mark.parametrize("names", ["plain,cipher", "translation,original", "target,text", "text,source"])
def test_names_that_only_suggest_the_other_direction_are_asked_about(name, names, tmp_path):
    path = saved(tmp_path, name, under(names))
    with pytest.raises(CipherseqError, match=rf"is the source in .* or data.columns=\[{names}\]"):
        pairs_in(path)
    assert pairs_in(path, names.split(",")) == PAIRS


def test_no_columns_at_all_read_a_table_as_earlier_releases_did(tmp_path):
    for name in ("f.csv", "f.jsonl", "f.parquet"):
        assert pairs_in(saved(tmp_path, name, under("target,source")), []) == PAIRS
    lexicon = {key: values[:2] for key, values in LEXICON.items()}
    assert pairs_in(saved(tmp_path, "f.jsonl", lexicon), []) == [("a", "AH"), ("cat", "K")]
    table = {"a": pa.array([0.1], pa.float32()), "b": pa.array([[("c", "y")]], TEXTS)}
    assert pairs_in(saved(tmp_path, "f.parquet", table), []) == [("0.10000000149011612", "('c', 'y')")]


@pytest.mark.parametrize("columns", ["[[1,3],2]", "[[lemma, 'a, b'], form]"])
def test_a_side_can_be_joined_from_several_columns(columns, tmp_path):
    rows = [(f"go{n}", f"went{n}", "V;PST") for n in range(12)]
    path = write_lines(tmp_path / "f.tsv", map("\t".join, [("lemma", "form", "a, b"), *rows]))
    given = ["data=files", "recipe=translation", f"data.pairs={path}", f"data.columns={columns}", "data.header=true"]
    assert build_corpus(config_from(given)).in_order == [(f"{a} {c}".encode(), b.encode()) for a, b, c in rows]


def test_sums_and_a_lexicon_are_read_as_they_are(tmp_path):
    numbers = [15, 8, 10, 3, 44, 21, 9, 70, 12, 5, 33, 18]
    words = ["ab", *(f"kam{letter}" for letter in "abcdefghijk")]
    for rows in (
        [(f"{n - 1}+1", str(n)) for n in numbers],
        [(w, " ".join(w)) for w in words],
    ):
        corpus = load(tmp_path, "f.tsv", raw(rows))
        assert corpus.in_order == [(a.encode(), b.encode()) for a, b in rows]


def test_the_columns_may_describe_a_further_test_set_alone(corpus, tmp_path):
    table = write_lines(tmp_path / "f.tsv", [f"note\t{bits_of('abc')}\tabc"])
    config = config_from([*corpus, f"+data.test_sets.more={table}", "data.columns=[2,3]"])
    assert [target for _, target in build_corpus(config).test_sets["more"]] == [b"abc"]


def test_a_stored_run_still_takes_the_first_two_of_three_columns(tmp_path):
    stored = migrations.with_keys_of_format_2({"data": {"pairs": "f.tsv", "columns": None}})["data"]
    assert len(load(tmp_path, "f.tsv", SAME["credits.txt"][0], columns=stored["columns"]).in_order) == len(PAIRS)


@pytest.mark.parametrize(
    "top", ['<refset setid="x">', '<?xml version="1.0"?>', "<url>a</url>", '<seg id="0">A</seg>', "<text>"]
)
def test_markup_is_named_and_not_trained_on(top, tmp_path):
    plain = write_lines(tmp_path / "plain", ["<b>Bold</b> text", *(en for en, _ in PAIRS)])
    tagged = write_lines(tmp_path / "tagged", [top, *(f'<seg id="1">{fr}</seg>' for _, fr in PAIRS)])
    for source, alone in ((str(plain), None), (None, "passages")):
        with pytest.raises(CipherseqError, match="tagged is SGML or XML"):
            files(source, str(tagged), alone=alone)
    assert len(files(str(plain), str(tagged), source_format="text").in_order) == 15


@pytest.mark.parametrize(
    "rows",
    [
        [("Hwar", "Var"), ("godh", "god"), (",", ","), ("en", "en"), ("de", "it"), *[("idodd", "idodd")] * 30],
        [("en", "en"), *[(f"ord{n}", "ord") for n in range(30)]],
        [("AY", "AY1"), *[(f"CAT{'S' * n}", "K AE1 T" + " S" * n) for n in range(30)]],
    ],
)
def test_a_row_that_is_like_the_others_is_a_pair(rows, tmp_path):
    assert load(tmp_path, "f.tsv", raw(rows)).in_order == [(left.encode(), right.encode()) for left, right in rows]


def test_outputs_may_begin_with_unk_and_a_reference_may_end_blank(tmp_path):
    lines = ["<unk>", "<unk> is here", "one two three four", ""]
    outputs = write_lines(tmp_path / "outputs", [*lines[:3], "more", ""])
    scores = evaluate.run(outputs=outputs, target=write_lines(tmp_path / "references", lines))
    assert (scores["lines"], scores["sequence_accuracy"]) == (4, 0.75)


def test_settings_settle_the_doubts(tmp_path):
    text = written([("Left side", "Right"), *PAIRS])
    assert [len(load(tmp_path, "f.csv", text, header=h).in_order) for h in (True, False)] == [14, 15]
    assert load(tmp_path, "f.csv", "Yes, go.;Oui.\n" * 12, delimiter="semicolon").in_order[0] == (b"Yes, go.", b"Oui.")
    assert load(tmp_path, "f.tsv", '"Go."\t"Va."\n' * 12, quoted=False).in_order[0] == (b'"Go."', b'"Va."')


def test_a_word_list_and_quotations_in_raw_tsv_stay_as_they_are(tmp_path):
    words = [(f"word{n}", f"mot{n}") for n in range(12)]
    for rows in (words, [('"Open', "Ouvert."), *PAIRS[:12], ('Shut"', "Fermé.")], [*PAIRS[:12], ('"Go"', '"Va"')]):
        assert load(tmp_path, "f.tsv", raw(rows)).in_order == [(a.encode(), b.encode()) for a, b in rows]


def test_the_command_line_takes_names_with_accents_and_files_for_each_split(tmp_path):
    for name, rows in (("train é.csv", PAIRS), ("test.csv", PAIRS[:2])):
        (tmp_path / name).write_bytes(written([HEADER, *rows], delimiter=";").encode())
    given = ["data=files", "recipe=translation", f"data.pairs={tmp_path}/train é.csv", "data.delimiter=;"]
    for columns in ("[Français, English]", "Français,English", "[2,1]"):
        corpus = build_corpus(config_from([*given, f"data.test_pairs={tmp_path}/test.csv", f"data.columns={columns}"]))
        assert corpus.test == [(fr.encode(), en.encode()) for en, fr in PAIRS[:2]] and len(corpus.train) == 13


@pytest.mark.parametrize(
    "save", [lambda rows: written(rows), lambda rows: records(dict(zip(rows[0], row, strict=True)) for row in rows[1:])]
)
def test_a_test_file_with_its_columns_the_other_way_round_is_refused(save, tmp_path):
    (tmp_path / "test").write_bytes(save([row[::-1] for row in (HEADER, *PAIRS)]).encode())
    arguments = {"folder": tmp_path, "name": "train", "text": save([HEADER, *PAIRS]), "test_pairs": tmp_path / "test"}
    with pytest.raises(CipherseqError, match="opposite order"):
        load(**arguments)
    assert load(**arguments, columns=HEADER).test == [(en.encode(), fr.encode()) for en, fr in PAIRS]


def test_a_test_file_needs_a_header_where_training_has_its_target_first(tmp_path):
    rows, test = [row[::-1] for row in (("source", "target"), *PAIRS)], tmp_path / "test"
    test.write_bytes(written(rows[1:]).encode())
    with pytest.raises(CipherseqError, match="has its target first"):
        load(tmp_path, "train", written(rows), test_pairs=test)
    test.write_bytes(written(rows).encode())
    assert load(tmp_path, "train", written(rows), test_pairs=test).test == [(a.encode(), b.encode()) for a, b in PAIRS]


def test_one_file_on_both_sides_is_not_silently_a_copy_task(tmp_path):
    table, text = write_lines(tmp_path / "f", map("\t".join, PAIRS)), write_lines(tmp_path / "g", dict(PAIRS))
    with pytest.raises(CipherseqError, match="both the source and the target.*data.pairs=FILE"):
        files(str(table), str(table))
    assert "the task is to copy it" in files(str(text), str(text)).notices[0]
    with pytest.raises(CipherseqError, match="data.pairs=FILE alone"):
        files(str(text), str(text), pairs=str(table))


def test_evaluate_scores_one_file_as_it_scores_two(command, tmp_path):
    lines, run = made_up_lines(5, seed=3), STORED / "transformer"
    two = ["--source", write_lines(tmp_path / "s", map(bits_of, lines)), "--target", write_lines(tmp_path / "t", lines)]
    table = write_lines(tmp_path / "f.csv", ["Text;Bits", *(f"{line};{bits_of(line)}" for line in lines)])
    found = command("evaluate", run, "--pairs", table, "--columns", "Bits,Text", "--json")
    assert json.loads(found.out) == json.loads(command("evaluate", run, *two, "--json").out)
    assert "--columns SOURCE,TARGET" in command("evaluate", run, "--pairs", table, "--columns", "Bits").err


@pytest.mark.skipif(sys.platform != "linux", reason="it caps memory with RLIMIT_AS")
@pytest.mark.slow
def test_an_endless_line_is_refused_under_a_cap_on_memory():
    program = (
        "import psutil, resource; from cipherseq.data.files import files; "
        "cap = psutil.Process().memory_info().vms + (100 << 20); "  # the libraries reserve more than they use
        "resource.setrlimit(resource.RLIMIT_AS, (cap, cap)); files(pairs='/dev/stdin')"
    )
    endless = f"yes 01, | tr -d '\\n' | gzip -1 | {sys.executable} -c \"{program}\""
    done = subprocess.run(endless, shell=True, capture_output=True, text=True, cwd=ROOT, timeout=100)
    assert "line 1: it is past the limit of 100,000 bytes" in done.stderr
