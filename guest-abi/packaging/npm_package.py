"""Packs guest-abi/js with binaries, from a copy, so that the checkout stays as it is.

Each package is complete in one file. It has no install script and no dependency, so it installs offline.
"""

import json
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from binaries import Binary
from common import REPOSITORY, copy_executable, run

_PACKAGE = "guest-abi/js"
_COPIED_BY_THE_BUILD = ("host/guest/guest.wasm", "LICENSE-APACHE", "LICENSE-MIT")


def compile_sources(work: Path) -> Path:
    """Builds a copy of the package under `work`, and returns its folder."""
    folder = work / _PACKAGE
    shutil.copytree(REPOSITORY / _PACKAGE, folder, ignore=shutil.ignore_patterns("node_modules", "types", "*.tgz"))
    for name in _COPIED_BY_THE_BUILD:
        (work / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(REPOSITORY / name, work / name)
    run("npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund", "--prefer-offline", "--loglevel=error", cwd=folder)
    run("npm", "run", "build", cwd=folder)
    return folder


def pack(compiled: Path, binaries: Sequence[Binary], destination: Path) -> None:
    """Writes a package that holds the compiled sources and these binaries."""
    manifest = json.loads((compiled / "package.json").read_text())
    # These work only in a clone of the repository.
    del manifest["scripts"], manifest["devDependencies"]
    manifest["files"].append("bin")

    with tempfile.TemporaryDirectory() as work:
        folder = Path(work, "package")
        shutil.copytree(compiled, folder, ignore=shutil.ignore_patterns("node_modules"))
        # `findBinary` in src/durable/binary.js looks for these paths.
        for binary in binaries:
            copy_executable(binary.path, folder / "bin" / binary.platform / "reseal")
        if len(binaries) == 1:
            manifest |= _fields_for_one_platform(binaries[0])
        else:
            copy_executable(Path(__file__).with_name("launcher.sh"), folder / "bin" / "reseal")
            manifest["bin"] = {"reseal": "bin/reseal"}
        (folder / "package.json").write_text(json.dumps(manifest, indent=2) + "\n")

        run("npm", "pack", "--loglevel=error", "--pack-destination", work, cwd=folder)
        (tarball,) = Path(work).glob("*.tgz")
        shutil.move(tarball, destination)


def _fields_for_one_platform(binary: Binary) -> dict[str, object]:
    """Makes the binary the package's command, and has npm refuse the package where the binary cannot run."""
    fields: dict[str, object] = {
        "bin": {"reseal": f"bin/{binary.platform}/reseal"},
        "os": [binary.os],
        "cpu": [binary.cpu],
    }
    if binary.os == "linux":
        fields["libc"] = ["glibc"]
    return fields
