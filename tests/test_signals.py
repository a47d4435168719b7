"""A signal to stop can arrive on any line, also inside a library that catches every Exception."""

import signal

import pytest
from omegaconf import OmegaConf

from cipherseq.cli.exits import clean_exit, stopping_with
from cipherseq.config.compose import config_from
from cipherseq.errors import NOTHING_IS_LOST
from cipherseq.jobs.sweep import Sweep
from cipherseq.runs import records


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_while_a_config_is_composed_gives_the_usual_message(number, capsys, request):
    OmegaConf.register_new_resolver("signal", lambda: signal.raise_signal(number))
    request.addfinalizer(lambda: OmegaConf.clear_resolver("signal"))
    with pytest.raises(SystemExit) as stop, clean_exit(), stopping_with(lambda: NOTHING_IS_LOST):
        config_from(["seed=${signal:}"])
    assert stop.value.code == 128 + number
    assert capsys.readouterr().err == f"Stopped by {number.name}. {NOTHING_IS_LOST}\n"


def test_a_signal_while_a_job_is_checked_is_no_failure_of_that_job(tmp_path, monkeypatch):
    monkeypatch.setattr("cipherseq.jobs.sweep.check_new_run", lambda _: signal.raise_signal(signal.SIGTERM))
    with pytest.raises(SystemExit, match="143"), clean_exit(), stopping_with(str):
        Sweep()._queue(config_from([]), tmp_path, {})
    assert not (tmp_path / records.FAILURE).exists()
