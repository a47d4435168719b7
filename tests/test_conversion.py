"""The export for CTranslate2, through the example on its card."""

import re

import pytest
from helpers import KEY, QUIET, STORED, TINY, bits_of, made_up_lines

import cipherseq
from cipherseq import CipherseqError, export, train
from cipherseq.cipher import xor

C1 = [*TINY["transformer"], *QUIET, "experiment=c1", "score_test=none", "recipe.schedule.warmup_steps=5"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "changes",
    [
        "recipe.piece_length=6",
        "model/norm=rmsnorm model/ffn=swiglu model.tie_embeddings=output",
        "model/residual=post model/ffn=relu recipe.piece_length=null",
    ],
)
def test_ctranslate2_writes_what_we_write(changes, corpus, tmp_path, monkeypatch):
    run = train.run([*corpus, *C1, "trainer.max_steps=60", *changes.split()], tmp_path / "run")
    monkeypatch.chdir(export.run(run, tmp_path / "export", format="ctranslate2"))
    exec(re.findall(r"```python\n(.*?)```", (tmp_path / "export/README.md").read_text(), re.DOTALL)[-1], names := {})
    lines = made_up_lines(8, seed=9, words=(2, 4))
    ours = cipherseq.load(".").predict(map(bits_of, lines), guess=True)
    assert [names["translate"](xor(line.encode(), KEY)).decode() for line in lines] == ours and len(set(ours)) > 4


@pytest.mark.slow
@pytest.mark.parametrize(
    "change",
    [
        "model/positional=rope",
        "model.window=4",
        "model.position_unit=character",
        "model/attention=gqa",
        "model.qk_norm=true",
        "model.convolution=4",
        "model/mixer=hybrid",
    ],
)
def test_what_it_cannot_load_is_refused_by_its_setting(change, corpus, tmp_path):
    run = train.run([*corpus, *C1, "trainer.max_steps=1", change], tmp_path / "run")
    with pytest.raises(CipherseqError, match=change):
        export.run(run, tmp_path / "export", format="ctranslate2")
    with pytest.raises(CipherseqError, match="model=blt"):
        export.run(STORED / "blt", tmp_path / "export", format="ctranslate2")
    assert not list((tmp_path / "export").glob("*"))
