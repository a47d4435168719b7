"""What leaves the machine: the record of Weights & Biases, and exports."""

import errno
import json
import os
import shutil
import socket
import tomllib
from pathlib import Path

import pytest
from helpers import QUIET, ROOT, TINY, bits_of, finish, made_up_lines, start, write_corpus
from packaging.requirements import Requirement

from cipherseq import evaluate, export
from cipherseq.runs.privacy import WITHHELD, without_paths
from cipherseq.train import run

SHORT = [*QUIET, *TINY["lstm"], "recipe.batch_size=4", "trainer.max_steps=2", "data.test_size=2"]
PUBLIC = ["data=builtin", "data.lines=20"]
PRIVATE_LINES = made_up_lines(40, words=(6, 9))


def bytes_in(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())


def sent(folder):
    """All that `wandb sync` would upload."""
    (tracked,) = folder.glob("wandb/offline-run-*")
    (record,) = tracked.glob("*.wandb")
    return record.read_bytes() + bytes_in(tracked / "files")


def references(folder):
    return [json.loads(row)["reference"] for row in (folder / "predictions.jsonl").read_text().splitlines()]


@pytest.mark.slow
def test_the_tracker_gets_no_key_path_host_or_private_line(tmp_path, monkeypatch):
    monkeypatch.setattr(socket, "gethostname", lambda: "confidential-host")
    (private := tmp_path / "confidential").mkdir()
    files = [*write_corpus(private, PRIVATE_LINES), f"+recipe.notes={private}/notes.txt"]
    choices = {
        "files": files,
        "key": [*PUBLIC, "data.key=SECRETKEY"],
        "asked": [*files, "logger.samples=true"],
        "public": PUBLIC,
    }
    tracked = [*SHORT, "logger=wandb", "logger.mode=offline"]
    finish(start("cipherseq.train", *choices["key"], *tracked, f"hydra.run.dir={tmp_path}/key"))
    for name in ("files", "asked", "public"):
        run([*choices[name], *tracked], tmp_path / name)
    for name in choices:
        record = sent(tmp_path / name)
        assert b"val/loss" in record
        secrets = ["SECRETKEY", "confidential", "plain.txt", "notes.txt", tmp_path, ROOT, f"{Path.home()}/"]
        assert [secret for secret in secrets if str(secret).encode() in record] == [], name
        assert (references(tmp_path / name)[0][:20].encode() in record) == (name in ("asked", "public"))


@pytest.fixture(scope="module")
def secret(tmp_path_factory):
    folder = tmp_path_factory.mktemp("secret")
    private = ["data.key=hush", f"+note={folder}", f"+recipe.mine={folder}/file", "+recipe.other=thesis/notes.txt"]
    return run([*PUBLIC, *SHORT, *private, "data.lines=200"], folder / "run")


def test_an_export_holds_the_key_and_the_paths_only_on_request(secret, tmp_path, command):
    assert command("export", secret, "--output", tmp_path / "plain").status == 0
    private = ("hush", b"hush".hex(), str(secret.parent), "thesis", '"alphabets": [\n', "data.lines=")
    assert [text for text in private if text.encode() in bytes_in(tmp_path / "plain")] == []
    assert "holds your command line" in command("export", secret, "--output", tmp_path / "whole", "--with-data").err
    assert all(text.encode() in bytes_in(tmp_path / "whole") for text in private)
    assert evaluate.run(tmp_path / "whole") == evaluate.run(secret)
    assert "--with-data" in command("evaluate", tmp_path / "plain").err
    assert command("export", secret, "--output", tmp_path / "both", "--with-data", "--redact").status == 2


def test_a_redacted_export_says_that_it_cannot_check(secret, tmp_path, command):
    line = bits_of("a line", b"hush").encode()
    redacted = export.run(secret, tmp_path / "out", redact=True)
    shared, own = (command("predict", model, "--guess", stdin=line) for model in (redacted, secret))
    assert shared.out == own.out and "cannot check" in shared.err and "cannot check" not in own.err


@pytest.mark.parametrize("key", [b"ANLP2026", b"own"])
def test_the_key_of_the_users_files_is_secret_unless_it_is_the_public_one(key, tmp_path):
    folder = run([*write_corpus(tmp_path, PRIVATE_LINES, key), *SHORT], tmp_path / "run")
    exported = bytes_in(export.run(folder, tmp_path / "out"))
    assert (b'"alphabets": [\n' in exported) == (key == b"ANLP2026") and b"plain.txt" not in exported


def test_the_export_of_a_public_corpus_scores_itself_and_names_no_path(tmp_path, command):
    (brown := tmp_path / "brown").mkdir()
    paragraphs = (" ".join(f"{word}/nn" for word in line.split()) for line in made_up_lines(20, words=(110, 120)))
    (brown / "ca01").write_text("\n\n".join(paragraphs))
    folder = run(["data=brown", f"data.path={brown}", *SHORT], tmp_path / "run")
    exported = export.run(folder, tmp_path / "out")
    assert str(tmp_path).encode() not in bytes_in(exported)
    shutil.move(brown / "ca01", os.environ["CIPHERSEQ_CACHE"])
    assert evaluate.run(exported)["loss"] == pytest.approx(
        json.loads((folder / "metrics.json").read_text())["test"]["loss"]
    )
    assert b"ANLP2026" not in bytes_in(export.run(folder, tmp_path / "redacted", redact=True))


def test_a_card_keeps_text_as_text_and_says_what_a_vocabulary_gives_away(corpus, tmp_path, command):
    name = "<script>[x](http://a.example) www.b.example [/b]"
    words = ["recipe=translation", "tokenizer=words", "recipe.monitor=val/loss", "model.tie_embeddings=none"]
    folder = run([*corpus, *SHORT, *words, f"+data.name='{name}'", f"recipe.name='{name}'"], tmp_path / "run")
    said = command("export", folder, "--output", tmp_path / "out", "--redact").err
    card = (tmp_path / "out" / "README.md").read_text()
    assert [markup for markup in ("<script", "[x](", "http://", "www.b") if markup in card] == []
    assert card.count("&lt;script&gt;") == 2
    assert all("lists words" in text and "work its key out" in text for text in (card, said))


def test_an_export_can_be_repeated_after_a_full_disk(secret, tmp_path, command, monkeypatch):
    room = iter(range(2))

    def fill_up(descriptor):
        if next(room, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fill_up)
        assert "No space left" in command("export", secret, "--output", tmp_path / "out").err
    assert command("export", secret, "--output", tmp_path / "out").status == 0
    assert bytes_in(tmp_path / "out") and not list((tmp_path / "out").glob(".*"))


def test_no_accepted_torch_runs_code_from_a_checkpoint():
    needs = map(Requirement, tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"])
    (torch,) = (need.specifier for need in needs if need.name == "torch")
    assert "2.10.0" in torch and "2.9.1" not in torch


def test_a_relative_path_is_withheld_and_a_setting_that_only_resembles_one_is_not(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("thesis/chapter1", "local"):
        (tmp_path / name).mkdir(parents=True)
    kept = ["local", "val/loss", "torch.optim.SGD", "cipherseq.data.brown.brown"]
    assert without_paths(["client_names.txt", "thesis/chapter1", *kept]) == [WITHHELD, WITHHELD, *kept]
