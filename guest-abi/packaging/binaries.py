"""Reads from a binary's own headers which systems it runs on, so that no package claims more than is true."""

import platform
import re
import struct
import sys
from dataclasses import dataclass
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.dynamic import DynamicSegment
from elftools.elf.elffile import ELFFile
from elftools.elf.gnuversions import GNUVerNeedSection
from macholib import mach_o  # type: ignore[import-untyped]
from macholib.MachO import MachO  # type: ignore[import-untyped]

from common import PackagingError

Version = tuple[int, int]

_ELF_MAGIC = b"\x7fELF"
_MACH_O_64_MAGIC = b"\xcf\xfa\xed\xfe"

# Each processor has one name in npm, and another in a wheel's tag.
_LINUX_PROCESSORS = {"EM_X86_64": ("x64", "x86_64"), "EM_AARCH64": ("arm64", "aarch64")}
_MACOS_PROCESSORS = {"x86_64": ("x64", "x86_64"), "ARM64": ("arm64", "arm64")}

# Rust's standard library supports no older glibc.
_OLDEST_GLIBC = (2, 17)
# The libraries that a Rust program links to, and that the manylinux policy lets a wheel expect.
_LINUX_LIBRARIES = re.compile(r"(lib(c|dl|gcc_s|m|pthread|rt|util)|ld-linux-(x86-64|aarch64))\.so\.\d")
# A linker that packs relocations asks for this version, which has no number in its name.
_NAMED_GLIBC_VERSIONS = {"GLIBC_ABI_DT_RELR": (2, 36)}
_MACOS_LIBRARY_FOLDERS = ("/usr/lib/", "/System/Library/")


@dataclass(frozen=True)
class Binary:
    """An executable, and the platform that it needs. `os` and `cpu` are Node's names."""

    path: Path
    os: str
    cpu: str
    wheel_tag: str

    @property
    def platform(self) -> str:
        return f"{self.os}-{self.cpu}"


def this_platform() -> str:
    """The platform of this machine, in the form of `Binary.platform`."""
    machine = platform.machine()
    cpu = {"x86_64": "x64", "aarch64": "arm64"}.get(machine, machine)
    return f"{sys.platform}-{cpu}"


def inspect(path: Path) -> Binary:
    """Describes an executable for any supported platform, without running it."""
    try:
        with path.open("rb") as file:
            magic = file.read(4)
    except OSError as error:
        raise PackagingError(f"cannot read {path}: {error.strerror}. Give the path of a reseal binary.") from None
    try:
        if magic == _ELF_MAGIC:
            return _inspect_linux(path)
        if magic == _MACH_O_64_MAGIC:
            return _inspect_macos(path)
    except (ELFError, OSError, ValueError, struct.error) as error:
        raise PackagingError(f"{path} is damaged ({error}). Build or download it again.") from None
    raise PackagingError(f"{path} is not an executable for one Linux or macOS platform. Give a binary from cargo.")


def _inspect_linux(path: Path) -> Binary:
    with path.open("rb") as file:
        elf = ELFFile(file)
        cpu, wheel_cpu = _processor(path, elf["e_machine"], _LINUX_PROCESSORS)
        libraries = [
            tag.needed  # type: ignore[attr-defined]
            for segment in elf.iter_segments()
            if isinstance(segment, DynamicSegment)
            for tag in segment.iter_tags("DT_NEEDED")
        ]
        symbol_versions = [
            version.name
            for section in elf.iter_sections()
            if isinstance(section, GNUVerNeedSection)
            for _library, versions in section.iter_versions()
            for version in versions
        ]
    _refuse_libraries(path, [name for name in libraries if not _LINUX_LIBRARIES.fullmatch(name)])
    needed = [_glibc_version(path, name) for name in symbol_versions if name.startswith("GLIBC_")]
    major, minor = max([_OLDEST_GLIBC, *needed])
    return Binary(path, "linux", cpu, f"manylinux_{major}_{minor}_{wheel_cpu}")


def _glibc_version(path: Path, name: str) -> Version:
    if numbered := re.fullmatch(r"GLIBC_(\d+)\.(\d+)(\.\d+)?", name):
        return int(numbered[1]), int(numbered[2])
    if name in _NAMED_GLIBC_VERSIONS:
        return _NAMED_GLIBC_VERSIONS[name]
    raise PackagingError(f"{path} needs {name}, which names no release of glibc. Build it in a manylinux image.")


def _inspect_macos(path: Path) -> Binary:
    (image,) = MachO(str(path), allow_unknown_load_commands=True).headers
    processor = mach_o.CPU_TYPE_NAMES.get(image.header.cputype, str(image.header.cputype))
    cpu, wheel_cpu = _processor(path, processor, _MACOS_PROCESSORS)
    libraries = [name for _index, _kind, name in image.walkRelocatables()]
    _refuse_libraries(path, [name for name in libraries if not name.startswith(_MACOS_LIBRARY_FOLDERS)])
    for header, command, _data in image.commands:
        if header.cmd == mach_o.LC_BUILD_VERSION:
            return Binary(path, "darwin", cpu, _macos_tag(command.minos, wheel_cpu))
        if header.cmd == mach_o.LC_VERSION_MIN_MACOSX:
            return Binary(path, "darwin", cpu, _macos_tag(command.version, wheel_cpu))
    raise PackagingError(f"{path} does not say which macOS it needs. Build it with MACOSX_DEPLOYMENT_TARGET set.")


def _macos_tag(packed_version: int, wheel_cpu: str) -> str:
    major, minor, _patch = struct.unpack(">HBB", packed_version.to_bytes(4, "big"))
    # From macOS 11 on, installers match only tags whose minor version is 0. Rounding down would promise too much.
    if major >= 11 and minor > 0:
        major, minor = major + 1, 0
    return f"macosx_{major}_{minor}_{wheel_cpu}"


def _processor(path: Path, name: str, supported: dict[str, tuple[str, str]]) -> tuple[str, str]:
    if name not in supported:
        raise PackagingError(f"{path} is for the processor {name}. Give a binary for x86_64 or arm64.")
    return supported[name]


def _refuse_libraries(path: Path, unusual: list[str]) -> None:
    if unusual:
        raise PackagingError(
            f"{path} needs {', '.join(unusual)}, which a user's system may lack. "
            "Build it for glibc or macOS, and link any other library statically."
        )
