#!/usr/bin/env bash
# Runs each target for SECONDS (300 by default), two at a time.
# It needs `cargo install cargo-fuzz`, a C++ compiler, openssl and ssh-keygen.
#
#   RESEAL_BIN=PATH run.sh [SECONDS [TARGET...]]
set -euo pipefail
source "$(dirname "$0")/../tests/command.sh"
cd "$(dirname "$0")"
export work=${XDG_CACHE_HOME:-$HOME/.cache}/reseal/fuzz seconds=${1:-300}
export CARGO_TARGET_DIR=$work/target
targets=${*:2}

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
# The corpus holds tokens and signatures under these keys, so the fixtures are kept from one run to the next.
export RESEAL_FUZZ_FIXTURES=$work/fixtures
if [ ! -d "$RESEAL_FUZZ_FIXTURES" ]; then
    mkdir -p "$work" "$scratch/fixtures"
    env -C "$scratch/fixtures" "$PWD/fixtures.sh"
    mv "$scratch/fixtures" "$RESEAL_FUZZ_FIXTURES"
fi
python3 seed.py "$RESEAL_FUZZ_FIXTURES" "$work/corpus"
cp ../../Cargo.lock .

# The parsers have no unsafe code, so no sanitizer is needed, and stable Rust will do.
cargo fuzz build --fuzz-dir . --sanitizer none --codegen-units 16
fuzz() {
    "$CARGO_TARGET_DIR"/*/release/"$1" "$work/corpus/$1" -max_total_time="$seconds" -max_len=16384 -timeout=10 \
        -artifact_prefix="$work/$1-" >"$work/$1.log" 2>&1 || { tail -n 30 "$work/$1.log" && return 1; }
    echo "$1: $(tail -n 1 "$work/$1.log")"
}
export -f fuzz
xargs -n 1 <<<"${targets:-$(cargo fuzz list --fuzz-dir .)}" | TMPDIR=$scratch xargs -P 2 -I {} bash -c 'fuzz {}'
