"""The choices of `make install`. pip is never run."""

import subprocess
import sys
import tomllib
import venv

import pytest
from helpers import ROOT

from tools import install


@pytest.fixture
def run(monkeypatch, tmp_path):
    """Runs the installer as on that system, and returns what it would have passed to pip."""

    def call(pip_config="", cards=None, folder=tmp_path / ".venv", system="Linux", build="auto"):
        calls, real = [], install.output_of

        def output_of(*command):
            if "nvidia-smi" in command:
                return cards if cards is None or "-L" not in command else "GPU 0"
            if "config" in command:
                return pip_config
            return "" if install.PACKAGES in command else real(*(str(part).replace(", pip", "") for part in command))

        def make(command):
            venv.create(command[-1], clear="--clear" in command, symlinks=True)

        monkeypatch.setattr(sys, "argv", ["install", str(folder), "--torch", build])
        monkeypatch.setattr(install.platform, "system", lambda: system)
        monkeypatch.setattr(install.subprocess, "call", make)
        monkeypatch.setattr(install, "output_of", output_of)
        monkeypatch.setattr(install, "pip_install", lambda _, *arguments: calls.append(arguments))
        install.main()
        return calls

    return call


@pytest.mark.parametrize(
    "pip_config, cards, index, size",
    [
        ("", None, "cpu", "200 MB"),
        ("global.timeout='9'\nglobal.no-index='false'\n", None, "cpu", "200 MB"),
        ("", "7.5, 580.65.06\n", None, "2.7 GB"),
        ("", "6.1, 580.65.06\n", "cu126", "older cards"),
        ("", "8.6, 550.54.15\n", "cu126", "older cards"),
        ("", "8.6, 580.65.06\n7.0, 580.65.06\n", "cu126", "older cards"),
        ("", "", "cu126", "older cards"),
        ("global.index-url='http://127.0.0.1/simple'\n", None, None, "configured"),
        (":env:.find-links='wheels'\n", None, None, "configured"),
    ],
)
def test_pip_is_upgraded_and_then_takes_the_build_for_this_machine(run, capsys, pip_config, cards, index, size):
    pip, torch, rest = run(pip_config, cards)
    assert pip[-2:] == ("--upgrade", "pip") and torch[0].startswith("torch==")
    assert (torch[-1].rpartition("/")[2] if "--index-url" in torch else None) == index
    assert "--index-url" not in rest and size in capsys.readouterr().out


@pytest.mark.parametrize(
    "build, cards, index",
    [
        ("auto", None, None),
        ("auto", "8.6, 581.15\n", "cu130"),
        ("auto", "6.1, 581.15\n", "cu126"),
        ("cuda", None, "cu130"),
        ("cu126", None, "cu126"),
        ("cpu", "8.6, 581.15\n", None),
    ],
)
def test_windows_gets_cuda_from_pytorchs_own_index(run, build, cards, index):
    _, torch, _ = run(cards=cards, system="Windows", build=build)
    assert (torch[-1].rpartition("/")[2] if "--index-url" in torch else None) == index


def test_a_chosen_build_replaces_the_installed_one_and_then_stays(run):
    assert "--force-reinstall" not in run()[1]
    assert run(build="cu126")[1][1:] == ("--force-reinstall", "--index-url", install.CU126_INDEX)
    assert not run(build="cu126") and not run()


def test_a_mac_is_refused_a_cuda_build():
    with pytest.raises(SystemExit, match="no cuda build"):
        install.torch_source("Darwin", "cuda", own_index=False)


def test_a_card_too_new_for_its_driver_gets_no_build_that_lacks_it(run):
    with pytest.raises(SystemExit, match="driver 580"):
        run(cards="12.0, 570.86\n")


def test_an_environment_of_the_users_is_never_cleared(run, tmp_path):
    venv.create(tmp_path / ".venv", symlinks=True)
    (tmp_path / ".venv/bin/python").unlink()
    (package := tmp_path / ".venv/lib/mine.py").touch()
    with pytest.raises(SystemExit, match="left as it is"):
        run()
    assert package.exists()


def test_a_whole_environment_is_left_alone_and_a_broken_or_moved_one_is_made_again(run, tmp_path):
    assert run() and not run()
    (tmp_path / ".venv/bin/python").unlink()
    assert run() and not run()
    assert run(folder=(tmp_path / ".venv").rename(tmp_path / "moved"))


def test_a_folder_of_the_users_is_never_cleared(run, tmp_path):
    (tmp_path / "thesis.txt").touch()
    with pytest.raises(SystemExit, match="not a virtual environment"):
        run(folder=tmp_path)
    assert (tmp_path / "thesis.txt").exists()


def test_the_python_version_is_checked_before_anything_is_made(tmp_path):
    program = (
        f"import runpy, sys; sys.version_info = (3, 14, 0); runpy.run_path({install.__file__!r}, None, '__main__')"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 1 and "needs Python 3.11 to 3.13" in done.stderr and not list(tmp_path.iterdir())
    wanted = ">={}.{},<{}.{}".format(*install.OLDEST_PYTHON, 3, install.NEWEST_PYTHON[1] + 1)
    assert tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["requires-python"] == wanted


def test_older_macs_get_a_torch_that_exists_for_them_or_a_reason(monkeypatch):
    pins = ["torch==9"]
    assert [install.torch_pin(pins, macos) for macos in ("", "14.1", "13.6")] == [*pins, *pins, "torch==2.11.0"]
    monkeypatch.setattr(install.platform, "system", lambda: "Darwin")
    monkeypatch.setattr(install.platform, "machine", lambda: "x86_64")
    with pytest.raises(SystemExit, match="Intel Macs"):
        install.check_system()
