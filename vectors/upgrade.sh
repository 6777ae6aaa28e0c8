#!/usr/bin/env bash
# Builds release 1 from this repository's history, and tests the upgrade from it on SQLite and on PostgreSQL.
#
#   RESEAL_BIN=PATH   today's CLI, built with `--features postgres`
set -euo pipefail
source "$(dirname "$0")/../host/tests/command.sh"
cd "$(dirname "$0")/.."
project=$PWD
cache=${XDG_CACHE_HOME:-$HOME/.cache}/reseal

release_1=$cache/release-1-with-postgres
if [ ! -x "$release_1/bin/reseal" ]; then
    mkdir -p "$release_1/source"
    git archive 5785907 | tar -x -C "$release_1/source"
    # With today's profile in place of its own, it can use some of the dependencies that are compiled already.
    sed -i '/^\[profile\.dev/,/^$/d' "$release_1/source/Cargo.toml"
    # That build replaces debug/reseal in the target folder, which may be today's CLI.
    cp "$RESEAL_BIN" "$release_1/today"
    CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$cache/target} cargo install --debug --config "$project/.cargo/config.toml" \
        --locked --features postgres --root "$release_1" --path "$release_1/source/host"
    mv "$release_1/today" "$RESEAL_BIN"
fi
python3 -B -m vectors.upgrade "$release_1/bin/reseal" "$RESEAL_BIN"
