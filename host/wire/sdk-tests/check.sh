#!/usr/bin/env bash
# Installs the providers' pinned SDKs, lints these tests, and runs them. Arguments go to pytest.
#
#   RESEAL_BIN=PATH   the CLI, whose requests and replies are checked
set -euo pipefail
if [ ! -x "${RESEAL_BIN:-}" ]; then
    echo "check.sh: set RESEAL_BIN to the reseal binary, such as target/debug/reseal after \`cargo build\`." >&2
    exit 2
fi
[ "${RESEAL_BIN#/}" != "$RESEAL_BIN" ] || export RESEAL_BIN=$PWD/$RESEAL_BIN
cd "$(dirname "$0")"
export PYTHONDONTWRITEBYTECODE=1

python=$(../../tests/python/install.sh requirements.txt)
linted=(--no-cache --config ../../../guest-abi/python/pyproject.toml .)
"$python" -m ruff check "${linted[@]}"
"$python" -m ruff format --check "${linted[@]}"
"$python" -m pytest -q -ra -p no:cacheprovider "$@"
