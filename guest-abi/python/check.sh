#!/usr/bin/env bash
# Builds and installs the wheel, checks its types, and tests what was installed. Arguments go to pytest.
# It also lints the package, the MCP test server, the fuzzer's seeds, the writer of releases and the examples.
#
#   RESEAL_BIN=PATH   the CLI, for the tests that hand runs to it and back; without it they are skipped
#   RESEAL_SEED=N     alter bundles from another seed, to compare the verifiers; RESEAL_CASES=N says how many
#   RESEAL_BLESS=1    write the roots of each topic of vectors/ that has none
set -euo pipefail
[ -z "${RESEAL_BIN:-}" ] || source "$(dirname "$0")/../../host/tests/command.sh"
cd "$(dirname "$0")/../.."

package=guest-abi/python
cache=${XDG_CACHE_HOME:-$HOME/.cache}/reseal
# One environment for each clone, so that two clones never test each other's wheel.
venv=$cache/python-$(pwd -P | cksum | cut -d' ' -f1)
wheels=$(mktemp -d)
trap 'rm -rf "$wheels"' EXIT
export PIP_DISABLE_PIP_VERSION_CHECK=1 PYTHONDONTWRITEBYTECODE=1

"$venv/bin/python" -m pip --version >/dev/null 2>&1 || python3 -m venv --clear "$venv"
python=$venv/bin/python
"$python" -m pip install -q -r $package/requirements-check.txt
"$python" -m pip wheel -q --no-deps -w "$wheels" ./$package
"$python" -m pip install -q --no-deps --force-reinstall "$wheels"/reseal-*.whl

linted=(--no-cache --config "$package/pyproject.toml" "$package" host/tests/python host/fuzz vectors)
linted+=(examples/coder examples/durable examples/ollama examples/phoenix examples/proxy)
"$python" -m ruff check "${linted[@]}"
"$python" -m ruff format --check "${linted[@]}"
# The adapters need their frameworks, so framework_tests/check.sh checks their types.
adapters='/reseal/(langchain|openai_agents|pydantic_ai)(/|\.py$)'
"$python" -m mypy --strict --cache-dir "$venv/mypy-cache" --exclude "$adapters" \
    $package/src/reseal host/fuzz/seed.py
if [ -n "${RESEAL_AGENTS_PYTHON:-}" ]; then
    "$python" -m mypy --strict --cache-dir "$venv/mypy-cache" --python-executable "$RESEAL_AGENTS_PYTHON" examples/proxy
fi
"$python" -m pytest -q -n 2 -p no:cacheprovider $package/tests "$@"
