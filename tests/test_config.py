"""Every config composes, the experiments differ in one thing each, and nonsense is refused."""

import hashlib
import importlib
import json
import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
import torch
from helpers import made_up_lines, write_corpus, write_lines
from hydra.core.override_parser.overrides_parser import OverridesParser
from hypothesis import example, given
from hypothesis import strategies as st
from omegaconf import OmegaConf

from cipherseq import CipherseqError
from cipherseq.config import config_folder
from cipherseq.config.code import code_digests
from cipherseq.config.components import OWN_TARGETS, targets_in
from cipherseq.config.compose import config_from
from cipherseq.config.overrides import job_name, quote_literals
from cipherseq.jobs.sweep import shortened
from cipherseq.runs.build import build_model
from cipherseq.runs.checks import check_config
from cipherseq.tokenizers.bytes import ByteTokenizer
from cipherseq.tokenizers.pair import TokenizerPair
from cipherseq.tokenizers.words import WordTokenizer
from cipherseq.training.schedules import halving, warmup_cosine
from cipherseq.training.setup import build

CONF = Path(config_folder())
CHOICES = [
    f"{file.parent.relative_to(CONF).as_posix()}={file.stem}"
    for file in sorted(CONF.glob("*/**/*.yaml"))
    if file.parent.name not in ("objective", "optimizer", "schedule", "launcher")
    and file.stem not in ("base", "generated", "parts")
]
NEEDS = {"tokenizer=words": "recipe=translation", "model/patcher": "model=blt", "model/mixer": "model=decoder"}
NEEDS["tokenizer=characters"] = "recipe=strings"


def flat(node, prefix=""):
    if not isinstance(node, dict):
        return {prefix[:-1]: node}
    return {key: value for name, child in node.items() for key, value in flat(child, f"{prefix}{name}.").items()}


def parameters(config, source_size, target_size):
    sides = (ByteTokenizer.fit() if n == 260 else WordTokenizer([b"x"] * (n - 4)) for n in (source_size, target_size))
    with torch.device("meta"):
        return sum(p.numel() for p in build_model(config.model, TokenizerPair(*sides)).parameters())


@pytest.mark.slow
@pytest.mark.parametrize("choice", CHOICES)
def test_every_choice_composes_into_a_valid_trusted_config(choice):
    config = config_from([choice, *(extra for start, extra in NEEDS.items() if choice.startswith(start))])
    check_config(config)
    assert set(targets_in(config.model_dump())) <= OWN_TARGETS
    assert parameters(config, 260, 260) > 0


@pytest.mark.parametrize("recipe", ["study", "reference"])
def test_each_experiment_differs_from_c1_in_one_component(recipe):
    base, *others = (
        flat(config_from([f"experiment=c{n}", f"recipe={recipe}"]).model_dump() | {"overrides": [], "choices": []})
        for n in range(1, 6)
    )
    changed = [{key for key in base.keys() | other.keys() if base.get(key) != other.get(key)} for other in others]
    assert [{key.split(".")[1] for key in keys} for keys in changed[:3]] == [{"positional"}, {"attention"}, {"norm"}]
    # C5 adds the local modules' settings. Of those that both models have, only the class and the tokens change.
    assert changed[3] & base.keys() & others[3].keys() == {"model._target_", "tokenizer.kind"}
    assert base["model.window"] is None and base["recipe.crops"] is None


@pytest.mark.parametrize(
    "number, expected", [(1, 7_473_216), (2, 7_473_216), (3, 6_288_960), (4, 7_467_584), (5, 8_796_804)]
)
def test_the_reference_recipe_has_the_published_parameter_counts(number, expected):
    assert (
        parameters(config_from([f"experiment=c{number}", "recipe=reference"]), 260, 260 if number == 5 else 64)
        == expected
    )


def test_the_sutskever_recipe_has_384_million_parameters():
    config = config_from(["recipe=sutskever"])
    assert parameters(config, config.tokenizer.source_size, config.tokenizer.target_size) // 10**6 == 384


def test_schedules():
    assert [halving(step, 75, 10, 5, 0.5) for step in (0, 49, 50, 54, 55, 74)] == [1, 1, 0.5, 0.5, 0.25, 1 / 32]
    assert [warmup_cosine(step, 110, 1, 10) for step in (0, 9, 60, 110)] == pytest.approx([0.1, 1, 0.5, 0])


@given(st.text(st.sampled_from("a é0(=~,${}\\'\"."), min_size=1).filter(lambda key: key[0] not in "'\""))
@example("007")
@example("1e3")
@example("${oc.env:HOME}")
def test_a_key_arrives_exactly_as_typed(key):
    (parsed,) = OverridesParser.create().parse_overrides(quote_literals([f"data.key={key}"]))
    assert OmegaConf.create({"key": parsed.value()}).key == key


def test_job_folders_are_short_flat_and_distinct():
    names = [job_name([f"data.source='{path}'"]) for path in ("a/b", "a_b", "x" * 300, "x" * 301)]
    assert len(set(names)) == 4 and all("/" not in name and len(name) < 130 for name in names)
    assert job_name(["seed=1", "model/norm=rmsnorm"]) == "norm=rmsnorm,seed=1"


@pytest.mark.slow
@pytest.mark.parametrize(
    "overrides, fix",
    [
        ("model=blt tokenizer=bpe", "tokenizer=bytes"),
        ("model.heads=5", "divisor of 64"),
        ("model/attention=gqa model.attention.kv_heads=3", "divisor of 4"),
        ("model.positional=rope", "model/positional=rope"),
        ("model.width=12", "even head width"),
        ("model.dropout=1.5", "model.dropout must be"),
        ("trainer.max_steps=0", "trainer.max_steps must be"),
        ("tokenizer=words", "recipe=translation"),
        ("tokenizer=bpe model.tie_embeddings=all", "tokenizer.shared=true"),
        ("model=blt model.pooling=max", "mean, slots, ring, attention"),
        ("+model.widht=3", "nearest real key to widht is width"),
        ("+trainer.determinstic=true", "nearest real key to determinstic is deterministic"),
        ("model.width=1000000", "past the limit of 16,384"),
        ("model.encoder_layers=1000000", "past the limit of 256"),
        ("recipe.batch_tokens=1000000000", "past the limit"),
        ("trainer.max_epochs=1e308", "past the limit"),
        ("seed=true", "seed must be a whole number, 0 or more, not True."),
        ("recipe.crops=5", "recipe.crops must be a table"),
        ("~recipe.bucketed", "recipe.bucketed is missing"),
        ("~trainer.precision", "trainer.precision is missing"),
        ("data.target=null", "data.target=FILE"),
        ("trainer.devices=2", "trainer=ddp"),
        ("recipe.optimizer.betas=0.9", "two numbers"),
        ("recipe.monitor=val/blue", "val/bleu"),
    ],
)
def test_nonsense_is_refused_before_training_with_the_fix_named(command, corpus, tmp_path, overrides, fix):
    result = command("train", *corpus, *overrides.split(), f"hydra.run.dir={tmp_path}/run")
    assert result.status == 1 and fix in result.err and "Traceback" not in result.err
    assert not (tmp_path / "run").exists()


def test_a_model_that_cannot_fit_in_memory_is_refused(corpus, monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=10**5))
    with pytest.raises(CipherseqError, match="Lower model.width"):
        build(config_from(corpus))


@pytest.mark.slow
@pytest.mark.parametrize(
    "key, nearest",
    [
        ("recipe.label_smothing", "recipe.label_smoothing"),
        ("tokenizer.sharde", "tokenizer.shared"),
        ("recipe.crops.longst", "recipe.crops.longest"),
        ("callbacks.decode.beams", "callbacks.decode.beam"),
        ("callbacks.beam", "callbacks.decode.beam"),
        ("recipe.lr", "recipe.optimizer.lr"),
        ("sede", "seed"),
    ],
)
def test_a_key_that_nothing_reads_gets_a_warning_with_the_nearest_real_key(command, corpus, tmp_path, key, nearest):
    result = command("train", *corpus, f"+{key}=1", "dry_run=true", f"hydra.run.dir={tmp_path}/run")
    assert result.status == 0 and f"nothing reads {key}," in result.err and f"real key is {nearest}." in result.err


def test_keys_that_are_read_get_no_warning(capsys):
    mine = ["+wide=32", "model.width=${wide}", "+trainer.deterministic=true", "+callbacks.mine._target_=a.B"]
    config = config_from([*mine, "logger=wandb", "data.key=007"])
    assert (config.model["width"], config.data["key"]) == (32, "007") and capsys.readouterr().err == ""


def test_crops_refuse_pairs_of_unequal_length(command, tmp_path):
    lines = made_up_lines(20)
    corpus = write_corpus(tmp_path, lines)
    write_lines(tmp_path / "plain.txt", [*lines[:6], lines[6] + "a", *lines[7:]])
    result = command("train", *corpus, f"hydra.run.dir={tmp_path}/run")
    assert result.status == 1 and "cipher.txt, line 7" in result.err and "recipe=translation" in result.err


def test_a_run_never_replaces_someone_elses_config(command, corpus, tmp_path):
    write_lines(tmp_path / "config.yaml", ["mine: true"])
    assert command("train", *corpus, "dry_run=true", f"hydra.run.dir={tmp_path}").status == 1
    assert (tmp_path / "config.yaml").read_text() == "mine: true\n"


def test_the_length_limit_leaves_room_for_every_training_target(tmp_path):
    source = write_lines(tmp_path / "s", ["x" * (1 + n % 4) + chr(103 + n) for n in range(20)])
    target = write_lines(tmp_path / "t", ["a long way to say so little, and then some"] * 20)
    setup = build(
        config_from(
            ["data=files", f"data.source={source}", f"data.target={target}", "recipe=translation", "tokenizer=bytes"]
        )
    )
    setup.predictor.model.head.bias.data[4] = 1e4  # it never stops
    assert setup.predictor.decode([b"x"])[0][0].steps > len(setup.corpus.train[0][1])


def test_a_dry_run_takes_awkward_paths_and_records_the_parameters(command, tmp_path):
    folder = tmp_path / "données (v=2), ~x"
    folder.mkdir()
    result = command("train", *write_corpus(folder, made_up_lines(20)), "dry_run=true", f"hydra.run.dir={folder}/été")
    metrics = json.loads((folder / "été" / "metrics.json").read_text())
    assert result.status == 0 and metrics["parameters"] > 0 and metrics["format"] == 3
    assert "test" not in metrics and not (folder / "été" / "checkpoints").exists()


def test_long_paths_leave_the_swept_value_in_a_jobs_name_and_an_older_folder_is_found(tmp_path):
    overrides = ["data=files", *(f"data.{side}='/{'long/' * 30}{side}.txt'" for side in ("source", "target"))]
    overrides += ["model/norm=rmsnorm", "seed=2"]
    made = tmp_path / job_name(overrides)
    short = shortened(made, overrides, set(overrides[:3]))
    assert re.fullmatch("norm=rmsnorm,seed=2-[0-9a-f]{8}", short.name)
    older = f"data.source=_{'long_' * 19}lo-{hashlib.sha256(','.join(sorted(overrides)).encode()).hexdigest()[:8]}"
    for earlier in (short, tmp_path / older, made):  # of a sweep that varied other things, and of each release
        earlier.mkdir()
        (earlier / "config.yaml").touch()
        assert shortened(made, overrides, set(overrides[:4])) == earlier
        shutil.rmtree(earlier)


def test_the_digest_follows_the_users_imports_and_leaves_out_libraries(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "my_norms.py").write_text("import math\nimport torch, my_helpers\nimport cipherseq\nx = my_helpers.eps")
    digests = []
    for source in (b"eps = 1\n", b"eps = 1\r\n", b"eps = 2\n"):
        (tmp_path / "my_helpers.py").write_bytes(source)
        importlib.invalidate_caches()
        digests.append(
            config_from(["model.norm._target_=my_norms.Mine", "+callbacks.a._target_=lightning.Callback"]).code
        )
    assert list(digests[0]) == ["my_helpers", "my_norms"] and digests[0] == digests[1] != digests[2]


MINE = (
    "import math\nSCALE = 2\ndef helper(x): return SCALE * x\nclass Mine:\n    def forward(self, x): return helper(x)\n"
)


@pytest.mark.parametrize(
    "before, after, is_same",
    [
        (MINE, f'"""About it."""\n# A comment.\n{MINE}\n\n', True),
        (MINE, f"from torch import nn\nOTHER = 1\n{MINE}class Next(Mine, nn.Module): size = OTHER\n", True),
        (MINE, MINE.replace("= 2", "= 3"), False),
        (MINE, MINE.replace("SCALE *", "SCALE +"), False),
        (MINE, f"{MINE}Mine.forward = abs\n", False),
        (MINE, f"{MINE}@register\nclass Next: pass\n", False),
        (MINE, f"import some_patches\n{MINE}", False),
        *(
            (f"{code}\ndef {name}(): return 1", f"{code}\ndef {name}(): return 2", False)
            for code, name in [("Mine = globals()['f' + 'g']", "fg"), ("def Mine(): return größe()", "größe")]
        ),
    ],
)
def test_the_digest_is_of_what_a_config_can_reach(before, after, is_same, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    digests = []
    for source in (before, after):
        (tmp_path / "my_norms.py").write_text(source, encoding="utf-8")
        importlib.invalidate_caches()
        digests.append(code_digests({"_target_": "my_norms.Mine"}))
    assert (digests[0] == digests[1]) == is_same
