import gc
import importlib
import io
import re
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from helpers import LAST_OF_FORMAT_2, MODELS, QUICK_MODELS, RELEASES, ROOT, made_up_lines, write_corpus
from hypothesis import settings

from cipherseq.cli.exits import clean_exit
from cipherseq.kernels import linear

torch.set_num_threads(1)
settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """The whole matrix of models, and the stored runs of every format but the second, are left to the slow suite."""
    for item in items:
        given = item.callspec.params if hasattr(item, "callspec") else {}
        is_other_model = given.get("name") in MODELS and given["name"] not in QUICK_MODELS
        is_older_run = any(
            Path(given.get("folder", "")).is_relative_to(one) for one in RELEASES if one != LAST_OF_FORMAT_2
        )
        if is_other_model or is_older_run:
            item.add_marker(pytest.mark.slow)
    gc.freeze()  # or every collection searches all that torch has imported


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    monkeypatch.setenv("CIPHERSEQ_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("NLTK_DATA", raising=False)
    torch.manual_seed(0)


@pytest.fixture
def corpus(tmp_path):
    return write_corpus(tmp_path, made_up_lines(200))


@pytest.fixture
def manual(tmp_path, monkeypatch):
    """Writes out the files that docs/extending.md shows, and gives their folder of configs."""
    page = (ROOT / "docs" / "extending.md").read_text(encoding="utf-8")
    for name, text in re.findall(r"`(my_[\w/.]+)`:\n\n```\w+\n(.*?)```", page, re.DOTALL):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    return tmp_path / "my_conf"


@pytest.fixture
def command(monkeypatch, capsys):
    """Runs a command in this process, which saves importing torch again."""

    def run(name, *arguments, stdin=b""):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(stdin))))
        capsys.readouterr()
        status = 0
        try:
            with clean_exit():
                importlib.import_module(f"cipherseq.{name}").main()
        except SystemExit as stop:
            status = stop.code
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err)

    return run


@pytest.fixture
def every_kernel(monkeypatch):
    """Turns on the paths that are otherwise kept for large shapes or for certain processors."""
    if not linear.onednn_works():
        pytest.skip("this torch has no oneDNN")
    monkeypatch.setattr(linear, "HAS_ONEDNN", True)
    for name in ("FEWEST_WEIGHTS", "FEWEST_TRAINED_WEIGHTS", "FEWEST_PRODUCTS", "FEWEST_PACKED_PRODUCTS"):
        monkeypatch.setattr(linear, name, 0)


@pytest.fixture
def no_drawing(monkeypatch):
    """Plots are still built. Turning them into files takes seconds for each report."""
    monkeypatch.setattr("cipherseq.report.document.to_image", lambda figure, form, dpi: form.encode())
