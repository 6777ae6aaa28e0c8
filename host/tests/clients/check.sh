#!/usr/bin/env bash
# Installs the pinned SDKs and frameworks, lints these tests, and runs them. Arguments go to pytest.
#
#   RESEAL_BIN=PATH   the CLI, which records and replays the clients
set -euo pipefail
source "$(dirname "$0")/../command.sh"
cd "$(dirname "$0")"
root=$(cd ../../.. && pwd -P)
export PIP_DISABLE_PIP_VERSION_CHECK=1 PYTHONDONTWRITEBYTECODE=1

# All three environments belong to other checks, and are shared with them so that nothing is installed twice.
python=$(../python/install.sh "$root/host/wire/sdk-tests/requirements.txt")

RESEAL_FRAMEWORKS_PYTHON=$("$root/guest-abi/python/framework_tests/install.sh")
export RESEAL_FRAMEWORKS_PYTHON

javascript=$root/guest-abi/js
(cd "$javascript" && { npm ls >/dev/null 2>&1 || npm ci --no-audit --no-fund; })

linted=(--no-cache --config "$root/guest-abi/python/pyproject.toml" .)
"$python" -m ruff check "${linted[@]}"
"$python" -m ruff format --check "${linted[@]}"
"$javascript/node_modules/.bin/prettier" --check --print-width 120 programs/*.mjs

pytest=("$python" -m pytest -q -ra -p no:cacheprovider)
[ $# -eq 0 ] || exec "${pytest[@]}" "$@"

# Nearly all the time goes to importing the clients, so the suite runs as two halves at once.
first_half=(test_frameworks.py test_server_state.py)
log=$(mktemp)
trap 'rm -f "$log"' EXIT
"${pytest[@]}" "${first_half[@]}" >"$log" 2>&1 &
background=$!
status=0
"${pytest[@]}" "${first_half[@]/#/--ignore=}" || status=$?
wait "$background" || status=$?
cat "$log"
exit "$status"
