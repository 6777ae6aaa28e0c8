"""Adds a binary to the pure Python wheel of guest-abi/python. That package's own build knows nothing of binaries."""

import email
import shutil
import sys
import tempfile
from pathlib import Path

from binaries import Binary
from common import REPOSITORY, copy_executable, run


def build_pure(work: Path) -> Path:
    """Builds the wheel that `pip install` of the package's folder would, and returns its path under `work`."""
    _run_module("hatchling", "build", "--target", "wheel", "--directory", work)
    (wheel,) = work.glob("*.whl")
    return wheel


def add_binary(pure_wheel: Path, binary: Binary, out: Path) -> Path:
    """Writes a wheel for the binary's platform into `out`, and returns its path."""
    with tempfile.TemporaryDirectory() as work:
        _run_module("wheel", "unpack", "--dest", work, pure_wheel)
        (folder,) = Path(work).iterdir()
        # Installers put a wheel's scripts on the environment's PATH.
        copy_executable(binary.path, folder / f"{folder.name}.data" / "scripts" / "reseal")

        description_file = folder / f"{folder.name}.dist-info" / "WHEEL"
        description = email.message_from_string(description_file.read_text())
        description.replace_header("Root-Is-Purelib", "false")
        # The binary does not link to Python, so one wheel serves every version.
        description.replace_header("Tag", f"py3-none-{binary.wheel_tag}")
        description_file.write_text(description.as_string())

        # This names the wheel after its tag, and records the hash of each file.
        _run_module("wheel", "pack", "--dest-dir", work, folder)
        (wheel,) = Path(work).glob("*.whl")
        return Path(shutil.move(wheel, out / wheel.name))


def _run_module(module: str, *arguments: str | Path) -> None:
    run(sys.executable, "-m", module, *arguments, cwd=REPOSITORY / "guest-abi" / "python")
