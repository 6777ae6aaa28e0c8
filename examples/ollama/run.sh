#!/usr/bin/env bash
# Runs an agent on a real model through both of Ollama's APIs, stops the server, and replays both runs.
#
#   run.sh [--keep]   --keep also writes run.car anew, from the run through Ollama's own API
#   RESEAL_BIN=PATH   the CLI; without it, cargo builds one
#
# It needs python3 and micromamba. Ollama and the model are downloaded once, into the cache folder.
set -euo pipefail

case "$*" in
'') keep=false ;;
--keep) keep=true ;;
*) echo "usage: run.sh [--keep]" >&2 && exit 2 ;;
esac

here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=examples/ollama/common.sh
source "$here/common.sh"
providers=(ollama openai)

expect_replay() {
    local ref=$1 name=$2 sealed replayed
    sealed=$(pick 'it["root"]' <"$work/$name.json")
    replayed=$(reseal replay "$ref" --json | pick 'it["root"]')
    [ "$replayed" = "$sealed" ] || fail "$ref replays to $replayed, and was sealed as $sealed"
    echo "${ref##*/}: replayed to $replayed"
}

reseal --version

start_server
make_model
for name in "${providers[@]}"; do run_agent "$name"; done
stop_server
echo "The server is stopped."
for name in "${providers[@]}"; do expect_replay "$name" "$name"; done

if $keep; then
    reseal export ollama -o "$here/run.car"
    expect_replay "$here/run.car" ollama
fi
