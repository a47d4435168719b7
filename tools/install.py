"""Sets up the virtual environment for `make install`. It needs only the standard library of Python 3.7 or later."""

from __future__ import annotations

import argparse
import hashlib
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
OLDEST_PYTHON, NEWEST_PYTHON = (3, 11), (3, 13)
CPU_INDEX = "https://download.pytorch.org/whl/cpu"
CU126_INDEX = "https://download.pytorch.org/whl/cu126"
CU130_INDEX = "https://download.pytorch.org/whl/cu130"
# PyPI's Linux build is for CUDA 13. The cu126 build knows older cards, and none from Blackwell on.
CUDA_13_DRIVER, TURING, BLACKWELL = 580, 7.5, 10.0
MADE_HERE = ".made-by-cipherseq"
TORCH_BEFORE_MACOS_14 = "torch==2.11.0"
HEALTH = (
    f"import sys, pip; assert sys.prefix != sys.base_prefix; "
    f"assert {OLDEST_PYTHON} <= sys.version_info[:2] <= {NEWEST_PYTHON}"
)
PACKAGES = "from importlib.util import find_spec; assert all(map(find_spec, ['torch', 'lightning', 'cipherseq']))"


def say(message: str) -> None:
    print(message, flush=True)


def output_of(*command: object) -> str | None:
    """None if it fails, or cannot be started."""
    try:
        done = subprocess.run(list(map(str, command)), capture_output=True, text=True, errors="replace")
    except OSError:
        return None
    return None if done.returncode else done.stdout


def python_of(venv: Path) -> Path:
    return venv / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")


def is_healthy(venv: Path) -> bool:
    """One that was moved still starts, but its scripts name the old place."""
    activate = python_of(venv).with_name("activate")
    script = activate.read_text(errors="replace") if activate.is_file() else ""
    in_place = any(str(place) in script for place in (venv.absolute(), venv.resolve()))
    return (in_place or sys.platform == "win32") and output_of(python_of(venv), "-I", "-c", HEALTH) is not None


def check_python() -> None:
    if not OLDEST_PYTHON <= sys.version_info[:2] <= NEWEST_PYTHON:
        wanted = " to ".join("{}.{}".format(*version) for version in (OLDEST_PYTHON, NEWEST_PYTHON))
        sys.exit(
            f"Error: cipherseq needs Python {wanted}, and {sys.executable} is {platform.python_version()}. "
            "Name another, as in: make install PYTHON=python3.12"
        )


def check_system() -> None:
    if platform.system() == "Darwin" and platform.machine() != "arm64":
        sys.exit("Error: PyTorch has no recent build for Intel Macs. On Apple silicon, use a Python built for arm64.")


def make_venv(venv: Path) -> None:
    """Only an environment that was made here is ever cleared."""
    if (venv / MADE_HERE).is_file():
        say(f"{venv} is broken or has the wrong Python, so it is made again.")
        shutil.rmtree(venv.resolve())
    elif (venv / "pyvenv.cfg").is_file():
        sys.exit(
            f"Error: {venv} cannot be used, because it lacks pip, has the wrong Python, is broken or was moved. It has "
            "no record that make install made it, so it is left as it is. Mend it (python -m ensurepip adds pip), "
            "delete it yourself, or choose another, as in: make install VENV=.venv2"
        )
    elif venv.exists() and (not venv.is_dir() or any(venv.iterdir())):
        sys.exit(f"Error: {venv} exists and is not a virtual environment. Move it, or choose another VENV.")
    venv.resolve().mkdir(parents=True, exist_ok=True)
    (venv / MADE_HERE).touch()
    if subprocess.call([sys.executable, "-m", "venv", str(venv)]):
        sys.exit(f"Error: could not make {venv}. On Debian and Ubuntu, install the package python3-venv.")


def build_for_cards() -> str | None:
    """cuda or cu126. None without an NVIDIA card."""
    if "GPU" not in (output_of("nvidia-smi", "-L") or ""):
        return None
    listed = output_of("nvidia-smi", "--query-gpu=compute_cap,driver_version", "--format=csv,noheader") or ""
    cards = [(float(level), int(driver)) for level, driver in re.findall(r"^ *(\d+\.\d+), *(\d+)", listed, re.M)]
    if cards and all(level >= TURING and driver >= CUDA_13_DRIVER for level, driver in cards):
        return "cuda"
    if cards and all(level >= BLACKWELL for level, _ in cards):
        sys.exit(f"Error: this card needs NVIDIA's driver {CUDA_13_DRIVER} or later. Update it, or use TORCH=cpu.")
    return "cu126"  # also where the driver is too old to answer the question


def has_own_index(pip_config: str) -> bool:
    """From what `pip config list` prints, which covers its files and the environment."""
    return bool(re.search(r"^[^=]*\.((extra-)?index-url|find-links|no-index)=(?!'(|0|false)'$)", pip_config, re.M))


def torch_source(system: str, build: str, own_index: bool) -> tuple[list[str], str]:
    """pip's options for torch, and what they will fetch. PyPI has CUDA 13 for Linux, and no CUDA for Windows."""
    usual: tuple[list[str], str] = [], "from pip's index (100 to 200 MB)"
    if system not in ("Linux", "Windows"):
        if build not in ("auto", "cpu"):
            sys.exit(f"Error: PyTorch has no {build} build for this system. Leave the choice of a build out.")
        return usual
    if build == "auto":
        build = build_for_cards() or ("any" if own_index else "cpu")
    elif build == "cuda" and (system == "Windows" or not own_index):
        build = build_for_cards() or build
    if system == "Windows" and build == "cuda":
        return ["--index-url", CU130_INDEX], f"with CUDA, from {CU130_INDEX} (about 2 GB)"
    if system == "Windows" and build != "cu126":
        return usual
    if build == "cpu":
        return ["--index-url", CPU_INDEX], f"in its CPU build, from {CPU_INDEX} (about 200 MB)"
    if build == "cu126":
        return ["--index-url", CU126_INDEX], f"for older cards and drivers, from {CU126_INDEX} (about 3 GB)"
    if own_index:
        return [], "from the index that pip is configured with (200 MB for a CPU build, or 2.7 GB with CUDA)"
    return [], "with CUDA (about 2.7 GB)"


def torch_pin(pins: list[str], macos: str) -> str:
    """`macos` is its version, and empty on other systems."""
    too_old = macos and int(macos.partition(".")[0]) < 14
    return TORCH_BEFORE_MACOS_14 if too_old else next(pin for pin in pins if pin.startswith("torch=="))


def pip_install(python: Path, *arguments: object) -> None:
    if subprocess.call([str(python), "-m", "pip", "install", *map(str, arguments)]):
        sys.exit("Error: pip failed, for the reason above. Run make install again to go on.")


def install(python: Path, build: str, replacing: bool) -> None:
    pins = (ROOT / "constraints.txt").read_text().splitlines()
    torch = torch_pin(pins, platform.mac_ver()[0])
    own_index = has_own_index(output_of(python, "-m", "pip", "config", "list") or "")
    options, what = torch_source(platform.system(), build, own_index)
    if replacing:  # to pip, every build of one version is the same
        options = ["--force-reinstall", *options]
    pip_install(python, "--quiet", "--upgrade", "pip")  # that of Debian 12 rejects packages of PyTorch's index
    say(f"Step 1 of 2: installing {torch} {what}.")
    pip_install(python, torch, *options)  # first and by itself, so that no other package chooses its build
    say("Step 2 of 2: installing cipherseq, its other libraries and its test tools (about 250 MB).")
    with tempfile.TemporaryDirectory() as folder:
        constraints = Path(folder, "constraints.txt")
        constraints.write_text("\n".join(torch if pin.startswith("torch==") else pin for pin in pins))
        pip_install(python, "--constraint", constraints, "--editable", f"{ROOT}[dev]")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("venv", type=Path, nargs="?", default=Path(".venv"))
    parser.add_argument("--torch", choices=("auto", "cpu", "cuda", "cu126"), default="auto", help="its build")
    args = parser.parse_args()
    python, stamp = python_of(args.venv), args.venv / ".installed"
    inputs = b"".join((ROOT / name).read_bytes() for name in ("pyproject.toml", "constraints.txt"))
    digest = hashlib.sha256(inputs + bytes(ROOT)).hexdigest()
    if not is_healthy(args.venv):
        check_python()
        check_system()
        make_venv(args.venv)
    installed, _, earlier = (stamp.read_text() if stamp.is_file() else "").partition(" ")
    build = earlier if args.torch == "auto" and earlier else args.torch  # a choice holds until another is made
    replacing = build not in ("auto", earlier)
    if installed != digest or replacing or output_of(python, "-I", "-c", PACKAGES) is None:
        install(python, build, replacing)
        stamp.write_text(f"{digest} {build}")


if __name__ == "__main__":
    main()
