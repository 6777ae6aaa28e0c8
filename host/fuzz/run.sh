#!/usr/bin/env bash
# Runs each target for SECONDS (300 by default), two at a time. It needs `cargo install cargo-fuzz` and a C++ compiler.
set -euo pipefail
cd "$(dirname "$0")"
export work=${XDG_CACHE_HOME:-$HOME/.cache}/reseal/fuzz seconds=${1:-300}
export CARGO_TARGET_DIR=$work/target
python3 seed.py "$work/corpus"
cp ../../Cargo.lock .

# The parsers have no unsafe code, so no sanitizer is needed, and stable Rust will do.
cargo fuzz build --fuzz-dir . --sanitizer none --codegen-units 16
fuzz() {
    "$CARGO_TARGET_DIR"/*/release/"$1" "$work/corpus/$1" -max_total_time="$seconds" -max_len=8192 -timeout=10 \
        -artifact_prefix="$work/$1-" >"$work/$1.log" 2>&1 || { tail -n 30 "$work/$1.log" && return 1; }
    echo "$1: $(tail -n 1 "$work/$1.log")"
}
export -f fuzz
cargo fuzz list --fuzz-dir . | xargs -P 2 -I {} bash -c 'fuzz {}'
