#!/usr/bin/env bash
# Checks the proofs, builds the trace checker, and prints the checker's path. Everything else goes to stderr.
#
#   build.sh
set -euo pipefail
cd "$(dirname "$0")"

if ! command -v lake >/dev/null; then
    lean=${XDG_CACHE_HOME:-$HOME/.cache}/reseal/lean
    if [[ ! -x $lean/bin/lake ]]; then
        if ! command -v micromamba >/dev/null; then
            echo "the model needs Lean 4.33: put its lake on PATH, or install micromamba so that this can fetch it" >&2
            exit 1
        fi
        micromamba create -y -p "$lean" -c conda-forge lean4=4.33 >&2
    fi
    PATH=$lean/bin:$PATH
fi

lake build >&2
echo "$PWD/.lake/build/bin/check-trace"
