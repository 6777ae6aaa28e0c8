"""A package's platform is read from its binary, and a binary that users could not run is refused."""

import struct
from pathlib import Path

import pytest

from binaries import inspect, this_platform
from common import PackagingError
from stand_ins import MACOS_ARM64, MACOS_X86_64, compile_c, linux_binary, macos_binary

# The offset of `e_machine` in an ELF header.
ELF_PROCESSOR_OFFSET = 18


def needing(folder: Path, library: str, symbol_version: str) -> Path:
    """Links a program to nothing but one function, which has this version in a library of this name."""
    versions = folder / "versions"
    versions.write_text(f"{symbol_version} {{ global: f; }};")
    flags = ["-nostdlib", "-shared", f"-Wl,-soname,{library}", f"-Wl,--version-script,{versions}"]
    shared = compile_c(folder / "library.so", "void f(void) {}", *flags)
    return compile_c(folder / "program", "void f(void); void _start(void) { f(); }", "-nostdlib", str(shared))


def with_processor(path: Path, number: int) -> Path:
    content = bytearray(path.read_bytes())
    struct.pack_into("<H", content, ELF_PROCESSOR_OFFSET, number)
    path.write_bytes(content)
    return path


@pytest.mark.parametrize(
    ("symbol_version", "level"),
    [
        ("GLIBC_2.2.5", "2_17"),
        ("GLIBC_2.9", "2_17"),
        ("GLIBC_2.28", "2_28"),
        ("GLIBC_2.39", "2_39"),
        ("GLIBC_ABI_DT_RELR", "2_36"),
    ],
)
def test_the_manylinux_level_is_the_glibc_that_is_needed(tmp_path: Path, symbol_version: str, level: str) -> None:
    binary = inspect(needing(tmp_path, "libc.so.6", symbol_version))
    assert binary.wheel_tag.startswith(f"manylinux_{level}_")
    assert binary.platform == this_platform()


@pytest.mark.parametrize(
    ("number", "platform", "suffix"), [(62, "linux-x64", "_x86_64"), (183, "linux-arm64", "_aarch64")]
)
def test_linux_processors(tmp_path: Path, number: int, platform: str, suffix: str) -> None:
    binary = inspect(with_processor(linux_binary(tmp_path / "program"), number))
    assert binary.platform == platform
    assert binary.wheel_tag.endswith(suffix)


@pytest.mark.parametrize(
    ("processor", "needs", "old_header", "platform", "tag"),
    [
        (MACOS_ARM64, (11, 0), False, "darwin-arm64", "macosx_11_0_arm64"),
        (MACOS_ARM64, (13, 4), False, "darwin-arm64", "macosx_14_0_arm64"),
        (MACOS_X86_64, (10, 15), False, "darwin-x64", "macosx_10_15_x86_64"),
        (MACOS_X86_64, (10, 12), True, "darwin-x64", "macosx_10_12_x86_64"),
    ],
)
def test_macos_tags(
    tmp_path: Path, processor: int, needs: tuple[int, int], old_header: bool, platform: str, tag: str
) -> None:
    binary = inspect(macos_binary(tmp_path / "program", processor, needs=needs, old_header=old_header))
    assert (binary.platform, binary.wheel_tag) == (platform, tag)


@pytest.mark.parametrize(
    ("library", "symbol_version", "message"),
    [
        ("libssl.so.3", "OPENSSL_3.0.0", "needs libssl.so.3, which a user's system may lack"),
        ("libc.musl-x86_64.so.1", "MUSL", "needs libc.musl-x86_64.so.1"),
        ("libc.so.6", "GLIBC_PRIVATE", "needs GLIBC_PRIVATE, which names no release"),
    ],
)
def test_unusual_linux_needs_are_refused(tmp_path: Path, library: str, symbol_version: str, message: str) -> None:
    with pytest.raises(PackagingError, match=message):
        inspect(needing(tmp_path, library, symbol_version))


def test_unusual_macos_binaries_are_refused(tmp_path: Path) -> None:
    with pytest.raises(PackagingError, match="needs /opt/homebrew/lib/libzstd.1.dylib"):
        inspect(macos_binary(tmp_path / "program", library="/opt/homebrew/lib/libzstd.1.dylib"))
    with pytest.raises(PackagingError, match="does not say which macOS"):
        inspect(macos_binary(tmp_path / "program", needs=None))


def test_another_processor_is_refused(tmp_path: Path) -> None:
    with pytest.raises(PackagingError, match="is for the processor EM_RISCV"):
        inspect(with_processor(linux_binary(tmp_path / "program"), 243))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is not an executable"),
        (b"#!/bin/sh\n", "is not an executable"),
        (b"\x7fELF\x02\x01", "is damaged"),
        (b"\xcf\xfa\xed\xfe\x0c", "is damaged"),
    ],
)
def test_other_files_are_refused(tmp_path: Path, content: bytes, message: str) -> None:
    (tmp_path / "program").write_bytes(content)
    with pytest.raises(PackagingError, match=message):
        inspect(tmp_path / "program")
