"""Every notebook runs from top to bottom, at a tiny size."""

import nbformat
import pytest
from helpers import QUIET, ROOT, made_up_lines, write_lines
from nbclient import NotebookClient

from cipherseq.data.multi30k import SHA256


@pytest.mark.slow
@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_the_notebook_runs_and_shows_a_picture(path, corpus, tmp_path, monkeypatch):
    data = [*corpus, "data.test_size=4", "tokenizer.target_size=16"]
    if path.stem == "translation":
        for seed, name in enumerate(SHA256):
            write_lines(tmp_path / name, made_up_lines(8, seed, "xyz"))
        data = [f"data.path={tmp_path}"]
    notebook = nbformat.read(path, as_version=4)
    if path.stem == "study":  # two rates need no tuning, and these are soon told apart
        data += ["recipe.optimizer.lr=1e-6,0.5", "--budgets=1"]
        for cell in notebook.cells:
            cell.source = cell.source.replace("c1,c2,c3,c4,c5", "c1")
    monkeypatch.setenv(
        "CIPHERSEQ_NOTEBOOK_OVERRIDES", " ".join([*data, *QUIET, "trainer.max_steps=2", "recipe.monitor=val/loss"])
    )
    for name, value in {"PYTHONPATH": ROOT, "TMPDIR": tmp_path, "OMP_NUM_THREADS": 1}.items():
        monkeypatch.setenv(name, str(value))
    NotebookClient(notebook, timeout=280).execute(cwd=tmp_path)
    assert "image/png" in str(notebook.cells[-1].outputs) or "<iframe" in str(notebook.cells[-1].outputs)
    assert path.stem != "components" or str(notebook.cells).count("Yours gives what that would give if") == 2
