"""Finds the `reseal` binary, which holds the store of durable runs."""

import os
import shutil
from importlib import metadata
from pathlib import Path

from .._errors import ResealError

_HOW_TO_GET_ONE = (
    "Install the wheel of a Reseal release for your platform, which includes the binary. "
    "Or build it with `cargo install --locked --path host` in a clone of Reseal, "
    "and put it on PATH or set RESEAL_BIN to its path."
)


def find_binary() -> str:
    """Returns the absolute path of the binary: `RESEAL_BIN`, else the one installed with this package, else on PATH."""
    if chosen := os.environ.get("RESEAL_BIN"):
        # Falling back would silently run a binary that the user did not choose.
        return _checked(chosen, "RESEAL_BIN", "Set it to the path of the reseal binary, or unset it.")
    if installed := _installed_with_package():
        return _checked(str(installed), "the binary of this package", "Install the package again.")
    if on_path := shutil.which("reseal"):
        return os.path.abspath(on_path)
    raise ResealError(
        "no_binary",
        f"durable runs need the reseal binary, but this package has none and none is on PATH. {_HOW_TO_GET_ONE}",
    )


def _checked(path: str, source: str, advice: str) -> str:
    if not os.path.exists(path):
        problem = "does not exist"
    elif not os.path.isfile(path):
        problem = "is not a file"
    elif not os.access(path, os.X_OK):
        problem = "is not executable"
    else:
        return os.path.abspath(path)
    raise ResealError("no_binary", f"{source} is {path!r}, which {problem}. {advice}")


def _installed_with_package() -> Path | None:
    """Asks the installer's record where it put the wheel's binary, since that folder need not be on PATH."""
    site_packages = Path(__file__).parents[2]
    for distribution in metadata.distributions(name="reseal", path=[str(site_packages)]):
        # `distribution.files` would hide the entry whenever its path is wrong, as it is after `pip install --target`.
        for line in (distribution.read_text("RECORD") or "").splitlines():
            recorded = Path(line.partition(",")[0])
            if recorded.name != "reseal":
                continue
            # `pip install --target` moves the binary next to the package, and leaves the old path in the record.
            for candidate in (site_packages / "bin" / "reseal", site_packages / recorded):
                if candidate.is_file():
                    return candidate.resolve()
    return None
