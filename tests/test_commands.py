"""predict, evaluate, rescore and draw, on the stored fixtures."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import sacrebleu
import torch
from helpers import KEY, ROOT, STORED, bits_of, finish, made_up_lines, start, write_lines

import cipherseq
from cipherseq import CipherseqError, predict
from cipherseq.__main__ import COMMANDS
from cipherseq.cipher import xor
from cipherseq.data.nbest import parse_entry
from cipherseq.inference import inspection
from cipherseq.report.figures import principal_components

RUN, BLT, LSTM = (STORED / name for name in ("transformer", "blt", "lstm"))
LINES = made_up_lines(7, seed=3)
BITS = [bits_of(line) for line in LINES]


@pytest.fixture
def source(tmp_path):
    return write_lines(tmp_path / "source.txt", BITS)


def entries(text):
    return [parse_entry(line, "") for line in text.splitlines()]


@pytest.mark.parametrize("flags", [[], ["--batch-size", 2], ["--beam", 3]])
def test_predict_keeps_order_and_blank_lines(command, flags):
    result = command("predict", RUN, *flags, stdin="\r\n".join(["", *BITS[:3], " ", *BITS[3:], "", ""]).encode())
    assert result.out.split("\n") == ["", *LINES[:3], "", *LINES[3:], "", ""]


def test_predict_reads_hex_and_refuses_plain_text(command):
    assert command("predict", RUN, stdin=xor(LINES[0].encode(), KEY).hex().encode()).out == LINES[0] + "\n"
    assert "plain text" in command("predict", RUN, stdin=b"hello you").err


def test_predict_streams_and_numbers_lines_across_chunks(command, monkeypatch, tmp_path):
    monkeypatch.setattr(predict, "CHUNK_LINES", 2)
    bad = write_lines(tmp_path / "bad.txt", [*BITS[:4], "0101"])
    result = command("predict", RUN, "--input", bad)
    assert result.out.splitlines() == LINES[:4] and result.status == 1 and "bad.txt, line 5" in result.err
    kept = write_lines(tmp_path / "out.txt", ["earlier"])
    assert command("predict", RUN, "--input", bad, "--output", kept).status == 1 and kept.read_text() == "earlier\n"
    assert "also an input" in command("predict", RUN, "--input", bad, "--output", bad).err


@pytest.mark.parametrize(
    "flags", [["--beam", 0], ["--beam", 10**9], ["--beam", 2, "--n-best", 3], ["--device", "abacus"]]
)
def test_bad_flags_are_refused(command, flags):
    result = command("predict", RUN, *flags)
    assert result.status != 0 and "rror" in result.err and not result.out


def test_invalid_utf8_from_a_byte_model_is_still_one_line():
    model = cipherseq.load(LSTM)
    for byte in (0xFF, ord("\n")):
        with torch.no_grad():
            model.model.head.bias.zero_()[4 + byte] = 1e4
        assert set(model.predict(BITS[:1])[0]) == {"\ufffd"}
    assert "2 outputs reached the length limit" in model.notices()[0]


@pytest.mark.parametrize("run", [BLT, LSTM], ids=["whole", "pieces"])
def test_rescoring_its_own_list_gives_a_model_the_same_scores(command, source, tmp_path, run):
    command("predict", run, "--input", source, "--n-best", 3, "--output", tmp_path / "list")
    listed = entries((tmp_path / "list").read_text())
    assert [entry.id for entry in listed] == [index for index in range(7) for _ in range(3)]
    rescored = {
        (e.id, e.text): e.score
        for e in entries(command("rescore", run, "--source", source, "--n-best", tmp_path / "list").out)
    }
    for entry in listed[::3]:
        assert rescored[entry.id, entry.text] == pytest.approx(entry.score, abs=1e-4)


def test_rescoring_averages_by_its_weight_and_reports_bleu(command, source, tmp_path):
    lines = [
        f"{i} ||| {text} ||| lm= 0 ||| {s}"
        for i, line in enumerate(LINES)
        for text, s in ((line[::-1], -1), (line, -1.2))
    ]
    flags = [BLT, "--source", source, "--n-best", write_lines(tmp_path / "list", lines)]
    result = command("rescore", *flags, "--target", write_lines(tmp_path / "plain", LINES))
    even, ours, theirs = (
        entries(command("rescore", *flags, *w).out)[::2] for w in ([], ["--weight", 1], ["--weight", 0])
    )
    assert [entry.text for entry in even] == LINES and [entry.text[::-1] for entry in theirs] == LINES
    assert [entry.score for entry in even] == pytest.approx([(entry.score - 1.2) / 2 for entry in ours], abs=1e-5)
    before = sacrebleu.corpus_bleu([line[::-1] for line in LINES], [LINES]).score
    assert result.err.splitlines() == [f"BLEU before: {before:.2f}", "BLEU after: 100.00", "BLEU oracle: 100.00"]


def test_rescoring_allows_a_blank_last_line_and_counts_unknown_symbols(command, tmp_path):
    listed = write_lines(tmp_path / "list", ["0 ||| xy a ||| f ||| -1", "1 |||  ||| f ||| 0"])
    result = command("rescore", RUN, "--source", write_lines(tmp_path / "s", [BITS[0], ""]), "--n-best", listed)
    assert result.status == 0 and result.err.startswith("2 symbols")


def test_evaluate_scores_what_predict_prints(command, source, tmp_path):
    references = [line[:-1] + "x" for line in LINES[:3]] + LINES[3:]
    result = command("evaluate", RUN, "--source", source, "--target", write_lines(tmp_path / "t", references), "--json")
    scores = json.loads(result.out)
    assert (scores["lines"], scores["sequence_accuracy"]) == (7, pytest.approx(4 / 7))
    assert scores["bleu"] == pytest.approx(sacrebleu.corpus_bleu(LINES, [references]).score)
    assert "3 target symbols" in result.err


def test_ensembles_need_one_vocabulary():
    assert cipherseq.load(RUN, STORED / "export").predict(BITS, beam=2) == LINES
    with pytest.raises(CipherseqError, match="vocabularies differ"):
        cipherseq.load(RUN, BLT)


@pytest.mark.parametrize("what, run", [("attention", RUN), ("attention", BLT), ("patches", BLT), ("vectors", LSTM)])
def test_drawings_are_written(command, source, tmp_path, what, run):
    assert command("draw", what, run, "--input", source, "--output", tmp_path / "a.png").status == 0
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
    wrong = command("draw", what, RUN if run == LSTM else LSTM, "--input", source, "--output", tmp_path / "a.png")
    assert wrong.status == 1 and "Only a " in wrong.err


def test_attention_maps_are_local_distributions_and_patches_cover_the_line():
    line = " ".join(LINES)  # long enough for attention in blocks
    found = inspection.attention_map(cipherseq.load(RUN), bits_of(line), "encoder.blocks.0.self_attention")
    assert found.weights.shape == (2, len(found.queries), len(line) + 2)
    assert np.allclose(found.weights.sum(-1), 1) and not np.triu(found.weights, 13).any()
    patches = inspection.patches(cipherseq.load(BLT), BITS[0])["source"]
    assert "".join(sum(patches, [])) == f"•{xor(LINES[0].encode(), KEY).hex()}•"


def test_principal_components_equal_torchs():
    vectors = torch.randn(9, 4, dtype=torch.float64)
    theirs = (vectors - vectors.mean(0)) @ torch.linalg.eigh(vectors.T.cov()).eigenvectors[:, [-1, -2]]
    assert np.allclose(abs(principal_components(vectors.numpy())[0]), theirs.abs())


def imported_by(*arguments):
    report = finish(start(*arguments, env={"PYTHONPROFILEIMPORTTIME": "1"}))
    return {line.rpartition("|")[2].strip() for line in report.splitlines()}


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["train", "prepare", "predict", "evaluate", "rescore", "report", "export", "draw", "explain", "check"]
)
def test_help_imports_nothing_heavy(name):
    imported = imported_by(f"cipherseq.{name}", "--help")
    assert "cipherseq.errors" in imported and not imported & {"torch", "matplotlib", "lightning"}


@pytest.mark.slow
def test_predict_needs_neither_lightning_nor_hydra(source):
    imported = imported_by("cipherseq.predict", RUN, "--input", source)
    assert {"torch", LINES[0]} <= imported and not imported & {"lightning", "hydra", "torchmetrics"}


@pytest.mark.slow
def test_the_console_command_has_a_version_and_every_command(tmp_path):
    def console(*arguments):
        program = Path(sys.executable).with_name("cipherseq")
        return subprocess.run([program, *map(str, arguments)], capture_output=True, text=True, cwd=tmp_path)

    assert console("--version").stdout == f"cipherseq {cipherseq.__version__}\n"
    modules = {path.stem for path in (ROOT / "cipherseq").glob("*.py") if "def main()" in path.read_text()}
    modules |= {path.parent.name for path in ROOT.glob("cipherseq/*/__main__.py")}
    assert modules - {"__main__"} == set(COMMANDS)
    assert console("predict", "--help").stdout.startswith("usage: cipherseq predict")
    assert "model: blt, decoder, hnet, lstm" in console("train", "--help").stdout
    missing = console("predict", "nowhere")
    assert (missing.returncode, console("fly").returncode) == (1, 2) and missing.stderr.startswith("Error: nowhere")


def test_rescore_says_why_short_references_get_no_bleu(command, tmp_path):
    files = {"--source": BITS[0], "--n-best": "0 ||| le chat ||| f= 0 ||| 0", "--target": "le chat"}
    flags = [part for flag, line in files.items() for part in (flag, write_lines(tmp_path / flag[2:], [line]))]
    assert "too few words for BLEU" in command("rescore", RUN, *flags).err
