"""A command replaces only what it has recorded as its own."""

import errno
import fcntl
import os
import shutil

import pytest
from helpers import LAST_OF_FORMAT_1, QUIET, STORED, TINY, write_lines

SHORT = [*QUIET, *TINY["lstm"], "recipe.batch_size=4", "trainer.max_steps=1", "data.test_size=2"]
STUDY = [*SHORT, "model.cells=4,8", "--minutes", 0]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != ".lock"}


@pytest.mark.parametrize("names", [["report.html", "loss.csv", "curves.png"], ["2-cost.tex"], ["study.json"]])
def test_a_study_refuses_a_folder_with_the_users_files_before_it_trains(names, corpus, tmp_path, command):
    (folder := tmp_path / "mine").mkdir()
    before = {write_lines(folder / name, ["mine"]): b"mine\n" for name in names}
    done = command("study", *corpus, *STUDY, "--output", folder)
    assert done.status == 1 and any(name in done.err for name in names) and contents(folder) == before


@pytest.mark.parametrize(
    "other",
    [
        ["atlas", "--tasks=copy", "data.lines=50", "--change=model/norm=rmsnorm", "--minutes=0"],
        ["report", STORED / "export"],
    ],
    ids=["atlas", "report"],
)
def test_no_other_command_replaces_a_studys_verdicts(other, tmp_path, command, no_drawing):
    folder = shutil.copytree(LAST_OF_FORMAT_1 / "study", tmp_path / "study")
    before = contents(folder)
    done = command(*other, "--output", folder)
    assert done.status == 1 and "what the study command wrote" in done.err and contents(folder) == before


def test_a_report_replaces_its_own_files_and_no_others(corpus, tmp_path, command):
    folder = tmp_path / "out"
    assert command("study", *corpus, *STUDY, "--output", folder).status == 0
    write_lines(folder / "loss.csv", ["mine"])
    assert command("report", folder, "--output", folder).status == 0
    assert (folder / "loss.csv").read_text() == "mine\n"
    write_lines(folder / "report.md", ["my edits"])
    done = command("report", folder, "--output", folder)
    assert done.status == 1 and "report.md" in done.err and (folder / "report.md").read_text() == "my edits\n"


@pytest.mark.slow
def test_a_report_of_an_earlier_release_is_replaced_without_the_users_files(corpus, tmp_path, command, no_drawing):
    command("study", *corpus, *STUDY, "--output", tmp_path / "study")
    (folder := tmp_path / "old").mkdir()
    write_lines(folder / "report.html", ["<title>cipherseq report</title>"])
    for name in ("report.md", "cost.csv", "cost.tex", "loss.csv"):
        write_lines(folder / name, ["earlier"])
    assert command("report", tmp_path / "study", "--output", folder).status == 0
    assert [path.name for path in folder.glob("*.csv")] == ["loss.csv"] and "study" in (
        folder / "report.md"
    ).read_text()


@pytest.mark.parametrize("name", ["curves.csv", "predictions.jsonl", "failure.txt", "checkpoints/step-1.ckpt"])
def test_a_run_refuses_a_folder_with_the_users_files(name, corpus, tmp_path, command):
    (tmp_path / "mine/checkpoints").mkdir(parents=True)
    before = {write_lines(tmp_path / "mine" / name, ["mine"]): b"mine\n"}
    done = command("train", *corpus, *SHORT, f"hydra.run.dir={tmp_path}/mine")
    assert done.status == 1 and name in done.err and contents(tmp_path / "mine") == before


@pytest.mark.parametrize("code, remedy", [(errno.ENOLCK, "local disk"), (errno.ENOSYS, "delete")])
def test_a_file_system_without_locks_gets_the_file_and_the_remedy(code, remedy, corpus, tmp_path, command, monkeypatch):
    def fail(*_):
        raise OSError(code, os.strerror(code))

    (tmp_path / "run").mkdir()
    lock = write_lines(tmp_path / "run/.lock", ["12345", "another-node"])
    monkeypatch.setattr(fcntl, "flock", fail)
    done = command("train", *corpus, *SHORT, f"hydra.run.dir={tmp_path}/run")
    assert done.status == 1 and "run/.lock" in done.err and remedy in done.err
    lock.unlink(missing_ok=True)
    assert command("train", *corpus, *SHORT, f"hydra.run.dir={tmp_path}/run").status == (code == errno.ENOLCK)
