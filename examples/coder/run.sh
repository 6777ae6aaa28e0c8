#!/usr/bin/env bash
# Runs the coding agent, forks it from before its edit, and checks both fixes from their bundles.
#
#   run.sh [FOLDER]    works in FOLDER, which must be new or empty. The default is a new temporary folder
#   RESEAL=PATH        the command to use, if it is not `reseal`
set -euo pipefail

# At this step the agent has run the tests and read the code, and has not yet asked for its edit.
BEFORE_THE_EDIT=5

fail() {
    echo "error: $1" >&2
    exit 1
}

heading() {
    printf '\n== %s\n' "$1"
}

example=$(cd "$(dirname "$0")" && pwd -P)
checkout=$(cd "$example/../.." && pwd -P)
binary=$(type -P "${RESEAL:-reseal}") || fail "cannot find ${RESEAL:-reseal}. Install Reseal, or set RESEAL to its path."
# The path must still lead to the command after the `cd` below.
binary=$(realpath --no-symlinks "$binary")

# The store is named, so that RESEAL_STORE cannot send these runs to a store that you use.
reseal() {
    "$binary" --store .reseal "$@"
}

folder=$(realpath --canonicalize-missing "${1:-$(mktemp -d)}")
# A copy of this example may lie anywhere, and then has no checkout above it.
if [[ -f $checkout/Cargo.toml && $folder/ == "$checkout"/* ]]; then
    fail "$folder is inside the checkout. Name a folder outside it."
fi
mkdir -p "$folder"
[ -z "$(ls -A "$folder")" ] || fail "$folder is not empty. Name a new or empty folder."
cd "$folder"
cp -R "$example"/{agent.toml,second.toml,replies.jsonl,second-replies.jsonl,repo} .
git init --quiet repo

heading "What the agent can reach"
reseal manifest agent.toml

heading "The agent fixes the failing test"
reseal run agent.toml "A test fails. Fix it." --name first

heading "A fork starts again from before the edit, in a folder of its own"
reseal fork "first@$BEFORE_THE_EDIT" second --agent second.toml
reseal resume second

heading "The two runs end with different files"
reseal diff first second

for run in first second; do
    heading "$run.car verifies, and its files pass the tests"
    reseal export "$run" -o "$run.car"
    reseal verify "$run.car"
    mkdir "$run"
    reseal checkout "$run.car" "$run"
    (cd "$run" && python3 -B -m unittest)
done

if cmp --silent first/prices.py second/prices.py; then
    fail "both runs made the same fix."
fi
heading "Both fixes pass. The bundles and their files are in $folder"
