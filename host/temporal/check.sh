#!/usr/bin/env bash
# Installs protoc and Temporal's server, and checks the worker. The tests need PostgreSQL and openssl.
#
#   check.sh             lints and tests it
#   check.sh lint|test   does only that
#   check.sh cargo …     runs cargo with those programs at hand: `check.sh cargo bench` measures throughput
set -euo pipefail
cd "$(dirname "$0")"
cache=${XDG_CACHE_HOME:-$HOME/.cache}/reseal
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$cache/target}

if ! type -P protoc temporal >/dev/null; then
    prefix=$cache/temporal
    [ -x "$prefix/bin/temporal" ] || micromamba create -y -q -p "$prefix" -c conda-forge temporalio-cli libprotobuf
    export PATH=$PATH:$prefix/bin PROTOC=$prefix/bin/protoc
fi

lint() {
    cargo fmt --check
    cargo clippy --locked --all-targets -- -D warnings
}

run_tests() {
    cargo test --locked -- --include-ignored --test-threads 1
}

case ${1:-both} in
    both)
        lint
        run_tests
        ;;
    lint) lint ;;
    test) run_tests ;;
    cargo) exec "$@" ;;
    *)
        echo "check.sh: the first argument must be lint, test or cargo." >&2
        exit 2
        ;;
esac
