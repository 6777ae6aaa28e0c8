#!/usr/bin/env bash
# Installs the pinned frameworks and the wheel, checks the types of the adapters and their examples, and tests them.
# Arguments go to pytest. ../check.sh lints these files.
#
#   RESEAL_BIN=PATH   the CLI, which every durable run needs
set -euo pipefail
source "$(dirname "$0")/../../../host/tests/command.sh"
cd "$(dirname "$0")/../../.."

package=guest-abi/python
wheels=$(mktemp -d)
trap 'rm -rf "$wheels"' EXIT
export PIP_DISABLE_PIP_VERSION_CHECK=1 PYTHONDONTWRITEBYTECODE=1

python=$($package/framework_tests/install.sh)
"$python" -m pip wheel -q --no-deps -w "$wheels" ./$package
wheel=$(echo "$wheels"/reseal-*.whl)
"$python" -m pip install -q --no-deps --force-reinstall "$wheel"
# With no index to upgrade from, this fails if an extra asks for more than the pinned releases.
"$python" -m pip install -q --no-index "${wheel}[langchain,openai-agents,pydantic-ai,signatures]"

mypy=("$python" -m mypy --strict --cache-dir "${python%/bin/python}/mypy-cache")
"${mypy[@]}" $package/src/reseal
# The examples share file names, which mypy accepts only in separate runs.
for example in examples/durable/*/; do
    if compgen -G "$example*.py" >/dev/null; then
        MYPYPATH=$package/src "${mypy[@]}" "$example"*.py
    fi
done
"$python" -m pytest -q -n 2 -p no:cacheprovider $package/framework_tests "$@"
