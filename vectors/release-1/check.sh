#!/usr/bin/env bash
# Checks that the programs of release 1 are unedited, runs them against today's code, and lints them.
# Arguments name the programs to check: any of rust, python, javascript and drive. With none, all are checked.
#
#   RESEAL_BIN=PATH   the CLI, which the drive client needs
set -euo pipefail
[ -z "${RESEAL_BIN:-}" ] || RESEAL_BIN=$(realpath "$RESEAL_BIN")
cd "$(dirname "$0")/../.."

here=vectors/release-1
cache=${XDG_CACHE_HOME:-$HOME/.cache}/reseal
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export PIP_DISABLE_PIP_VERSION_CHECK=1 PYTHONDONTWRITEBYTECODE=1
# The Python programs check with `assert`, which this variable would switch off.
unset PYTHONOPTIMIZE

# Prints the path of a cached Python that has the linters and the package's dependencies, and not the package.
tools_python() {
    host/tests/python/install.sh guest-abi/python/requirements-check.txt
}

lint_python() {
    local python=$1 file=$2
    local ruff=(--no-cache --config guest-abi/python/pyproject.toml "$file")
    "$python" -m ruff check -q "${ruff[@]}"
    "$python" -m ruff format -q --check "${ruff[@]}"
    "$python" -m mypy --strict --no-error-summary --cache-dir "$work/mypy-cache" "$file"
}

# The program is a member of the workspace, so the workspace's run of clippy covers it.
check_rust() {
    cargo run --locked -q -p release-1-program
    rustfmt --check --edition 2024 $here/rust/src/main.rs
}

check_python() {
    local python
    python=$(tools_python)
    "$python" -m pip wheel -q --no-deps -w "$work/wheels" ./guest-abi/python
    # The wheel goes in a folder of its own, since other clones share the cached environment.
    "$python" -m pip install -q --no-deps --target "$work/site-packages" "$work"/wheels/reseal-*.whl
    PYTHONPATH=$work/site-packages "$python" $here/program.py
    PYTHONPATH=$work/site-packages lint_python "$python" $here/program.py
}

check_drive() {
    local python
    python=$(tools_python)
    # -S hides every installed package, since the client may use only the standard library.
    RESEAL_BIN=${RESEAL_BIN:?set it to the path of the reseal command} "$python" -S $here/drive_client.py
    lint_python "$python" $here/drive_client.py
}

check_javascript() {
    # The pins are in the folder's name, so clones with different pins do not undo each other's work.
    local tools
    tools=$cache/node-$(cksum <guest-abi/js/package-lock.json | cut -d' ' -f1)
    if [ ! -e "$tools/installed" ]; then
        mkdir -p "$tools"
        cp guest-abi/js/{package.json,package-lock.json,.npmrc} "$tools"
        (cd "$tools" && npm ci --no-audit --no-fund --loglevel error)
        touch "$tools/installed"
    fi

    # Packing writes into the package's folder, so it is done in a copy with the same layout.
    local package=$work/source/guest-abi/js
    mkdir "$work/source" "$work/user"
    tar -c --exclude node_modules --exclude guest-abi/js/types guest-abi/js host/guest/guest.wasm LICENSE-* |
        tar -x -C "$work/source"
    ln -s "$tools/node_modules" "$package/node_modules"
    (cd "$package" && npm pack --loglevel error --pack-destination "$work" >&2)

    cp $here/program.mjs "$work/user"
    (
        cd "$work/user"
        echo '{"private": true}' >package.json
        npm install --no-audit --no-fund --loglevel error "$work"/reseal-*.tgz
        node program.mjs
    )

    # The package's settings allow Node's globals in test/.
    cp $here/program.mjs "$package/test"
    (
        cd "$package"
        node_modules/.bin/eslint --max-warnings 0 test/program.mjs
        node_modules/.bin/prettier --log-level warn --check test/program.mjs
    )
}

(cd $here && sha256sum --strict --quiet -c SHA256SUMS)
[ $# -gt 0 ] || set -- rust python javascript drive
for program in "$@"; do
    case $program in
        rust | python | javascript | drive) "check_$program" ;;
        *)
            echo "There is no program named $program; use rust, python, javascript or drive." >&2
            exit 2
            ;;
    esac
done
