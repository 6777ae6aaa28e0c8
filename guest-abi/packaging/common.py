"""What the packaging scripts share."""

import shutil
import subprocess
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]


class PackagingError(Exception):
    """The packages cannot be built. The message gives the cause and a next step."""


def run(*command: str | Path, cwd: Path) -> str:
    """Runs a program to its end and returns its output. Its diagnostics go to our stderr."""
    try:
        finished = subprocess.run(command, cwd=cwd, stdout=subprocess.PIPE, text=True)
    except FileNotFoundError:
        raise PackagingError(f"{command[0]} was not found. Install it, and put it on PATH.") from None
    if finished.returncode != 0:
        words = " ".join(map(str, command))
        raise PackagingError(f"`{words}` failed with status {finished.returncode}.\n{finished.stdout}".rstrip())
    return finished.stdout


def copy_executable(source: Path, destination: Path) -> None:
    """A package keeps its files' modes, and a downloaded binary may have lost its execute bits, so this sets them."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, destination)
    destination.chmod(0o755)
