#!/usr/bin/env bash
# Tests the packages that include the binary, by installing and using them where there is no Rust.
# Arguments go to pytest. Set one of:
#
#   RESEAL_BIN=PATH       lint and test the packaging scripts, and test the packages that they build from this CLI
#   RESEAL_PACKAGES=DIR   test only the packages in this folder that are for this machine, as a release does
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
if [ -z "${RESEAL_PACKAGES:-}" ] && [ ! -x "${RESEAL_BIN:-}" ]; then
    echo "check.sh: set RESEAL_BIN to the reseal binary, or RESEAL_PACKAGES to a folder that build.sh wrote." >&2
    exit 2
fi
export PIP_DISABLE_PIP_VERSION_CHECK=1 PYTHONDONTWRITEBYTECODE=1
python=$("$here/../../host/tests/python/install.sh" "$here/requirements-check.txt")
pytest=("$python" -m pytest -q -ra -p no:cacheprovider -o "pythonpath='$here'")

if [ -n "${RESEAL_PACKAGES:-}" ]; then
    exec "${pytest[@]}" "$here/tests/test_installed.py" "$@"
fi

linted=(--no-cache --config "$here/../python/pyproject.toml" --config "src=['$here', '$here/tests']" "$here")
"$python" -m ruff check "${linted[@]}"
"$python" -m ruff format --check "${linted[@]}"
"$python" -m mypy --strict --cache-dir "${python%/bin/python}/mypy-cache" "$here"/*.py
"${pytest[@]}" "$here/tests" "$@"
