"""The threads follow the cores that other programs leave free. The load is made up, so nothing here is timed."""

import itertools

import pytest
import torch
from helpers import QUIET, STORED, TINY, bits_of

import cipherseq
from cipherseq.kernels import threads
from cipherseq.nn.embedding import Embedding
from cipherseq.train import run


@pytest.fixture
def threads_under(monkeypatch):
    """The numbers of threads at which a model ran on four cores, while other programs took `load` of them."""

    def watch(load, work):
        seconds, seen = itertools.count(), set()
        monkeypatch.setattr(threads, "busy_cores", lambda: (now := next(seconds), load * now, 4))
        monkeypatch.setattr(threads, "cpu_count", lambda: 4)
        monkeypatch.setattr(threads.THREADS, "watched", threads.busy_cores())
        monkeypatch.setattr(torch, "get_num_threads", lambda: chosen[-1])
        monkeypatch.setattr(torch, "set_num_threads", (chosen := [4]).append)

        def note(module, _):
            if isinstance(module, Embedding):
                seen.add(chosen[-1])

        with torch.nn.modules.module.register_module_forward_pre_hook(note):
            work()
        assert chosen[-1] == 4
        return seen

    return watch


@pytest.mark.parametrize("load, wanted", [(0, 4), (0.1, 4), (0.8, 3), (2, 2), (9, 1)])
def test_predict_takes_the_free_cores(load, wanted, threads_under):
    model = cipherseq.load(STORED / "transformer")
    assert threads_under(load, lambda: model.predict([bits_of("abc de")])) == {wanted}


@pytest.mark.parametrize("setting, wanted", [("threads=null", 1), ("threads=2", 2)])
def test_a_run_takes_the_free_cores_unless_it_is_given_a_number(setting, wanted, threads_under, corpus, tmp_path):
    overrides = [*corpus, *QUIET, *TINY["transformer"], "trainer.max_steps=2", "data.test_size=2", setting]
    assert threads_under(3, lambda: run(overrides, tmp_path / "run")) == {wanted}
