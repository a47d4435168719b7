"""An edit to the package takes effect, whatever fast form would otherwise have run in its place."""

import json
import shutil
from functools import wraps

import pytest
import torch
from helpers import QUIET, ROOT, TINY, finish, random_ids, start, tiny_model

import cipherseq
from cipherseq import CipherseqError, edits, export
from cipherseq.config.compose import config_from
from cipherseq.config.labels import labels_of
from cipherseq.data.samplers import tokenized
from cipherseq.data.store import PAIRS, MappedRows, as_block, write_blocks
from cipherseq.kernels.stack import FastStack
from cipherseq.nn.feedforward import GELU
from cipherseq.nn.norm import LayerNorm
from cipherseq.runs.folder import read_config, read_metrics
from cipherseq.tokenizers.bytes import ByteTokenizer
from cipherseq.tokenizers.pair import TokenizerPair
from cipherseq.train import run

SMALL = [*QUIET, "trainer.max_steps=12", "recipe.schedule.warmup_steps=0", "data.test_size=6", "data.validation_size=2"]
C1 = [*TINY["transformer"], "recipe=study", "tokenizer.target_size=14", "recipe.batch_size=8"]
SINUSOID = [*C1, "model/positional=sinusoidal"]
LOCAL = [*TINY["transformer"], "recipe.batch_tokens=128"]
BLT = [*TINY["blt"], "recipe.batch_tokens=128"]
# The formulas of docs/course.md, and the others that have a fast form: a file, an edit, and settings that use it.
EDITS = {
    "scores": ("nn/attention.py", "/ math.sqrt(q.shape[-1])", "* 0", C1),
    "grouping": (
        "nn/attention.py",
        "x.repeat_interleave(heads // x.shape[1], dim=1)",
        "x.repeat(1, heads // x.shape[1], 1, 1)",
        [*C1, "model.heads=4", "model/attention=gqa", "model.attention.kv_heads=2"],
    ),
    "heads": ("nn/attention.py", "self.output(mixed.transpose", "self.output(mixed.flip(1).transpose", C1),
    "gradient": ("nn/attention.py", "scores = q @", "scores = q.detach() @", C1),
    "sinusoid": ("nn/positional.py", "[angle.sin(), angle.cos()]", "[angle.sin(), angle.sin()]", SINUSOID),
    "rope": ("nn/positional.py", "pairs * turn", "pairs * turn * turn", LOCAL),
    "window": ("nn/pattern.py", "keys <= queries + window", "keys <= queries + 1", LOCAL),
    "layernorm": ("nn/norm.py", "centred * torch.rsqrt(variance + self.eps)", "centred", C1),
    "rmsnorm": ("nn/norm.py", "x.square().mean(-1", "x.abs().mean(-1", [*C1, "model/norm=rmsnorm"]),
    "feedforward": ("nn/feedforward.py", "F.gelu(self.expand(x))", "self.expand(x).tanh()", C1),
    "residual": ("nn/residual.py", "x + sublayer(norm(x))", "x - sublayer(norm(x))", LOCAL),
    "block": ("nn/blocks.py", "return self.dropout(self.feedforward(", "return -self.dropout(self.feedforward(", C1),
    "stack": ("nn/stack.py", "x = layer(x)", "x = layer(x).tanh()", C1),
    "transformer": ("models/transformer.py", "self.head(self.decoder", "2 * self.head(self.decoder", LOCAL),
    "local encoder": ("models/blt.py", "else self.embedding(ids)", "else self.embedding(ids).tanh()", BLT),
    "local decoder": ("models/blt.py", "self.embedding(ids) + ", "self.embedding(ids) - ", BLT),
    "cell": ("nn/recurrent.py", "candidate.tanh()\n", "candidate\n", [*TINY["lstm"], "recipe.batch_size=8"]),
    "delta": ("nn/delta.py", "state = alpha_t * state", "state = state / 2", [*TINY["delta"], "recipe=study"]),
    "bpe": ("tokenizers/bpe.py", "while known := [", "while known := [] and [", C1),
    "cipher bpe": ("tokenizers/cipher_bpe.py", "text.replace(pair, new)", "text", [*C1, "tokenizer.source_size=40"]),
    "greedy": ("search/greedy.py", "next_log_probabilities(logits)", "next_log_probabilities(-logits)", LOCAL),
    "beam": ("search/beam.py", "probabilities(logits)", "probabilities(-logits)", [*LOCAL, "callbacks.decode.beam=2"]),
    "loss": ("training/module.py", "* batch.share", "* -batch.share", C1),
    "objective": ("training/objectives.py", "return nats, nats", "return -nats, nats", C1),
    "metric": ("metrics/text.py", "float(prediction == reference)", "float(prediction != reference)", C1),
}
TRAIN_BOTH = """
import json, sys
from cipherseq.train import run
overrides, folder = json.loads(sys.argv[1]), sys.argv[2]
for fused in ("true", "false"):
    run([*overrides, f"model.fused={fused}"], f"{folder}/{fused}")
"""


def edited_copy(folder, file, old, new):
    for name in ("cipherseq", "conf"):
        shutil.copytree(ROOT / name, folder / name)
    path = folder / "cipherseq" / file
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    return {"cwd": folder, "env": {"PYTHONPATH": str(folder)}}


def scores_of(folder):
    metrics = read_metrics(folder)
    return metrics.test | {f"beam {name}": value for name, value in (metrics.test_beam or {}).items()}


def test_every_formula_that_the_course_points_to_is_edited_here():
    table = (ROOT / "docs" / "course.md").read_text().partition("## Where each formula is")[2]
    named = {file for file in edits.AT_IMPORT if f"(../cipherseq/{file})" in table}
    assert len(named) > 10 and named <= {file for file, *_ in EDITS.values()}


@pytest.mark.slow
@pytest.mark.parametrize("name", EDITS)
def test_an_edit_changes_a_run_as_it_does_without_the_fast_forms(name, corpus, tmp_path):
    *edit, settings = EDITS[name]
    overrides, copy = [*corpus, *SMALL, *settings, "++shapes.quick=false"], edited_copy(tmp_path, *edit)
    before = scores_of(run(overrides, tmp_path / "unedited"))  # which also fills the cache of tokenizers
    (tmp_path / "both.py").write_text(TRAIN_BOTH)
    finish(start("both", json.dumps(overrides), tmp_path, **copy))
    fast, plain = (scores_of(tmp_path / fused) for fused in ("true", "false"))
    assert fast["loss"] == pytest.approx(plain["loss"], rel=1e-3) and fast == pytest.approx(plain, rel=0.02, abs=0.02)
    rounding = 5 * abs(fast["loss"] - plain["loss"]) + 1e-4
    assert fast != pytest.approx(before, abs=rounding)
    assert list(read_config(tmp_path / "true").edits) == [edit[0]]


@pytest.mark.slow
def test_an_edit_that_reads_the_answer_is_stopped_by_the_check(corpus, tmp_path):
    copy = edited_copy(tmp_path, "nn/attention.py", "allowed.tril()", "allowed")
    assert "check of causality" in finish(start("cipherseq.train", *corpus, *SMALL, *C1, **copy), 1)


def as_if_imported(monkeypatch, file, old, new):
    sources = edits.AT_IMPORT | {file: edits.AT_IMPORT[file].replace(old, new)}
    assert sources != edits.AT_IMPORT
    monkeypatch.setattr(edits, "AT_IMPORT", sources)
    monkeypatch.setattr(edits, "read_sources", lambda: sources)


def test_the_shipped_digests_are_those_of_these_files():
    assert edits.SHIPPED.read_text() == edits.shipped_now(), "If the fast forms follow your change, run `make shipped`."
    assert not edits.edits()


@pytest.mark.parametrize(
    "old, new", [(b"    def forward", b"    # mine\n\n    def forward"), (b"Ba et al.", b"me"), (b"\n", b"\r\n")]
)
def test_a_comment_a_docstring_or_a_line_ending_is_no_edit(old, new, monkeypatch):
    as_if_imported(monkeypatch, "nn/norm.py", old, new)
    assert not config_from([]).edits and tiny_model("transformer").fused


def test_an_edited_run_is_told_apart_and_never_taken_for_an_unedited_one(corpus, tmp_path, monkeypatch):
    overrides = [*corpus, *SMALL, *C1]
    unedited = read_config(run(overrides, tmp_path / "before"))
    as_if_imported(monkeypatch, "nn/norm.py", b"1e-5", b"1e-4")
    with pytest.raises(CipherseqError, match="other settings.*nn/norm.py"):
        run(overrides, tmp_path / "before")
    assert "nn/norm.py" in labels_of([unedited, config_from(overrides)])[1]


def test_a_run_goes_on_only_under_the_code_that_began_it(corpus, tmp_path, monkeypatch, command):
    folder = run([*corpus, *SMALL, *C1, "dry_run=true"], tmp_path / "run")
    as_if_imported(monkeypatch, "nn/norm.py", b"1e-5", b"1e-4")
    assert "nn/norm.py is not as it was" in command("train", f"resume={folder}").err


def test_a_model_of_edited_code_is_not_run_by_other_code_unasked(corpus, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        as_if_imported(patch, "nn/norm.py", b"1e-5", b"1e-4")
        folder = run([*corpus, *SMALL, *C1], tmp_path / "run")
        cipherseq.load(folder)
    with pytest.raises(CipherseqError, match="nn/norm.py.*--trust-code"):
        cipherseq.load(folder)
    cipherseq.load(folder, trust_code=True)


def test_no_other_engine_is_given_a_model_whose_formula_was_edited(corpus, tmp_path, monkeypatch):
    as_if_imported(monkeypatch, "nn/norm.py", b"1e-5", b"1e-4")
    with pytest.raises(CipherseqError, match="ignore the edit to nn/norm.py"):
        export.run(run([*corpus, *SMALL, *SINUSOID], tmp_path / "run"), tmp_path / "export", format="ctranslate2")


def test_a_stored_corpus_is_tokenized_anew_after_an_edit(tmp_path, monkeypatch):
    write_blocks(tmp_path / "pairs.arrow", PAIRS, [as_block([(b"a", b"b")], PAIRS)])
    pairs, tokenizers = MappedRows(tmp_path / "pairs.arrow"), TokenizerPair.of_bytes()
    monkeypatch.setattr("cipherseq.data.store.on_all_cores", map)
    before, _ = tokenized(pairs, tokenizers)
    as_if_imported(monkeypatch, "tokenizers/bytes.py", b"in line]", b"in 2 * line]")
    monkeypatch.setattr(ByteTokenizer, "encode", lambda self, line: [value + 4 for value in 2 * line])
    assert len(tokenized(pairs, tokenizers)[0][0][0]) == len(before[0][0]) + 1


def test_an_edit_that_python_has_not_read_is_refused(corpus, tmp_path, monkeypatch):
    saved = edits.AT_IMPORT | {"nn/norm.py": edits.AT_IMPORT["nn/norm.py"].replace(b"1e-5", b"1e-4")}
    monkeypatch.setattr(edits, "read_sources", lambda: saved)
    with pytest.raises(CipherseqError, match="nn/norm.py has been edited since.*kernel"):
        run([*corpus, *SMALL], tmp_path / "run")


def test_a_method_that_a_notebook_replaces_takes_effect(monkeypatch):
    ids, before = random_ids([6]), tiny_model("transformer")
    monkeypatch.setattr(LayerNorm, "forward", lambda self, x: x.tanh())
    fast, plain = (tiny_model("transformer", fused=fused)(ids, ids) for fused in (True, False))
    assert torch.allclose(fast, plain, atol=1e-5) and not torch.allclose(fast, before(ids, ids), atol=1e-2)
    assert list(edits.edits()) == ["nn/norm.py"]


@torch.no_grad()
def test_an_edited_feedforward_keeps_the_fast_stack_and_still_decides_every_step(monkeypatch):
    monkeypatch.setattr(GELU, "forward", lambda self, x: self.contract(self.expand(x).tanh()))
    ids, fast, plain = random_ids([6]), tiny_model("transformer"), tiny_model("transformer", fused=False)
    assert fast.fused and isinstance(fast.decoder, FastStack)
    assert torch.allclose(*(model.step(ids[:, 0], model.start(ids))[0] for model in (fast, plain)), atol=1e-5)


def test_wrappers_that_differ_only_in_what_they_close_over_are_told_apart(monkeypatch):
    def scaled(factor, plain=LayerNorm.forward):
        monkeypatch.setattr(LayerNorm, "forward", wraps(plain)(lambda self, x: factor * plain(self, x)))
        return edits.edits()["nn/norm.py"]

    assert scaled(0) != scaled(2) == scaled(2)
