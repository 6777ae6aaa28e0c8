#!/usr/bin/env bash
# Installs the pinned packages, lints and type-checks these tests, and runs them. Arguments go to pytest.
#
#   RESEAL_BIN=PATH              the CLI, whose store is tested
#   RESEAL_POWER_LOSS_IMAGES=N   build N random images at each cut, and fail every sync in turn
#   RESEAL_POWER_LOSS_SEED=TEXT  the seed of the random images, and of the choice of syncs to fail
set -euo pipefail
source "$(dirname "$0")/../command.sh"
cd "$(dirname "$0")"
export PYTHONDONTWRITEBYTECODE=1

python=$(../python/install.sh "$PWD/requirements.txt")

linted=(--no-cache --config ../../../guest-abi/python/pyproject.toml .)
"$python" -m ruff check "${linted[@]}"
"$python" -m ruff format --check "${linted[@]}"
"$python" -m mypy --strict --cache-dir "${python%/bin/python}/mypy-cache" --exclude '^(test_.*|conftest)\.py$' .

exec "$python" -m pytest -q -ra --tb=short -p no:cacheprovider --numprocesses auto --dist worksteal "$@"
