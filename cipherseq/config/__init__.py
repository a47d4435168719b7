"""From a command line or a stored file to a checked, typed config. Hydra composes it here."""

from pathlib import Path


def config_folder() -> str:
    """Inside the package when it is installed from a wheel, and beside it in a checkout."""
    package = Path(__file__).parent.parent
    return str(package / "conf" if (package / "conf").is_dir() else package.parent / "conf")
