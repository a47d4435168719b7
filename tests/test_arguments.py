"""Where flags may stand, and what one --change holds."""

import pytest
from helpers import STORED, bits_of

from cipherseq import CipherseqError
from cipherseq.runs.folder import read_config
from cipherseq.study.configs import Request


def test_a_flag_may_stand_among_the_overrides_of_train(command, corpus, tmp_path):
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment/wide.yaml").write_text("# @package _global_\nmodel:\n  width: 24\n")
    folder = tmp_path / "run"
    given = ["experiment=wide", "--config-dir", tmp_path, *corpus, "dry_run=true", f"hydra.run.dir={folder}"]
    assert command("train", "seed=3", *given, "seed=5").status == 0
    config = read_config(folder)
    assert (config.model["width"], config.seed) == (24, 5)


def test_a_flag_may_stand_among_the_overrides_of_prepare(command, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/few.yaml").write_text("defaults: [builtin, _self_]\nlines: 30\n")
    done = command("prepare", "data=few", "--config-dir", tmp_path, f"output={tmp_path}/out")
    assert done.status == 0 and [len(file.read_text().splitlines()) for file in tmp_path.glob("out/*")] == [30, 30]


def test_a_flag_may_stand_among_the_runs_of_an_ensemble(command):
    run, line = STORED / "transformer", f"{bits_of('a cat')}\n".encode()
    among = command("predict", run, "--beam", 2, run, stdin=line)
    assert among.out and among.out == command("predict", run, run, "--beam", 2, stdin=line).out


@pytest.mark.parametrize(
    "change, configs",
    [
        ("model.width=8  +a=2 ~b", [["model.width=8", "+a=2", "~b"]]),
        ("model/ffn=relu, swiglu a=[1, 2]", [["model/ffn=relu", "a=[1, 2]"], ["model/ffn=swiglu", "a=[1, 2]"]]),
        ("a='x y=z' b=range(start=1, stop=2)", [["a='x y=z'", "b=1"]]),
    ],
)
def test_the_settings_of_one_change_are_made_together(change, configs):
    request = Request.parse(["experiment=c1"], None, [change, "c=3"])
    assert [own for _, own in request.configs] == [["experiment=c1", *own] for own in ([], *configs, ["c=3"])]


@pytest.mark.parametrize("change, message", [("a=1 a=2", "sets a key twice"), (" ", "--change takes")])
def test_a_change_that_says_nothing_or_two_things_is_refused(change, message):
    with pytest.raises(CipherseqError, match=message):
        Request.parse([], None, [change, "c=3"])


def test_a_study_runs_across_one_setting(tmp_path):
    with pytest.raises(CipherseqError, match="--across takes KEY=A,B"):
        Request.parse(["experiment=c1,c2"], None).split("a=1 b=2", tmp_path)
