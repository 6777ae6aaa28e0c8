"""The packages for this machine, installed and used by someone who has no Rust."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import pytest
from packaging.tags import sys_tags
from packaging.utils import parse_wheel_filename

from binaries import this_platform
from build_packages import package_version
from users import User

HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def packages(tmp_path_factory: pytest.TempPathFactory) -> Path:
    if given := os.environ.get("RESEAL_PACKAGES"):
        return Path(given).resolve()
    if not os.environ.get("RESEAL_BIN"):
        pytest.skip("needs RESEAL_BIN or RESEAL_PACKAGES")
    out = tmp_path_factory.mktemp("packages")
    # Symbols are half of a debug build, and compressing them would be most of this test's time.
    binary = shutil.copy(os.environ["RESEAL_BIN"], tmp_path_factory.mktemp("binary"))
    subprocess.run(["strip", binary], check=True)
    subprocess.run([sys.executable, HERE.parent / "build_packages.py", "--out", out, binary], check=True)
    return out


@pytest.fixture
def wheel(packages: Path) -> Path:
    """The one wheel with a binary that pip accepts on this machine."""
    accepted = {tag for tag in sys_tags() if tag.platform != "any"}
    (wheel,) = [path for path in packages.glob("*.whl") if parse_wheel_filename(path.name)[3] & accepted]
    return wheel


def check_pays_once(user: User, program: Sequence[str | Path], reseal: Sequence[str | Path]) -> None:
    assert user.run(*reseal, "--version").split()[:2] == ["reseal", package_version()]
    payments = user.folder / "payments.txt"
    assert user.run(*program) == "waiting\n"
    user.run(*reseal, "approve", "order-17")
    assert not payments.exists()
    assert user.run(*program) == "paid 500\n"
    assert user.run(*program) == "paid 500\n"
    assert payments.read_text() == "500\n"
    user.run(*reseal, "verify", "order-17")


def test_the_wheel_brings_the_binary(wheel: Path, tmp_path: Path) -> None:
    user = User(tmp_path)
    python = user.pip_install(wheel)
    check_pays_once(user, [python, shutil.copy(HERE / "shop.py", user.folder)], [python.with_name("reseal")])


def test_the_wheel_works_from_a_target_folder(wheel: Path, tmp_path: Path) -> None:
    user = User(tmp_path)
    python = user.pip_install("--target", "libraries", wheel)
    user.env["PYTHONPATH"] = "libraries"
    check_pays_once(user, [python, shutil.copy(HERE / "shop.py", user.folder)], ["libraries/bin/reseal"])


@pytest.mark.skipif(sys.platform != "linux", reason="auditwheel runs only on Linux")
def test_auditwheel_agrees_with_the_tag(wheel: Path) -> None:
    command = [sys.executable, "-m", "auditwheel", "show", "--json", wheel]
    report = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert wheel.name.endswith(f"-{report['overall_tag']}.whl")


def test_the_npm_package_brings_the_binary(packages: Path, tmp_path: Path) -> None:
    check_npm_package(packages / f"reseal-{package_version()}-{this_platform()}.tgz", User(tmp_path))


def test_the_npm_package_for_all_platforms_brings_the_binary(packages: Path, tmp_path: Path) -> None:
    if not os.environ.get("RESEAL_PACKAGES"):
        pytest.skip("needs the packages of a release; test_build.py tests this package with stand-ins")
    check_npm_package(packages / f"reseal-{package_version()}.tgz", User(tmp_path))


def check_npm_package(tarball: Path, user: User) -> None:
    user.npm_install(tarball)
    program = ["node", shutil.copy(HERE / "shop.js", user.folder)]
    check_pays_once(user, program, ["npx", "--offline", "--no", "--", "reseal"])
