#!/usr/bin/env bash
# Installs the pinned coding agents, lints these tests, and runs them with no network but loopback.
#
#   check.sh [AGENT...]   any of claude, codex, gemini and opencode; the default is all four
#
#   RESEAL_BIN=PATH       the CLI, which records and replays the agents
#   PYTEST_ADDOPTS=...    more arguments for pytest, such as `-k snapshots`
set -euo pipefail
source "$(dirname "$0")/../command.sh"
cd "$(dirname "$0")"
export PYTHONDONTWRITEBYTECODE=1

if ! unshare -rn ip link set lo up; then
    echo "check.sh: cannot make a network namespace. Install unshare and ip, and allow user namespaces." >&2
    exit 2
fi

[ $# -gt 0 ] || set -- claude codex gemini opencode
programs=()
for agent in "$@"; do
    program=$(./install.sh "$agent")
    programs+=("--agent=$program")
done

python=$(../python/install.sh ../../../guest-abi/python/requirements-check.txt)
linted=(--no-cache --config ../../../guest-abi/python/pyproject.toml .)
"$python" -m ruff check "${linted[@]}"
"$python" -m ruff format --check "${linted[@]}"
"$python" -m mypy --strict --cache-dir /dev/null .
unshare -rn sh -c 'ip link set lo up && exec "$@"' sh "$python" -m pytest -q -ra -p no:cacheprovider "${programs[@]}"
