#!/usr/bin/env bash
# Installs the pinned clients, lints these tests, and runs them. Arguments go to pytest.
#
#   RESEAL_BIN=PATH   the CLI, whose `serve` is tested
set -euo pipefail
source "$(dirname "$0")/../command.sh"
cd "$(dirname "$0")"
root=$(cd ../../.. && pwd -P)
export PYTHONDONTWRITEBYTECODE=1

python=$(../python/install.sh "$PWD/requirements.txt")

linted=(--no-cache --config "$root/guest-abi/python/pyproject.toml" .)
"$python" -m ruff check "${linted[@]}"
"$python" -m ruff format --check "${linted[@]}"

# `-rP` prints the figures of the tests that pass. The two plugins would leave folders in the checkout.
pytest=("$python" -m pytest -q -raP -p no:cacheprovider -p no:hypothesispytest -p no:schemathesis)
[ $# -eq 0 ] || exec "${pytest[@]}" "$@"

# The fuzzer sends one request at a time, so it runs beside the rest.
log=$(mktemp)
trap 'rm -f "$log"' EXIT
"${pytest[@]}" test_fuzzing.py >"$log" 2>&1 &
background=$!
status=0
"${pytest[@]}" --ignore=test_fuzzing.py || status=$?
wait "$background" || status=$?
cat "$log"
exit "$status"
