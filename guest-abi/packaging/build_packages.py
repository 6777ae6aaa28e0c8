"""Builds a wheel and an npm package for each `reseal` binary, and prints their paths.

Given several binaries, it also builds one npm package that holds them all, which is the one for a registry.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Iterator, Sequence
from pathlib import Path

import npm_package
import python_wheel
from binaries import Binary, inspect, this_platform
from common import REPOSITORY, PackagingError, run


def main() -> None:
    parser = argparse.ArgumentParser(prog="build.sh", description=__doc__)
    parser.add_argument(
        "binaries",
        nargs="*",
        type=Path,
        metavar="BINARY",
        help="a binary for Linux or macOS, on x86_64 or arm64 (default: cargo builds one for this machine)",
    )
    parser.add_argument(
        "--out",
        type=Path,
        default=REPOSITORY / "target" / "packages",
        metavar="DIR",
        help="the folder for the packages (default: target/packages)",
    )
    arguments = parser.parse_args()
    try:
        for package in build_packages(arguments.binaries, arguments.out.resolve()):
            print(package, flush=True)
    except (PackagingError, OSError) as error:
        sys.exit(f"Error: {error}")


def build_packages(paths: Sequence[Path], out: Path) -> Iterator[Path]:
    """Yields each package once it is written. The binaries are all checked before anything is written."""
    version = package_version()
    binaries = [inspect(path.resolve()) for path in paths or [build_binary()]]
    check_one_per_platform(binaries)
    for binary in binaries:
        if binary.platform == this_platform():
            check_version(binary, version)

    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as work:
        pure_wheel = python_wheel.build_pure(Path(work))
        compiled = npm_package.compile_sources(Path(work))
        for binary in binaries:
            yield python_wheel.add_binary(pure_wheel, binary, out)
            tarball = out / f"reseal-{version}-{binary.platform}.tgz"
            npm_package.pack(compiled, [binary], tarball)
            yield tarball
        if len(binaries) > 1:
            tarball = out / f"reseal-{version}.tgz"
            npm_package.pack(compiled, binaries, tarball)
            yield tarball


def package_version(repository: Path = REPOSITORY) -> str:
    """The version that the crates, the Python package and the npm package share."""
    cargo, python, npm = "Cargo.toml", "guest-abi/python/pyproject.toml", "guest-abi/js/package.json"
    versions: dict[str, str] = {
        cargo: tomllib.loads((repository / cargo).read_text())["workspace"]["package"]["version"],
        python: tomllib.loads((repository / python).read_text())["project"]["version"],
        npm: json.loads((repository / npm).read_text())["version"],
    }
    if len(set(versions.values())) > 1:
        found = ", ".join(f"{file} has {version}" for file, version in versions.items())
        raise PackagingError(f"the versions differ: {found}. Give all three the same version.")
    return versions[cargo]


def build_binary() -> Path:
    if shutil.which("cargo") is None:
        raise PackagingError("no binary was given, and cargo was not found. Install Rust, or give a binary's path.")
    messages = run(
        *("cargo", "build", "--release", "--locked", "--package", "reseal", "--bin", "reseal"),
        "--features=postgres",
        # Only cargo knows its target folder, so read the binary's path from its messages.
        "--message-format=json-render-diagnostics",
        cwd=REPOSITORY,
    )
    (executable,) = filter(None, (json.loads(line).get("executable") for line in messages.splitlines()))
    return Path(executable)


def check_one_per_platform(binaries: Sequence[Binary]) -> None:
    seen: dict[str, Path] = {}
    for binary in binaries:
        if earlier := seen.get(binary.platform):
            raise PackagingError(f"{earlier} and {binary.path} are both for {binary.platform}. Give only one.")
        seen[binary.platform] = binary.path


def check_version(binary: Binary, version: str) -> None:
    """A package speaks the protocol of its own version, so it must not ship with another version's binary."""
    if not os.access(binary.path, os.X_OK):
        raise PackagingError(f"{binary.path} is not executable. Run `chmod +x` on it.")
    answer = subprocess.run([binary.path, "--version"], stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if answer.stdout.split()[:2] != ["reseal", version]:
        first_line = (answer.stdout or answer.stderr).partition("\n")[0]
        raise PackagingError(
            f"{binary.path} is not reseal {version}: its version is {first_line!r}. Build it from this checkout."
        )


if __name__ == "__main__":
    main()
