"""A user's machine: it has Python and Node, but no Rust, no `reseal` on PATH and none of Reseal's variables."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

# What npm and the launcher start.
_PROGRAMS = ("node", "npm", "npx", "sh", "readlink", "uname")


class User:
    """Works in an empty folder, whose name has a space because scripts tend to break on one."""

    def __init__(self, parent: Path) -> None:
        self.folder = parent / "my project"
        self.folder.mkdir()
        self.path = parent / "path"
        self.path.mkdir()
        for name in _PROGRAMS:
            program = shutil.which(name)
            assert program, f"these tests need {name}"
            (self.path / name).symlink_to(program)
        # The other variables stay, since they may tell pip where its index is.
        kept = {name: value for name, value in os.environ.items() if not name.startswith(("RESEAL_", "PYTHONPATH"))}
        self.env = kept | {"PATH": str(self.path), "XDG_CACHE_HOME": str(parent / "cache")}

    def attempt(self, *command: str | Path, **variables: str) -> subprocess.CompletedProcess[str]:
        env = self.env | variables
        return subprocess.run(
            command, cwd=self.folder, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )

    def run(self, *command: str | Path, **variables: str) -> str:
        finished = self.attempt(*command, **variables)
        assert finished.returncode == 0, finished.stdout + finished.stderr
        return finished.stdout

    def pip_install(self, *arguments: str | Path) -> Path:
        """Installs into a new virtual environment, and returns its Python. The environment is not activated."""
        self.run(sys.executable, "-m", "venv", "--without-pip", "venv")
        python = self.folder / "venv" / "bin" / "python"
        self.run(sys.executable, "-m", "pip", "--python", python, "install", "--no-compile", *arguments)
        return python

    def npm_install(self, tarball: Path) -> None:
        (self.folder / "package.json").write_text('{"type": "module"}')
        self.run("npm", "install", "--offline", "--ignore-scripts", "--no-audit", "--cache", "../npm-cache", tarball)
