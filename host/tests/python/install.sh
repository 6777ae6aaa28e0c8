#!/usr/bin/env bash
# Installs two releases of the MCP SDK, the packages of examples/proxy, and what the Python package needs. It prints the
# variables that name them:
#
#   export $(host/tests/python/install.sh)
#
# Given a file of requirements, it installs those instead, and prints the path of their Python.
set -euo pipefail
cache=${XDG_CACHE_HOME:-$HOME/.cache}/reseal

install() {
    # The pins are in the folder's name, so clones with different pins do not undo each other's work.
    local venv
    venv=$cache/packages-$(cksum <"$1" | cut -d' ' -f1)
    if [ ! -e "$venv/installed" ] || [ ! -x "$venv/bin/python" ]; then
        python3 -m venv --clear "$venv" >&2
        "$venv/bin/python" -m pip install -q --disable-pip-version-check -r "$1" >&2
        touch "$venv/installed"
    fi
    echo "${2:-}$venv/bin/python"
}

if [ $# -gt 0 ]; then
    install "$1"
    exit
fi
cd "$(dirname "$0")"
install requirements-mcp.txt RESEAL_MCP_PYTHON=
install requirements-mcp-legacy.txt RESEAL_MCP_LEGACY_PYTHON=
install requirements-agents.txt RESEAL_AGENTS_PYTHON=
install ../../../guest-abi/python/requirements-check.txt RESEAL_PACKAGE_PYTHON=
