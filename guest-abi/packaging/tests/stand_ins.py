"""Small binaries that stand in for the CLI, where a test is about platforms and not about runs."""

import shutil
import struct
import subprocess
import sys
from pathlib import Path

import pytest

from build_packages import package_version

MACOS_ARM64 = 0x0100000C
MACOS_X86_64 = 0x01000007

# Prints its version like the CLI. With other arguments, it prints them and exits with their count.
_PROGRAM = r"""
#include <stdio.h>
#include <string.h>
int main(int count, char **words) {
    if (count == 2 && strcmp(words[1], "--version") == 0) return puts("reseal VERSION") < 0;
    for (int index = 1; index < count; index++) puts(words[index]);
    return count - 1;
}
"""


def compile_c(path: Path, source: str, *flags: str) -> Path:
    if sys.platform != "linux" or shutil.which("cc") is None:
        pytest.skip("needs a C compiler on Linux")
    subprocess.run(["cc", "-x", "c", "-", "-x", "none", "-o", path, *flags], input=source, text=True, check=True)
    return path


def linux_binary(path: Path, *flags: str, version: str | None = None) -> Path:
    return compile_c(path, _PROGRAM.replace("VERSION", version or package_version()), *flags)


def macos_binary(
    path: Path,
    processor: int = MACOS_ARM64,
    *,
    needs: tuple[int, int] | None = (11, 0),
    old_header: bool = False,
    library: str = "/usr/lib/libSystem.B.dylib",
) -> Path:
    """Writes only the headers of a Mach-O executable, as <mach-o/loader.h> defines them."""
    load_dylib, version_min_macosx, build_version = 0x0C, 0x24, 0x32
    name = library.encode().ljust(64, b"\0")
    commands = [struct.pack("<6I", load_dylib, 24 + len(name), 24, 0, 0, 0) + name]
    if needs:
        version = needs[0] << 16 | needs[1] << 8
        if old_header:
            commands.append(struct.pack("<4I", version_min_macosx, 16, version, version))
        else:
            commands.append(struct.pack("<6I", build_version, 24, 1, version, version, 0))
    body = b"".join(commands)
    magic, executable = 0xFEEDFACF, 2
    path.write_bytes(struct.pack("<8I", magic, processor, 0, executable, len(commands), len(body), 0, 0) + body)
    return path
