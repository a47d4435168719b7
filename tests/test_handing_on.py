"""Exports and reports are whole, have one writer, name their scores and keep the user's key."""

import json
import re

import pytest
from helpers import QUIET, TINY, made_up_lines, write_corpus

from cipherseq import export, report, study
from cipherseq.cipher import xor
from cipherseq.runs import exports, records
from cipherseq.storage import sole_writer
from cipherseq.train import run

SHORT = [*QUIET, *TINY["lstm"], "recipe.batch_size=4", "trainer.max_steps=2", "data.test_size=2"]
KEY = b"hushhush1"


def text_in(folder):
    return "".join(path.read_bytes().decode(errors="replace") for path in folder.iterdir() if path.is_file())


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    corpus = write_corpus(folder, made_up_lines(40), KEY)
    return run([*corpus, *SHORT, "callbacks.checkpoint.keep_last=1"], folder / "run")


@pytest.mark.parametrize("tokenizer", ["13a", "char"])
def test_bleu_is_named_after_any_tokenizer_but_the_usual(tokenizer, corpus, tmp_path, command, capsys, monkeypatch):
    drawn = []

    def to_image(figure, form="png", dpi=None):
        drawn.extend(text for axis in figure.axes for text in (axis.get_title(), axis.get_ylabel()))
        return b""

    monkeypatch.setattr("cipherseq.report.document.to_image", to_image)
    folder = run([*corpus, *SHORT, "callbacks.decode.beam=2", f"recipe.bleu_tokenizer={tokenizer}"], tmp_path / "run")
    plain = tmp_path / "plain.txt"
    accounts = [
        capsys.readouterr().out,
        command("evaluate", folder).out,
        command("evaluate", "--outputs", plain, "--target", plain, "--bleu-tokenizer", tokenizer).out,
        (export.run(folder, tmp_path / "export") / "README.md").read_text(),
        text_in(report.write([folder], tmp_path / "report").parent),
        " ".join(drawn),
    ]
    for account in accounts:
        names = re.findall(r"BLEU(?! signature| is nrefs| by char)( \(tok:char\))?", account.replace("\\", ""))
        assert set(names) == {"" if tokenizer == "13a" else " (tok:char)"}


@pytest.mark.parametrize("name", [records.EXPORT_WEIGHTS, records.EXPORT_TOKENIZERS])
def test_a_damaged_export_is_refused(name, trained, tmp_path, command):
    path = export.run(trained, tmp_path / "out") / name
    content = path.read_bytes()
    if name == records.EXPORT_TOKENIZERS:
        path.write_bytes(content.replace(b"\n", b"\r\n"))  # as a checkout on Windows does
        assert command("predict", path.parent).status == 0
    path.write_bytes(content.replace(b"97", b"98") if path.suffix == ".json" else content[:-64] + bytes(64))
    done = command("predict", path.parent)
    assert done.status == 1 and f"{name} is damaged: its checksum" in done.err


def test_a_report_shows_the_users_key_only_on_request(trained, tmp_path, command, no_drawing):
    failed = tmp_path / "sweep" / f"data.key={KEY.decode()},seed=2"
    records.record_failure(failed, "The disk is full.")
    rows = records.read_predictions(trained / records.PREDICTIONS)
    secrets = [KEY.decode(), KEY.hex(), xor(rows[0]["reference"].encode(), KEY).hex()[:12]]
    for name, flags in {"plain": [], "whole": ["--with-data"]}.items():
        assert command("report", trained, failed.parent, "--output", tmp_path / name, *flags).status == 0
    assert [secret for secret in secrets if secret in text_in(tmp_path / "plain")] == []
    assert all(secret in text_in(tmp_path / "whole") for secret in secrets)


@pytest.mark.slow
def test_the_report_of_a_study_across_keys_shows_only_the_public_one(tmp_path, no_drawing):
    settings = ["data=builtin", "data.lines=20", *SHORT, "model.width=8,16"]
    study.run(settings, tmp_path, across=f"data.key=ANLP2026,{KEY.decode()},hush2", minutes=0)
    labels = {row["across"] for row in json.loads((tmp_path / records.VERDICTS).read_text())["comparisons"]}
    assert "hush" not in text_in(tmp_path) and len(labels) == 3 and any("ANLP2026" in label for label in labels)


def test_the_public_key_is_shown(tmp_path, no_drawing):
    folder = run([*write_corpus(tmp_path, made_up_lines(40), b"ANLP2026"), *SHORT], tmp_path / "run")
    page = report.write([folder], tmp_path / "report").read_text()
    assert "ANLP2026" in page and "<dt>Source" in page


@pytest.mark.parametrize("second", [["export"], ["average", "--last", 1], ["report"]], ids=lambda one: one[0])
def test_a_second_writer_is_refused_and_the_export_is_whole(second, trained, tmp_path, command, monkeypatch):
    alone, card, results = export.run(trained, tmp_path / "alone"), exports.model_card, []

    def halfway(*arguments):
        monkeypatch.setattr(exports, "model_card", card)
        results.append(command(second[0], trained, *second[1:], "--output", tmp_path / "out"))
        return card(*arguments)

    monkeypatch.setattr(exports, "model_card", halfway)
    out = export.run(trained, tmp_path / "out")
    assert results[0].status == 1 and "Another process is running" in results[0].err
    assert {path.name: path.read_bytes() for path in out.iterdir()} == {
        path.name: path.read_bytes() for path in alone.iterdir() if not path.name.startswith(".")
    }


def test_a_report_leaves_a_running_study_alone(trained, tmp_path, command):
    with sole_writer(tmp_path / "study"):
        assert "Another process is running" in command("report", trained, "--output", tmp_path / "study").err
        assert not list((tmp_path / "study").glob("[!.]*"))
