#!/usr/bin/env bash
# Builds wheels and npm packages that include the `reseal` binary. `build.sh --help` describes the arguments.
# It needs python3 (3.11 or later) and npm, and also cargo unless it is given a binary.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
python=$("$here/../../host/tests/python/install.sh" "$here/requirements.txt")
exec "$python" -B "$here/build_packages.py" "$@"
