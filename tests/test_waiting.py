"""A training step that never waits for its device, and that the compiler takes whole. All of it shows on a CPU."""

import pytest
import torch
from helpers import QUIET, TINY, random_ids, tiny_model, weights
from lightning import Callback
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.testing import assert_close

from cipherseq.runs import records
from cipherseq.train import run

READERS = {
    Tensor.item,
    Tensor.tolist,
    Tensor.numpy,
    Tensor.__bool__,
    Tensor.__int__,
    Tensor.__float__,
    Tensor.__index__,
}
NEVER_WAIT = [
    "transformer",
    "transformer-t5",
    "transformer-local",
    "blt-reference",
    "blt-local",
    "decoder",
    "decoder-rope",
]
READS = []


class Watch(TorchFunctionMode, Callback):
    """Notes the steps in which the host reads a tensor."""

    step = 0

    def __torch_function__(self, func, types, args=(), kwargs=None):
        if func in READERS:
            READS.append(self.step)
        return func(*args, **kwargs or {})

    def on_train_start(self, trainer, module):
        self.__enter__()

    def on_train_batch_start(self, trainer, module, batch, batch_idx):
        self.step = batch_idx + 1

    def on_train_end(self, trainer, module):
        self.__exit__(None, None, None)


@pytest.mark.slow
@pytest.mark.parametrize("model", [TINY["transformer"], TINY["blt"], ["model=decoder", "recipe=language", "size=0"]])
def test_a_run_reads_tensors_only_when_it_logs(model, corpus, tmp_path):
    READS.clear()
    watch = "+callbacks.watch={_target_:test_waiting.Watch}"
    run([*corpus, *QUIET, *model, watch, "trainer.max_steps=8", "trainer.log_every_n_steps=4"], tmp_path / "run")
    assert set(READS) == {4, 8}


@pytest.mark.parametrize("name", NEVER_WAIT)
def test_a_model_trains_on_a_device_whose_values_cannot_be_read(name):
    model = tiny_model(name).train().to("meta")
    model(random_ids([120, 7]).to("meta"), random_ids([105, 60]).to("meta")).sum().backward()
    assert all(parameter.grad.is_meta for parameter in model.parameters())


@pytest.mark.slow
@pytest.mark.parametrize("name", ["transformer", "transformer-local", "blt-local", "decoder-rope"])
def test_the_compiler_takes_a_model_as_one_graph_for_all_shapes(name):
    torch.compiler.reset()
    graphs, model = [], tiny_model(name).train()
    compiled = torch.compile(model.forward, fullgraph=True, dynamic=True, backend=lambda g, _: graphs.append(g) or g)
    for rows, length in [(3, 20), (2, 31), (5, 17), (4, 120), (6, 42), (3, 43), (7, 29)]:
        source, target = random_ids([length] + [6] * (rows - 1)), random_ids([length + 5] * rows, seed=1)
        assert_close(compiled(source, target), model(source, target), atol=1e-4, rtol=1e-4)
    assert len(graphs) <= 2


@pytest.mark.slow
def test_a_compiled_run_ends_with_the_same_weights(corpus, tmp_path, monkeypatch):
    torch.compiler.reset()
    graphs, compile_with = [], torch.compile
    monkeypatch.setattr(  # the default backend needs a C++ compiler, and minutes
        torch, "compile", lambda f, **more: compile_with(f, **more, backend=lambda g, _: graphs.append(g) or g)
    )
    common = [*corpus, *QUIET, *TINY["transformer"], "experiment=c1", "trainer.max_steps=12", "score_test=none"]
    common += ["recipe/optimizer=sgd", "recipe.optimizer.lr=0.1"]
    plain, compiled = (run([*common, f"trainer.compile={on}"], tmp_path / on) for on in ("false", "true"))
    assert_close(weights(compiled / records.LAST), weights(plain / records.LAST), atol=1e-4, rtol=1e-4)
    assert 1 <= len(graphs) <= 2
