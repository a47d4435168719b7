"""Stored models: old ones still open, bad ones say what is wrong, and none runs code."""

import json
from pathlib import Path

import pytest
import torch
from helpers import FIXTURES, ROOT, STORED, bits_of

import cipherseq
from cipherseq import CipherseqError
from cipherseq.runs import records

STORED_MODELS = ["transformer", "blt", "lstm"]
BEST = STORED / "transformer" / records.BEST


@pytest.mark.parametrize("version", sorted(FIXTURES.glob("format*")), ids=lambda path: path.name)
@pytest.mark.parametrize("name", [*STORED_MODELS, "export"])
def test_runs_of_every_released_format_open_and_predict_the_same(version, name):
    expected = json.loads((version / "expected.json").read_text())
    texts, scores = zip(*expected["outputs"]["transformer" if name == "export" else name], strict=True)
    model = cipherseq.load(version / name)
    assert model.predict(expected["lines"]) == list(texts)
    assert [found.log_probability for (found,) in model.decode(model.parse(expected["lines"]))] == pytest.approx(
        scores, abs=1e-3
    )


def rewritten(path, change):
    checkpoint = torch.load(BEST, weights_only=True)
    change(checkpoint)
    torch.save(checkpoint, path)


@pytest.mark.parametrize(
    "spoil, message",
    [
        (lambda path: path.write_bytes(BEST.read_bytes()[:5000]), "is truncated"),
        (lambda path: path.write_bytes(b""), "is truncated"),
        (lambda path: path.write_bytes(BEST.read_bytes().replace(b"cipherseq", b"cipherseX", 1)), "is damaged"),
        (lambda path: path.write_text("hello"), "another kind of file"),
        (lambda path: torch.save({"weight": torch.ones(2)}, path), "another program wrote it"),
        (lambda path: rewritten(path, lambda c: c["cipherseq"].update(format=99)), "newer format 99"),
        (lambda path: rewritten(path, lambda c: c["state_dict"].popitem()), "do not agree"),
        (lambda path: path.mkdir(), "holds no model"),
        (lambda path: None, "does not exist"),
    ],
)
def test_a_bad_file_is_named_for_what_it_is(tmp_path, spoil, message):
    spoil(tmp_path / "model.ckpt")
    with pytest.raises(CipherseqError, match=message):
        cipherseq.load(tmp_path / "model.ckpt")


def test_loading_never_runs_code(tmp_path):
    class Toucher:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    rewritten(tmp_path / "pickle.ckpt", lambda c: c.update(extra=Toucher()))
    with pytest.raises(CipherseqError, match="more than plain data"):
        cipherseq.load(tmp_path / "pickle.ckpt")
    for target in ("os.mkdir", "cipherseq.storage.os.mkdir"):
        node = {"_target_": target, "path": str(tmp_path / "ran")}
        rewritten(tmp_path / "target.ckpt", lambda c, node=node: c["cipherseq"]["config"]["model"].update(norm=node))
        with pytest.raises(CipherseqError, match="outside cipherseq.*--trust-code"):
            cipherseq.load(tmp_path / "target.ckpt")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("model_name", STORED_MODELS)
def test_an_export_gives_the_same_output_as_its_run(model_name, tmp_path, command, monkeypatch):
    monkeypatch.chdir(ROOT)
    run, export = STORED / model_name, tmp_path / "export"
    assert command("export", run, "--output", export, "--with-data").status == 0
    assert {path.suffix for path in export.iterdir()} == {".json", ".safetensors", ".md", ".csv"}
    assert f"{records.read_record(run / 'metrics.json')['test']['bleu']:.2f}" in (export / "README.md").read_text()
    for name, *flags in (["predict", "--n-best", 2], ["evaluate", "--json"]):
        ours, theirs = (command(name, folder, *flags, stdin=bits_of("abc de").encode()) for folder in (export, run))
        assert ours == theirs and ours.out
    assert "not an empty folder" in command("export", run, "--output", export).err
    (export / "model.safetensors").write_bytes((export / "model.safetensors").read_bytes()[:-9])
    assert "truncated" in command("predict", export).err


def test_the_last_checkpoint_is_exported_without_the_best_ones_scores(tmp_path, command):
    command("export", STORED / "lstm" / records.LAST, "--output", tmp_path / "export")
    assert "not been scored" in (tmp_path / "export" / "README.md").read_text()
