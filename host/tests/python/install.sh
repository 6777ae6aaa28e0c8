#!/usr/bin/env bash
# Installs two releases of the MCP SDK, and the packages of examples/proxy. It prints the variables that name them:
#
#   export $(host/tests/python/install.sh)
set -euo pipefail
cd "$(dirname "$0")"
cache=${XDG_CACHE_HOME:-$HOME/.cache}/reseal

install() {
    local variable=$1 requirements=requirements-$2.txt venv
    # The pins are in the folder's name, so clones with different pins do not undo each other's work.
    venv=$cache/$2-$(cksum <"$requirements" | cut -d' ' -f1)
    if [ ! -e "$venv/installed" ] || [ ! -x "$venv/bin/python" ]; then
        python3 -m venv --clear "$venv" >&2
        "$venv/bin/python" -m pip install -q --disable-pip-version-check -r "$requirements" >&2
        touch "$venv/installed"
    fi
    echo "$variable=$venv/bin/python"
}

install RESEAL_MCP_PYTHON mcp
install RESEAL_MCP_LEGACY_PYTHON mcp-legacy
install RESEAL_AGENTS_PYTHON agents
