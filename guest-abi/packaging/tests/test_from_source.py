"""The packages as they install from their own folders, with no binary, and how each then looks for one."""

import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest

import npm_package
from common import REPOSITORY, run
from users import User

HERE = Path(__file__).parent


@dataclass
class Installed:
    user: User
    interpreter: str | Path
    suffix: str
    readme_example: str

    def shop(self) -> list[str | Path]:
        return [self.interpreter, shutil.copy(HERE / f"shop.{self.suffix}", self.user.folder)]


def first_example_with(text: str, readme: str, language: str) -> str:
    examples = re.findall(f"```{language}\n(.*?)```", (REPOSITORY / readme).read_text(), re.DOTALL)
    return next(example for example in examples if text in example)


@pytest.fixture(scope="module", params=["python", "javascript"])
def installed(request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory) -> Installed:
    user = User(tmp_path_factory.mktemp("user"))
    if request.param == "python":
        python = user.pip_install(REPOSITORY / "guest-abi/python")
        return Installed(user, python, "py", first_example_with("Run.start", "guest-abi/python/README.md", "python"))
    folder = npm_package.compile_sources(tmp_path_factory.mktemp("source"))
    user.npm_install(folder / run("npm", "pack", "--silent", "--ignore-scripts", cwd=folder).strip())
    return Installed(user, "node", "js", first_example_with("Reseal.load", "guest-abi/js/README.md", "js"))


@pytest.fixture
def path_with_binary(installed: Installed, tmp_path: Path) -> str:
    if not os.environ.get("RESEAL_BIN"):
        pytest.skip("needs RESEAL_BIN")
    (tmp_path / "reseal").symlink_to(Path(os.environ["RESEAL_BIN"]).resolve())
    return f"{installed.user.path}:{tmp_path}"


def test_the_in_memory_api_needs_no_binary(installed: Installed) -> None:
    example = installed.user.folder / f"example.{installed.suffix}"
    example.write_text(installed.readme_example)
    finished = installed.user.attempt(installed.interpreter, example)
    assert (finished.returncode, finished.stderr) == (0, "")


def test_a_durable_run_says_how_to_get_a_binary(installed: Installed) -> None:
    finished = installed.user.attempt(*installed.shop())
    assert finished.returncode == 1
    for text in ["ResealError", "durable runs need the reseal binary", "release for your platform", "cargo install"]:
        assert text in finished.stderr
    assert not (installed.user.folder / "payments.txt").exists()


def test_a_binary_on_path_is_used(installed: Installed, path_with_binary: str) -> None:
    assert installed.user.run(*installed.shop(), PATH=path_with_binary) == "waiting\n"


@pytest.mark.parametrize(
    ("chosen", "problem"), [("missing", "does not exist"), (".", "is not a file"), ("notes.txt", "is not executable")]
)
def test_a_wrong_variable_has_no_fallback(
    installed: Installed, path_with_binary: str, chosen: str, problem: str
) -> None:
    (installed.user.folder / "notes.txt").touch()
    finished = installed.user.attempt(*installed.shop(), PATH=path_with_binary, RESEAL_BIN=chosen)
    assert finished.returncode == 1
    assert re.search(f"RESEAL_BIN is .{re.escape(chosen)}., which {problem}", finished.stderr)
