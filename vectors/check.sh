#!/usr/bin/env bash
# Checks that the programs of each release are unedited, runs them against today's code, and lints them and the writer.
# Arguments name what to check: any of rust, python, frameworks, javascript, clients and writer. With none, all is checked.
#
#   RESEAL_BIN=PATH   the CLI
set -euo pipefail
# shellcheck source=host/tests/command.sh
source "$(dirname "$0")/../host/tests/command.sh"
cd "$(dirname "$0")/.."

releases=(vectors/release-*)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/reseal
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export PIP_DISABLE_PIP_VERSION_CHECK=1 PYTHONDONTWRITEBYTECODE=1
# The Python programs check with `assert`, which PYTHONOPTIMIZE would switch off. A mode would change the roots.
unset PYTHONOPTIMIZE RESEAL_MODE

# Runs a program with an empty home folder, so that no framework reads its user's settings.
with_empty_home() {
    HOME=$(mktemp -d "$work/home.XXXXXX") XDG_CACHE_HOME=$(dirname "$cache") "$@"
}

# Prints the path of a cached Python that has the linters and the package's dependencies, and not the package.
tools_python() {
    host/tests/python/install.sh guest-abi/python/requirements-check.txt
}

# The first argument is a Python that has what the second one imports. Any others go to mypy.
lint_python() {
    local python=$1 path=$2 tools
    tools=$(tools_python)
    local ruff=(--no-cache --config guest-abi/python/pyproject.toml "$path")
    "$tools" -m ruff check -q "${ruff[@]}"
    "$tools" -m ruff format -q --check "${ruff[@]}"
    "$python" -m mypy --strict --no-error-summary --cache-dir "${python%/bin/python}/mypy-cache" "${@:3}" "$path"
}

# The first argument is a Python, and the rest are programs to run and lint with the package's wheel.
check_with_wheel() {
    local python=$1 program
    shift
    # The wheel goes in a folder of its own, since other clones share the cached environment.
    if [ ! -d "$work/site-packages" ]; then
        "$python" -m pip wheel -q --no-deps -w "$work/wheels" ./guest-abi/python
        "$python" -m pip install -q --no-deps --target "$work/site-packages" "$work"/wheels/reseal-*.whl
    fi
    for program in "$@"; do
        PYTHONPATH=$work/site-packages with_empty_home "$python" "$program"
        PYTHONPATH=$work/site-packages lint_python "$python" "$program"
    done
}

# The programs are members of the workspace, so the workspace's run of clippy covers them.
check_rust() {
    local release
    for release in "${releases[@]}"; do
        cargo run --locked -q -p "$(basename "$release")-program"
        rustfmt --check --edition 2024 "$release/rust/src/main.rs"
    done
}

check_python() {
    local python
    python=$(tools_python)
    check_with_wheel "$python" vectors/release-*/program.py
}

check_frameworks() {
    local python
    python=$(guest-abi/python/framework_tests/install.sh)
    check_with_wheel "$python" vectors/release-*/frameworks.py
}

check_clients() {
    local python client
    python=$(tools_python)
    for client in vectors/release-*/*_client.py; do
        # -S hides every installed package, since a client may use only the standard library.
        "$python" -S "$client"
        lint_python "$python" "$client"
    done
}

check_writer() {
    local python
    python=$(tools_python)
    lint_python "$python" vectors/writer
    lint_python "$python" vectors/upgrade.py --explicit-package-bases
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
    (
        cd "$work/user"
        echo '{"private": true}' >package.json
        npm install --no-audit --no-fund --loglevel error "$work"/reseal-*.tgz
        # A user installs the AI SDK, and this one has the pinned release.
        ln -s "$tools/node_modules/ai" node_modules/ai
    )

    local release
    for release in "${releases[@]}"; do
        cp "$release/program.mjs" "$work/user"
        (cd "$work/user" && with_empty_home node program.mjs)

        # The package's settings allow Node's globals in test/.
        cp "$release/program.mjs" "$package/test"
        (
            cd "$package"
            node_modules/.bin/eslint --max-warnings 0 test/program.mjs
            node_modules/.bin/prettier --log-level warn --check test/program.mjs
        )
    done
}

for release in "${releases[@]}"; do
    (cd "$release" && sha256sum --strict --quiet -c SHA256SUMS)
done
[ $# -gt 0 ] || set -- rust python frameworks javascript clients writer
for name in "$@"; do
    case $name in
        rust | python | frameworks | javascript | clients | writer) "check_$name" ;;
        *)
            echo "There is no check named $name; use rust, python, frameworks, javascript, clients or writer." >&2
            exit 2
            ;;
    esac
done
