#!/usr/bin/env bash
# Installs protoc and Temporal's server, then lints and tests the worker. PostgreSQL and openssl must be there.
# Given arguments, it runs cargo with those instead: `check.sh bench` measures throughput.
set -euo pipefail
cd "$(dirname "$0")"
cache=${XDG_CACHE_HOME:-$HOME/.cache}/reseal
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$cache/target}

if ! type -P protoc temporal >/dev/null; then
    prefix=$cache/temporal
    [ -x "$prefix/bin/temporal" ] || micromamba create -y -q -p "$prefix" -c conda-forge temporalio-cli libprotobuf
    export PATH=$PATH:$prefix/bin PROTOC=$prefix/bin/protoc
fi

if [ $# -gt 0 ]; then
    exec cargo "$@"
fi
cargo fmt --check
cargo clippy --locked --all-targets -- -D warnings
cargo test --locked -- --include-ignored --test-threads 1
