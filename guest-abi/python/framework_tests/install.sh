#!/usr/bin/env bash
# Installs the pinned frameworks, and prints the path of their Python. Every check that needs them shares this one copy.
set -euo pipefail
cd "$(dirname "$0")/../../.."

# check.sh adds the clone's wheel. So each clone has an environment of its own, and two never test each other's wheel.
venv=${XDG_CACHE_HOME:-$HOME/.cache}/reseal/frameworks-$(pwd -P | cksum | cut -d' ' -f1)
python=$venv/bin/python
"$python" -m pip --version >/dev/null 2>&1 || python3 -m venv --clear "$venv" >&2
"$python" -m pip install -q --disable-pip-version-check -r guest-abi/python/framework_tests/requirements.txt >&2
echo "$python"
