#!/usr/bin/env bash
# Lints the peers' benchmark, and checks its types against the peers.
set -euo pipefail
cd "$(dirname "$0")/../.."
python=$(host/tests/python/install.sh benches/peers/requirements.txt)
checker=$(host/tests/python/install.sh guest-abi/python/requirements-check.txt)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export PYTHONDONTWRITEBYTECODE=1

linted=(--no-cache --config guest-abi/python/pyproject.toml benches/peers)
"$checker" -m ruff check "${linted[@]}"
"$checker" -m ruff format --check "${linted[@]}"
# The Python package has checks of its own, so only its types are read here.
MYPYPATH=guest-abi/python/src "$checker" -m mypy --strict --follow-imports silent --cache-dir "$scratch/mypy" \
    --python-executable "$python" benches/peers
