#!/usr/bin/env bash
# Runs a program of examples/durable, unchanged, on a real model. It approves the payment while the program is not
# running, starts the program again, stops the server, and verifies and replays the run.
#
#   durable.sh [openai-agents|pydantic-ai|langchain]   the default is openai-agents
#   RESEAL_BIN=PATH                                    the CLI
#
# It needs python3 and micromamba. Ollama, the model and the frameworks are downloaded once, into the cache folder.
set -euo pipefail

framework=${*:-openai-agents}
case "$framework" in
openai-agents | pydantic-ai | langchain) ;;
*) echo "usage: durable.sh [openai-agents|pydantic-ai|langchain]" >&2 && exit 2 ;;
esac

here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=examples/ollama/common.sh
source "$here/common.sh"
[ -x "${RESEAL_BIN:-}" ] || fail "set RESEAL_BIN to the reseal binary, such as target/debug/reseal after \`cargo build\`"
RESEAL_BIN=$(realpath "$RESEAL_BIN")
program=$here/../durable/$framework/durable.py
package=$here/../../guest-abi/python

# The environment is empty, so that none of the user's keys, proxies or tracing settings apply.
run_python() {
    env -i HOME="$work" PYTHONPATH="$work/libraries" RESEAL_BIN="$RESEAL_BIN" RESEAL_STORE="$work/store" \
        MODEL=smollm2-tools OPENAI_BASE_URL="http://$OLLAMA_HOST/v1" OPENAI_API_KEY=unused \
        OPENAI_AGENTS_DISABLE_TRACING=1 "$python" "$@"
}

expect_payments() {
    local expected=$1 when=$2 made=0
    [ ! -e payments.txt ] || made=$(grep -c '' payments.txt)
    [ "$made" = "$expected" ] || fail "$when, there are $made payments instead of $expected"
}

expect_same_answer() {
    local what=$1 repeated
    shift
    repeated=$(run_python "$@") || fail "$what failed"
    [ "$repeated" = "$answer" ] || fail "$what printed \"$repeated\" instead of \"$answer\""
    expect_payments 1 "after $what"
}

python=$("$here/../../host/tests/python/install.sh" "$package/framework_tests/requirements.txt")
"$python" -m pip install -q --disable-pip-version-check --no-deps --target "$work/libraries" "$package"
reseal --version
start_server
make_model
cd "$work"

if run_python "$program" >first.log 2>&1; then
    fail "the model answered without asking to pay: $(cat first.log)"
fi
grep -q '^reseal.*Waiting: ' first.log || fail "the first start did not wait for approval: $(cat first.log)"
echo "First start: $(grep '^reseal.*Waiting: ' first.log)"

reseal approve order-17 >/dev/null
expect_payments 0 "before the second start"

answer=$(run_python "$program") || fail "the second start failed"
expect_payments 1 "after the second start"
echo "Second start: $answer"
echo "payments.txt: $(cat payments.txt)"

stop_server
requests=$(grep -c 'POST *"/v1/' server.log)
replies=$(reseal log order-17 --json | pick 'sum(entry["kind"] == "reply" for entry in it)')
[ "$requests" = "$replies" ] || fail "Ollama got $requests requests, but the run has $replies replies"
echo "The server is stopped. It got $requests requests, one for each sealed reply."

expect_same_answer "the third start" "$program"
echo "Third start: the same answer, and no second payment."

reseal export order-17 -o order-17.car >/dev/null
reseal verify order-17.car
rm -r store
expect_same_answer "the replay" "$here/replay.py" order-17.car "$program"
echo "Replay of the bundle: the same answer, and no second payment."
