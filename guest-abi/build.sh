#!/usr/bin/env bash
# Builds the committed wasm modules, and the example custom guest, with a pinned compiler.
#
#   build.sh                 rebuild them, and record the fingerprint of their sources
#   build.sh --check         rebuild them, and fail if the committed bytes differ
#   build.sh --fingerprint   print the fingerprint of today's sources
#   build.sh --no-std        build the kernel and the ABI for wasm with no std to link
set -euo pipefail
cd "$(dirname "$0")/.."

version=1.96.0
target=wasm32-unknown-unknown
cache=${XDG_CACHE_HOME:-$HOME/.cache}/reseal
modules="guest:host/guest/guest.wasm calculator:examples/wasm-tool/calculator.wasm"

fingerprint() {
    {
        find kernel/src guest-abi/src guest-abi/examples -name '*.rs' | LC_ALL=C sort | xargs cat
        cat kernel/Cargo.toml guest-abi/Cargo.toml guest-abi/build.sh
        sed -n '/^\[profile\./,/^$/p' Cargo.toml
        "${CARGO:-cargo}" tree --color never --locked -p reseal-guest-abi -e normal,no-proc-macro --target $target \
            --prefix none | cut -d' ' -f1,2 | LC_ALL=C sort -u
    } | tr -d '\r' | cksum | cut -d' ' -f1
}

pinned_toolchain() {
    # Asking rustup about a toolchain that it lacks would start a download, so list them first.
    if rustup toolchain list 2>/dev/null | grep -q "^$version-" &&
        rustup target list --installed --toolchain $version | grep -qx $target; then
        rustup run $version rustc --print sysroot
        return
    fi
    local prefix=$cache/rust-$version
    if [ ! -d "$prefix/lib/rustlib/$target" ]; then
        command -v micromamba >/dev/null || {
            echo "Rust $version with $target is needed. Install micromamba, or run:" >&2
            echo "  rustup toolchain install $version --target $target" >&2
            exit 1
        }
        micromamba create -y -q -p "$prefix" -c conda-forge rust=$version rust-std-$target=$version >&2
    fi
    echo "$prefix"
}

if [ "${1:-}" = --fingerprint ]; then
    fingerprint
    exit
fi

toolchain=$(pinned_toolchain)
build=${CARGO_TARGET_DIR:-$cache/target}/guest
pinned_cargo() {
    PATH="$toolchain/bin:$PATH" RUSTC="$toolchain/bin/rustc" CARGO_TARGET_DIR="$build" "$toolchain/bin/cargo" "$@"
}

# The target ships with std, so a crate could link it unnoticed. This sysroot leaves it out.
if [ "${1:-}" = --no-std ]; then
    bare=$build/bare-sysroot/lib/rustlib/$target/lib
    mkdir -p "$bare"
    cp -u "$toolchain/lib/rustlib/$target/lib"/lib{core,alloc,compiler_builtins,rustc_std_workspace_core}-* "$bare"
    CARGO_ENCODED_RUSTFLAGS="--sysroot=$build/bare-sysroot" \
        pinned_cargo build --locked -p reseal-kernel -p reseal-guest-abi --target $target
    exit
fi

# Panic messages hold source paths, which would differ from one machine to the next.
pinned_cargo fetch --locked --target $target
flags=-Ctarget-feature=+simd128
# By default the linker pads each address and each function's number to five bytes, which is 7% of the guest.
flags+=$'\x1f'-Clink-arg=--compress-relocations
for registry in "${CARGO_HOME:-$HOME/.cargo}"/registry/src/*; do
    flags+=$'\x1f'"--remap-path-prefix=$registry=/crates"
done
CARGO_ENCODED_RUSTFLAGS=$flags pinned_cargo build --locked -p reseal-guest-abi --examples --profile guest --target $target

install -m 644 "$build/$target/guest/examples/custom_guest.wasm" examples/custom-guest/guest.wasm
for module in $modules; do
    built=$build/$target/guest/examples/${module%%:*}.wasm
    committed=${module#*:}
    if [ "${1:-}" != --check ]; then
        install -m 644 "$built" "$committed"
    elif ! cmp -s "$built" "$committed"; then
        echo "$committed does not come from today's sources. Run guest-abi/build.sh and commit the result." >&2
        exit 1
    fi
done
[ "${1:-}" = --check ] || fingerprint >host/guest/fingerprint
