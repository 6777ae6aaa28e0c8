"""Lists the commands, the flags and the HTTP routes."""

import re
from pathlib import Path

from .command import Reseal
from .requests import fetch

FLAG = re.compile(r"^ {2,6}((?:-\w, )?--[\w-]+)", re.MULTILINE)
COMMAND = re.compile(r"^  ([a-z][\w-]*) {2,}\S", re.MULTILINE)


def subcommands(help_text: str) -> list[str]:
    """Commands are listed before `Options:`, either under `Commands:` or under several headings."""
    listed = help_text.partition("\nOptions:")[0]
    return [name for name in COMMAND.findall(listed) if name != "help"]


def flag_lines(reseal: Reseal, command: str = "") -> list[str]:
    help_text = reseal.run(f"{command} -h").stdout
    lines = [f"{command}: {' '.join(FLAG.findall(help_text)).replace(',', '')}\n"]
    for name in subcommands(help_text):
        lines += flag_lines(reseal, f"{command} {name}".strip())
    return lines


def write(reseal: Reseal, folder: Path) -> None:
    lines = flag_lines(reseal)
    assert any(line.startswith("scenario make:") for line in lines), "the layout of the help has changed"
    (folder / "flags.txt").write_text("".join(lines))
    with reseal.listening("serve --store empty") as url:
        (folder / "openapi.json").write_bytes(fetch(f"{url}/openapi.json"))
