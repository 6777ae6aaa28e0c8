#!/usr/bin/env bash
# Runs an agent on a real model through Ollama's Responses and Messages APIs, and another agent with an output schema
# through Ollama's own API. It then stops the server, and verifies each run.
#
#   RESEAL_BIN=PATH   the CLI; without it, cargo builds one
#
# It needs python3 and micromamba. Ollama and the model are downloaded once, into the cache folder.
set -euo pipefail

[ $# = 0 ] || { echo "usage: formats.sh" >&2 && exit 2; }

here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=examples/ollama/common.sh
source "$here/common.sh"

# Checks in the server's own log that the run used the API at this path, once for each sealed reply.
expect_requests() {
    local name=$1 path=$2 requests replies
    requests=$(grep -c "| 200 |.*POST *\"$path\"" "$work/server.log" || true)
    replies=$(reseal log "$name" --json | pick 'sum(entry["kind"] == "reply" for entry in it)')
    [ "$requests" = "$replies" ] || fail "Ollama answered $requests requests at $path, but the $name run has $replies replies"
    echo "$path: requests answered and sealed: $requests"
}

reseal --version
start_server
"${ollama[@]}" --version
make_model
run_agent responses
run_agent anthropic
ask_agent output-schema "We have 7 pears. What is in stock, and how many?"
stop_server
echo "The server is stopped."

expect_requests responses /v1/responses
expect_requests anthropic /v1/messages
expect_requests output-schema /api/chat
for name in responses anthropic output-schema; do reseal verify "$name"; done
