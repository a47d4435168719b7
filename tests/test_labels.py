"""A config goes by the names of the files that the user chose."""

import shutil
import subprocess
import sys

import pytest
from helpers import ROOT

from cipherseq.config.compose import config_from
from cipherseq.config.labels import labels_of
from cipherseq.runs.folder import read_config

FILES = {
    "c6": "defaults:\n  - override /model: lstm\n",
    "titled": "defaults:\n  - override /model: tagger\nhydra:\n  job:\n    name: My tagger\n",
    "bare": "model:\n  width: 24\n",
    "derived": "defaults:\n  - c1\n  - _self_\nmodel:\n  width: 24\n",
    "experts": "defaults:\n  - override /model/ffn: moe\n",
}


@pytest.fixture
def conf(tmp_path):
    for folder in ("experiment", "model/ffn"):
        (tmp_path / "conf" / folder).mkdir(parents=True)
    for name, text in FILES.items():
        (tmp_path / f"conf/experiment/{name}.yaml").write_text(f"# @package _global_\n{text}")
    (tmp_path / "conf/model/ffn/moe.yaml").write_text("_target_: helpers.Mishap\n_partial_: true\n")
    return tmp_path / "conf"


@pytest.mark.slow
@pytest.mark.parametrize(
    "typed, labels",
    [
        (["c1", *FILES], ["C1 base", "c6", "My tagger", "bare", "derived", "experts"]),
        (["c6", "c2"], ["c6", "C2 RoPE"]),
        (["bare model.dropout=0.3", "derived"], ["bare", "derived, dropout=0.0"]),
        (["bare hydra.job.name=night", "c6 hydra.job.name=night"], ["bare", "c6"]),
        (["c6 model.cells=8", "c6 model.cells=16"], ["c6, cells=8", "c6, cells=16"]),
        (["bare", "derived model/ffn=relu"], ["bare", "derived, ffn=relu"]),
        (["experts model/ffn=gelu", "experts"], ["experts, ffn=gelu", "experts, ffn=moe"]),
        (["c1", "c1 model.ffn._target_=helpers.Mishap"], ["C1 base", "ffn=helpers.Mishap"]),
    ],
)
def test_a_config_goes_by_the_files_that_were_chosen(typed, labels, conf):
    assert labels_of([config_from(f"experiment={one}".split(), conf) for one in typed]) == labels


def test_the_command_records_the_names_too(conf, command, corpus, tmp_path):
    for name in ("bare", "titled"):
        given = [f"experiment={name}", *corpus, "dry_run=true", "--config-dir", conf]
        assert command("train", f"hydra.run.dir={tmp_path / name}", *given).status == 0
    assert labels_of([read_config(tmp_path / name) for name in ("bare", "titled")]) == ["bare", "My tagger"]


def test_our_experiments_keep_their_labels_without_a_record_of_the_choices():
    configs = [config_from([f"experiment=c{n}"]).model_copy(update={"choices": []}) for n in range(1, 6)]
    assert labels_of(configs) == ["C1 base", "C2 RoPE", "C3 GQA", "C4 RMSNorm", "C5 BLT"]


@pytest.mark.slow
def test_new_files_may_stand_beside_our_experiments(conf, tmp_path):
    shutil.copytree(ROOT / "conf", conf, dirs_exist_ok=True)
    shutil.copytree(ROOT / "cipherseq", tmp_path / "cipherseq")
    program = (
        "from cipherseq.config.compose import config_from; from cipherseq.config.labels import labels_of; "
        "print(*labels_of([config_from([f'experiment={name}']) for name in ('c1', 'c6', 'bare')]), sep='|')"
    )
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True, timeout=100)
    assert done.stdout.strip() == "C1 base|c6|bare", done.stderr
