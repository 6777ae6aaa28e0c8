#!/usr/bin/env bash
# Installs the providers' pinned SDKs, lints these tests, and runs them. Arguments go to pytest.
#
#   RESEAL_BIN=PATH   the CLI, whose requests and replies are checked
set -euo pipefail
source "$(dirname "$0")/../../tests/command.sh"
cd "$(dirname "$0")"
export PYTHONDONTWRITEBYTECODE=1

python=$(../../tests/python/install.sh requirements.txt)
linted=(--no-cache --config ../../../guest-abi/python/pyproject.toml .)
"$python" -m ruff check "${linted[@]}"
"$python" -m ruff format --check "${linted[@]}"
"$python" -m pytest -q -ra -p no:cacheprovider "$@"
