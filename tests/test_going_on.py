"""`init_from`, whole lines, and the functions that a notebook calls again and again."""

import json
import subprocess
import sys
from types import ModuleType

import pytest
import torch
from helpers import QUIET, TINY, bits_of, made_up_lines, weights, write_corpus, write_lines

import cipherseq
from cipherseq import CipherseqError, evaluate, export, report, train
from cipherseq.config.code import code_digests
from cipherseq.config.overrides import quote_literals

PIECES = [*TINY["transformer"], *QUIET, "recipe=study", "recipe.piece_length=8", "tokenizer.target_size=14"]
STILL = ["trainer.max_steps=1", "recipe.optimizer.lr=1e-12", "seed=9"]


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    overrides = [*write_corpus(folder, made_up_lines(100)), *PIECES, "trainer.max_steps=30"]
    return train.run(overrides, folder / "run"), overrides


@pytest.mark.parametrize("exported", [False, True])
def test_a_run_starts_from_the_weights_and_the_tokenizers_of_another(first, exported, tmp_path, capsys):
    origin = export.run(first[0], tmp_path / "export", redact=True) if exported else first[0]
    other_data = write_corpus(tmp_path, made_up_lines(50, letters="axyz"))
    second = train.run([*other_data, *PIECES, *STILL, "model.dropout=0.1", f"init_from={origin}"], tmp_path / "second")
    torch.testing.assert_close(*(weights(run / "checkpoints/best.ckpt") for run in (first[0], second)))
    assert cipherseq.load(second).tokenizers.to_data() == cipherseq.load(origin).tokenizers.to_data()
    assert "not in its vocabulary" in capsys.readouterr().out
    shared = export.run(second, tmp_path / "shared", redact=True)
    assert str(origin.parent) not in (shared / "config.json").read_text()


def test_a_sweep_can_list_no_origin_beside_one():
    assert quote_literals(["-m", "init_from=null,é"]) == ["-m", "init_from=null,'é'"]


@pytest.mark.slow
def test_an_entropy_patcher_keeps_its_tables_on_new_data(corpus, tmp_path):
    blt = [*TINY["blt"], *QUIET, *STILL, "model/patcher=entropy", "score_test=none", "recipe.batch_tokens=64"]
    origin = train.run([*corpus, *blt], tmp_path / "first")
    other_data = write_corpus(tmp_path, made_up_lines(50, letters="axyz"))
    second = train.run([*other_data, *blt, f"init_from={origin}"], tmp_path / "second")
    torch.testing.assert_close(*(weights(run / "checkpoints/best.ckpt") for run in (origin, second)))


@pytest.mark.parametrize(
    "change, said",
    [
        ("model.width=16", "model.width=32, and this run has model.width=16"),
        ("model/positional=alibi", "model/positional=rope, and this run has model/positional=alibi"),
        ("model.positional.base=50", "model.positional.base=10000"),
        ("tokenizer=bytes", "tokenizer.kind=bpe"),
        ("init_from=nowhere", "nowhere holds no model"),
    ],
)
def test_a_mismatch_names_the_setting(first, change, said, tmp_path):
    with pytest.raises(CipherseqError, match=said):
        train.run([*first[1], f"init_from={first[0]}", change], tmp_path / "second")
    assert not (tmp_path / "second").exists()


def test_the_same_call_returns_the_finished_run_and_any_other_is_refused(first, tmp_path):
    folder, overrides = first
    written = (folder / "metrics.json").stat().st_mtime_ns
    assert train.run(overrides, folder) == folder
    for change, said in (
        ("seed=2", "seed=1"),
        ("data.seed=1", "other data"),
        (f"init_from={folder}", "init_from=null"),
    ):
        with pytest.raises(CipherseqError, match=said):
            train.run([*overrides, change], folder)
    assert (folder / "metrics.json").stat().st_mtime_ns == written
    assert export.run(folder, tmp_path / "out") == export.run(folder, tmp_path / "out")
    with pytest.raises(CipherseqError, match="not an empty folder"):
        export.run(folder, tmp_path / "out", with_data=True)
    with pytest.raises(CipherseqError, match="not an empty folder"):
        export.run(folder, export.run(folder, tmp_path / "with lines", with_predictions=True))


def test_an_edit_in_a_notebooks_cell_is_seen(monkeypatch):
    def digest(scale=1, body="x * SCALE", unused=0):
        monkeypatch.setitem(sys.modules, "__main__", main := ModuleType("__main__"))
        cell = f"import torch\nSCALE, UNUSED = torch.tensor({scale}), {unused}\n"
        cell += f"@torch.no_grad()\ndef helper(x): return {body}\n"
        exec(cell + "class Mine:\n def forward(self, x): return [helper(y) for y in x]", vars(main))
        return code_digests({"_target_": "__main__.Mine"})["__main__"]

    assert digest() == digest(unused=1) and len({digest(), digest(scale=2), digest(body="x + SCALE")}) == 3


def test_evaluate_says_when_it_cuts_and_whole_stops_that(first, command):
    cut, whole = (command("evaluate", first[0], "--json", *flags) for flags in ([], ["--whole"]))
    assert "cut into pieces of 8 bytes" in cut.err and "--whole" in cut.err
    assert "cut into pieces" not in whole.err and "longer than the 8 bytes" in whole.err
    assert json.loads(whole.out) == evaluate.run(first[0], whole=True)
    model, nats, characters = cipherseq.load(first[0]), 0.0, 0
    for row in map(json.loads, (first[0] / "predictions.jsonl").read_text().splitlines()):
        (source,), target = model.parse([bits_of(row["reference"])]), row["reference"].encode()
        ids = torch.tensor([model.tokenizers.target_ids(target)])
        logits = model.model(torch.tensor([model.tokenizers.source_ids(source)]), ids[:, :-1])
        nats += torch.nn.functional.cross_entropy(logits[0], ids[0, 1:], reduction="sum").item()
        characters += len(target)
    assert json.loads(whole.out)["bits_per_char"] == pytest.approx(nats / characters / 0.693147, rel=1e-4)
    line = bits_of("abc de abcde ab cd ea bc")
    said = command("predict", first[0], "--whole", "--guess", stdin=line.encode())
    assert [said.out[:-1]] == model.predict([line], whole=True, guess=True) != model.predict([line], guess=True)


def test_damaged_tokenizers_get_one_message(first, tmp_path):
    folder = export.run(first[0], tmp_path / "out")
    record = json.loads((folder / "tokenizers.json").read_text())
    record["target"]["merges"] = [[1, 2, 3]]
    (folder / "tokenizers.json").write_text(json.dumps(record))
    with pytest.raises(CipherseqError, match="damaged"):
        cipherseq.load(folder)


@pytest.mark.slow
def test_a_script_can_call_a_study_at_its_top_level(corpus, tmp_path):
    overrides = [*corpus, *TINY["lstm"], *QUIET, "trainer.max_steps=20", "recipe.optimizer.lr=1e-6,0.05"]
    call = f"study.run({overrides!r}, 'study', budgets=[1])"
    script = ["from cipherseq import study", "print('begins')", f"print('said', {call}[0]['verdict'])"]
    done = subprocess.run(
        [sys.executable, write_lines(tmp_path / "script.py", script)], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.stdout.count("begins") == 1 and done.stdout.endswith("said better\n"), done.stderr


@pytest.mark.slow
def test_an_exported_sweep_does_not_name_the_run_that_it_began_with(first, tmp_path):
    origin = export.run(first[0], tmp_path / "secret")
    for name, more in (("a", []), ("b", [f"init_from={origin}"])):
        train.run([*first[1], *STILL, "score_test=loss", *more], tmp_path / "runs" / name)
    for with_data in (False, True):
        folder = export.run(tmp_path / "runs", tmp_path / str(with_data), with_data=with_data)
        shown = "".join(f"{card.parent.name} {card.read_text()}" for card in folder.rglob("README.md"))
        assert ("secret" in shown) == with_data


@pytest.mark.slow
def test_a_tilde_is_the_home_folder(first, tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.chdir(tmp_path)
    assert train.run([*first[1], *STILL, "score_test=loss"], "~/run") == tmp_path / "run"
    assert report.write(["~/run"], "~/report") == tmp_path / "report" / "report.html"
