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
question="How many apples are in stock?"

run_agent() {
    local name=$1 results
    sed "s/127\.0\.0\.1:11434/$OLLAMA_HOST/" "$here/$name.toml" >"$work/$name.toml"
    reseal run "$work/$name.toml" "$question" --name "$name" --json >"$work/$name.json" ||
        fail "the $name run did not finish: $(cat "$work/$name.json")"
    # A correction is a tool message too, so look for what only the tool itself says.
    results=$(reseal show "$name" --context --json | pick '[m["content"] for m in it["messages"] if m["role"] == "tool"]')
    [[ $results == *"42 apples in stock"* ]] || fail "the $name run made no good tool call; its results were $results"
    echo "$name: $(pick 'it["text"]' <"$work/$name.json")"
}

expect_replay() {
    local ref=$1 name=$2 sealed replayed
    sealed=$(pick 'it["root"]' <"$work/$name.json")
    replayed=$(reseal replay "$ref" --json | pick 'it["root"]')
    [ "$replayed" = "$sealed" ] || fail "$ref replays to $replayed, and was sealed as $sealed"
    echo "${ref##*/}: replayed to $replayed"
}

cp "$here/get_stock.py" "$work"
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
