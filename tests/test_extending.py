"""The ways in for a researcher's own code: the manual's examples, extra losses, shared values, stacks and sizes."""

import re
from dataclasses import replace
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from helpers import QUIET, ROOT, TINY, finish, made_up_lines, random_ids, start, weights, write_lines
from torch import nn
from torch.testing import assert_close

import cipherseq
from cipherseq import CipherseqError, evaluate, export
from cipherseq.config.compose import config_from
from cipherseq.config.labels import labels_of, settings_of
from cipherseq.config.size import SHAPED
from cipherseq.data.corpus import enciphered
from cipherseq.markers import PAD
from cipherseq.nn.attention import GroupedQueryAttention
from cipherseq.nn.feedforward import GELU
from cipherseq.nn.losses import add_loss, collected_losses
from cipherseq.nn.stack import Stack
from cipherseq.runs import migrations, records
from cipherseq.runs.build import build_model
from cipherseq.runs.corpora import build_corpus
from cipherseq.runs.folder import read_metrics
from cipherseq.tokenizers.pair import TokenizerPair
from cipherseq.train import run
from cipherseq.training.muon import Muon
from cipherseq.training.objectives import cross_entropy

SMALL = [*QUIET, *TINY["transformer"], "recipe=synthetic", "data.test_size=2", "data.validation_size=2"]
SGD = ["recipe/optimizer=sgd", "recipe.schedule.warmup_steps=0", "trainer.max_steps=2", "score_test=loss"]


class Experts(nn.Module):
    def __init__(self, width, hidden, dropout, place, count=3):
        super().__init__()
        self.shared, self.router = place.shared, nn.Linear(width, count)
        self.experts = nn.ModuleList(GELU(width, hidden, dropout) for _ in range(count))
        self.idle = nn.Linear(2, 2)  # as an expert is that no token chooses

    def forward(self, x):
        chances, real = self.router(x).softmax(-1), self.shared.real.unsqueeze(-1)
        chosen = F.one_hot(chances.argmax(-1), len(self.experts))
        shares, means = ((one * real).sum((0, 1)) / real.sum() for one in (chosen, chances))
        add_loss("balance", len(self.experts) * (shares * means).sum(), 0.01)
        return (torch.stack([expert(x) for expert in self.experts], -1) * (chances * chosen).unsqueeze(-2)).sum(-1)


class Taxed(GELU):
    """Its term is a mean over the scored tokens, so any split of a batch gives the same gradient."""

    def __init__(self, width, hidden, dropout, place, tax=1.0):
        super().__init__(width, hidden, dropout)
        self.place, self.tax = place, tax

    def forward(self, x):
        if self.place.causal:
            scored = self.place.shared.real & (self.place.shared.ids != 2)
            add_loss("size", (super().forward(x).square().mean(-1) * scored).sum() / scored.sum(), self.tax)
        return super().forward(x)


class ValueResidual(GroupedQueryAttention):
    def __init__(self, width, heads, dropout, place):
        super().__init__(width, heads, dropout=dropout)
        self.shared, self.share = place.shared, nn.Parameter(torch.tensor(0.5))

    def keys_values(self, x, rotate):
        keys, values = super().keys_values(x, rotate)
        return keys, torch.lerp(values, self.shared.values.setdefault("first", values), self.share)


class ByToken(GELU):
    def __init__(self, width, hidden, dropout, place):
        super().__init__(width, hidden, dropout)
        self.shared, self.embedding = place.shared, nn.Embedding(260, width)

    def forward(self, x):
        return super().forward(x) + (0 if self.shared.ids is None else self.embedding(self.shared.ids))


class Looped(Stack):
    def __init__(self, parts, place, cross):
        super().__init__(parts, place, cross)
        self.order = 3 * self.order


def own(group, name):
    return f"model.{group}._target_=test_extending.{name}"


def model_of(*overrides):
    return build_model(config_from(overrides).model, TokenizerPair.of_bytes()).eval()


def curves_of(folder):
    return [row for row in records.read_curves(folder / records.CURVES) if "train/loss" in row]


def test_the_manuals_parts_pass_the_check_and_train(manual, corpus, tmp_path):
    parts = ["model/ffn=sparse", "model/attention=sharpened", "model/stack=shortcut", "recipe/objective=z"]
    folder = run([*corpus, *SMALL, *parts, "trainer.max_steps=2"], tmp_path / "run", manual)
    assert all(curves_of(folder)[-1][f"train/terms/{name}"] > 0 for name in ("activity", "z"))


def test_the_manuals_kind_of_task_trains_and_opens_only_when_trusted(manual, tmp_path):
    data = ["data=files", f"data.target={write_lines(tmp_path / 'text.txt', made_up_lines(30))}"]
    folder = run([*data, *SMALL, "recipe.task={_target_:my_task.Vowels}", "trainer.max_steps=2"], tmp_path / "run")
    row = records.read_predictions(folder / records.PREDICTIONS)[0]
    assert row["source"] == re.sub("[ae]", "", row["reference"]) != row["reference"]
    assert evaluate.run(folder, trust_code=True)["loss"] == pytest.approx(read_metrics(folder).test["loss"])
    with pytest.raises(CipherseqError, match="my_task.Vowels.*--trust-code"):
        cipherseq.load(folder)


@pytest.mark.parametrize(
    "model",
    ["transformer", *(pytest.param(name, marks=pytest.mark.slow) for name in ("decoder", "blt", "tagger"))],
)
@pytest.mark.parametrize(
    "part", [("ffn", "Experts"), ("attention", "ValueResidual"), ("ffn", "ByToken"), ("stack", "Looped")], ids=str
)
def test_parts_that_share_and_stacks_that_loop_pass_the_check(model, part):
    assert cipherseq.check([f"model={model}", "model.width=16", own(*part)]) is None


def test_a_looped_stack_equals_a_deep_one_with_the_same_blocks():
    looped, deep = (
        model_of("model=decoder", own("stack", "Looped")),
        model_of("model=decoder", "model.decoder_layers=6"),
    )
    deep.load_state_dict(looped.state_dict(), strict=False)
    for depth, block in enumerate(deep.decoder.blocks):
        block.load_state_dict(looped.decoder.blocks[depth % 2].state_dict())
    source, target = random_ids([3, 5]), random_ids([6, 6], 1)
    assert_close(looped(source, target), deep(source, target))


def test_a_layer_sees_the_ids_and_the_padding_of_its_own_pass_and_nothing_of_an_earlier_one():
    model, seen = model_of(own("ffn", "ByToken")), []
    source, target, layer = random_ids([3, 5]), random_ids([6, 2], 1), model.decoder.blocks[0].feedforward

    def look(part, _):
        seen.append((part.shared.ids, part.shared.real, dict(part.shared.values)))
        part.shared.values["left"] = True

    layer.register_forward_pre_hook(look)
    with torch.no_grad():
        model(source, target)
        model.step(target[:, 0], model.start(source))
    for (ids, real, values), wanted in zip(seen, (target, target[:, :1]), strict=True):
        assert torch.equal(ids, wanted) and torch.equal(real, wanted != PAD) and not values


def test_a_term_trains_alike_under_accumulation_and_stays_out_of_every_score(corpus, tmp_path):
    def trained(name, *settings):
        return run(
            [*corpus, *SMALL, *SGD, own("ffn", "Taxed"), "trainer.log_every_n_steps=1", *settings], tmp_path / name
        )

    whole, untaxed = trained("whole", "recipe.batch_size=8"), trained("free", "recipe.batch_size=8", "+model.ffn.tax=0")
    parts = trained("parts", "recipe.batch_size=2", "trainer.accumulate_grad_batches=4")
    ours, theirs, free = (weights(folder / records.LAST) for folder in (whole, parts, untaxed))
    assert_close(ours, theirs, atol=1e-5, rtol=1e-4)
    assert any(not torch.allclose(ours[name], free[name], atol=1e-3) for name in ours)
    first, other, without = (curves_of(folder)[0] for folder in (whole, parts, untaxed))
    assert first["train/terms/size"] == pytest.approx(other["train/terms/size"], rel=1e-4)
    assert first["train/loss"] == without["train/loss"]
    model, row = cipherseq.load(whole, trust_code=True), (b"ab", b"cd")
    ids = torch.tensor([model.tokenizers.source_ids(row[0])]), torch.tensor([model.tokenizers.target_ids(row[1])])
    plain = F.cross_entropy(model.model(ids[0], ids[1][:, :-1])[0], ids[1][0, 1:], reduction="sum")
    assert -model.force([row])[0].log_probability == pytest.approx(plain.item(), rel=1e-5)


@pytest.mark.slow
def test_two_ranks_equal_two_accumulated_batches_with_a_term_and_an_idle_expert(corpus, tmp_path):
    settings = [*corpus, *SMALL, *SGD, own("ffn", "Experts"), "recipe.batch_size=4"]
    alone = run([*settings, "trainer.accumulate_grad_batches=2"], tmp_path / "alone")
    ranks = ["trainer=ddp", "trainer.accelerator=cpu", f"hydra.run.dir={tmp_path / 'ranks'}"]
    finish(start("cipherseq.train", *settings, *ranks, env={"PYTHONPATH": f"{ROOT}:{ROOT / 'tests'}"}))
    assert_close(weights(tmp_path / "ranks" / records.LAST), weights(alone / records.LAST), atol=1e-5, rtol=1e-4)


@pytest.mark.slow
def test_terms_and_shared_values_compile_into_one_graph():
    model = model_of(own("ffn", "Experts"), own("attention", "ValueResidual"), own("stack", "Looped"), "size=0").train()
    compiled, found = torch.compile(model.forward, dynamic=True, fullgraph=True, backend="aot_eager"), []
    for forward in (model.forward, compiled, compiled):
        with collected_losses() as terms:
            loss = forward(random_ids([3, 5]), random_ids([6, 2], 1)).mean() + sum(value for _, value, _ in terms)
        found.append((len(terms), loss, torch.autograd.grad(loss, model.decoder.blocks[0].feedforward.router.weight)))
    assert found[0][0] == 6
    assert_close(found[1:], [found[0]] * 2, atol=1e-5, rtol=1e-4)


def one_number(model, batch):
    return model(batch.source, batch.target_in).mean()


def means(model, batch):
    return tuple(total / (batch.expected != PAD).sum() for total in cross_entropy(model, batch))


class Detached(GELU):
    def forward(self, x):
        add_loss("idle", torch.tensor(1.0))
        return super().forward(x)


class Unmasked(GELU):
    def forward(self, x):
        add_loss("size", super().forward(x).square().mean())
        return super().forward(x)


class Twice(Stack):
    def connect(self, x, layers):
        return super().connect(x, 2 * layers)


@pytest.mark.parametrize(
    "slip, message",
    [
        ("recipe.objective._target_=test_extending.one_number", "returns two tensors"),
        ("recipe.objective._target_=test_extending.means", "returns a mean"),
        (own("ffn", "Detached"), "idle has no gradient"),
        (own("ffn", "Unmasked"), "Padding changes a term"),
        (own("stack", "Twice"), "list it again in `order`"),
    ],
)
def test_a_slip_that_would_train_in_silence_is_named(slip, message, corpus, tmp_path):
    with pytest.raises(CipherseqError, match=message):
        run([*corpus, *SMALL, slip, "trainer.max_steps=1"], tmp_path / "run")


def test_the_public_modules_need_no_import_of_their_own(monkeypatch):
    monkeypatch.delattr(cipherseq, "evaluate")
    assert cipherseq.evaluate is evaluate and not hasattr(cipherseq, "nothing")


def test_a_stored_task_is_not_imported_for_a_run_that_only_starts_from_its_weights(corpus, tmp_path, monkeypatch):
    settings = [*corpus, *SMALL, "trainer.max_steps=1", "score_test=loss"]
    folder = export.run(run(settings, tmp_path / "first"), tmp_path / "export")
    record = records.read_record(folder / records.EXPORT_CONFIG)
    record["config"]["recipe"]["task"] = {"_target_": "stranger.Task"}
    records.write_record(folder / records.EXPORT_CONFIG, record)
    write_lines(tmp_path / "stranger.py", ["raise SystemExit"])
    monkeypatch.syspath_prepend(tmp_path)
    second = run([*settings, f"init_from={folder}"], tmp_path / "second")
    assert read_metrics(second).diagnostics["test_lines_in_origin"] is None


def fewer_lines(pairs, **settings):
    corpus = enciphered("few", made_up_lines(50), "key", 0, None)
    return replace(corpus, train=corpus.train[:pairs])


def test_what_a_function_of_the_users_does_to_the_splits_stays_also_in_a_stored_run():
    config = config_from(["data._target_=test_extending.fewer_lines", "+data.pairs=x"])
    assert len(build_corpus(config.changed(data=config.data | {"pairs": 7})).train) == 7
    stored = migrations.upgrade(config.model_dump() | {"format": 2}, Path(records.CONFIG))
    assert "columns" not in stored["data"]


def test_a_file_can_give_the_lstm_crops_and_a_preset_is_never_ignored(tmp_path):
    (tmp_path / "experiment").mkdir()
    write_lines(
        tmp_path / "experiment" / "e.yaml", ["# @package _global_", "recipe: {crops: {shortest: 4, longest: 9}}"]
    )
    assert config_from(["model=lstm"]).recipe.crops is None
    assert config_from(["model=lstm", "experiment=e"], tmp_path).recipe.crops.longest == 9
    (tmp_path / "preset").mkdir()
    (tmp_path / "preset" / "local_lstm.yaml").touch()
    with pytest.raises(CipherseqError, match="local_lstm.yaml would not be read"):
        config_from([], tmp_path)


def test_muon_trains_a_stack_as_its_matrices_unless_a_role_says_otherwise():
    stack, gradient = nn.Parameter(torch.randn(3, 4, 6)), torch.randn(3, 4, 6)
    apart, other = [nn.Parameter(matrix.clone()) for matrix in stack], nn.Parameter(stack.clone())
    other.role, reference = "other", nn.Parameter(stack.clone())
    for parameter, grad in zip([stack, other, reference, *apart], [gradient] * 3 + [*gradient], strict=True):
        parameter.grad = grad.clone()
    named = {"stack": stack, "other": other} | {str(number): matrix for number, matrix in enumerate(apart)}
    Muon(named.items(), lr=0.1).step()
    torch.optim.AdamW([reference], 0.1, (0.9, 0.98), weight_decay=0).step()
    assert_close(stack, torch.stack(apart), atol=2e-3, rtol=0)
    assert_close(other, reference)


def test_a_run_that_began_with_its_stacks_on_adamw_goes_on_so():
    def optimiser(role):
        named = {name: nn.Parameter(torch.ones(shape)) for name, shape in (("b", 2), ("s", (2, 3, 3)), ("w", (3, 3)))}
        named["s"].role = role
        for parameter in named.values():
            parameter.grad = torch.ones_like(parameter)
        return Muon(named.items(), lr=0.1), named["s"]

    (earlier, _), (now, stack) = optimiser("other"), optimiser(None)
    earlier.step()
    now.load_state_dict(earlier.state_dict())
    now.step()
    assert now.state[stack]["step"] == 2 and now.state[stack]["exp_avg"].shape == stack.shape


@pytest.mark.parametrize(
    "recipe, model", [("study", "transformer"), ("local", "lstm"), ("local", "blt"), ("unknown_key", "tagger")]
)
def test_a_derived_file_has_all_that_its_parent_has_and_its_own_values_win(recipe, model, tmp_path):
    for group, parent, text in (("model", model, ""), ("recipe", recipe, "# @package _global_\n")):
        (tmp_path / group).mkdir()
        (tmp_path / group / "mine.yaml").write_text(f"{text}defaults: [{parent}, _self_]\n")
    (tmp_path / "model" / "wide.yaml").write_text(f"defaults: [{model}, _self_]\nwidth: 40\n")
    parent = settings_of(config_from([f"recipe={recipe}", f"model={model}"]))
    assert settings_of(config_from(["recipe=mine", "model=mine"], tmp_path)) == parent
    assert settings_of(config_from(["recipe=mine", "model=wide"], tmp_path)) == parent | {"model.width": 40}


@pytest.mark.parametrize("base", [["experiment=c1"], ["experiment=prose"], ["model=blt"], ["model=lstm"]], ids=str)
def test_each_size_has_several_times_the_arithmetic_and_keeps_its_proportions(base):
    configs = [config_from([*base, f"size={size}"]) for size in range(4)]
    with torch.device("meta"):
        models = [build_model(config.model, TokenizerPair.of_bytes()) for config in configs]
    work = [c.trainer.max_steps * sum(p.numel() for p in m.parameters()) for c, m in zip(configs, models, strict=True)]
    assert all(larger > 2.5 * smaller for smaller, larger in zip(work, work[1:], strict=False))
    assert (
        len({config.model["width"] / config.model.get("heads", config.model.get("cells")) for config in configs}) == 1
    )
    assert configs[3].recipe.optimizer["lr"] < configs[1].recipe.optimizer["lr"]
    assert labels_of(configs[1:3])[1].endswith("size=2")


def test_an_explicit_setting_wins_over_the_size():
    config = config_from(["size=2", "model.feedforward=100", "trainer.max_steps=7", "recipe.optimizer.lr=0.5"])
    assert (config.model["width"], config.model["feedforward"]) == (96, 100)
    assert (config.trainer.max_steps, config.recipe.optimizer["lr"]) == (7, 0.5)


@pytest.mark.parametrize(
    "overrides, message",
    [
        (["size=4"], "0, 1, 2 or 3"),
        (["size=big"], "0, 1, 2 or 3"),
        (["size=2", "recipe=reference"], "only one size"),
        (["size=0", "recipe=sutskever"], "only one size"),
        (["+shapes.transformer.qk_norm=true"], "No model reads"),
    ],
)
def test_a_size_or_a_shape_that_cannot_be_had_is_refused(overrides, message):
    with pytest.raises(CipherseqError, match=message):
        config_from(overrides)


def test_the_models_files_leave_to_the_recipe_exactly_the_keys_that_a_shape_may_set():
    text = "".join(path.read_text() for path in (ROOT / "conf" / "model").glob("*.yaml"))
    assert set(re.findall(r"^(\w+): \$\{shape:", text, re.MULTILINE)) == SHAPED
