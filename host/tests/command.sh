# shellcheck shell=bash
# Prepares the `reseal` command for a suite of tests. A check script sources this before it changes folder.
#
# It makes RESEAL_BIN absolute, and puts the compiled guest in the user's cache and in RESEAL_TEST_CACHE. A suite whose
# programs get an empty home folder gives them that as XDG_CACHE_HOME. With an empty cache, each `reseal` would run
# slower code, and compile the guest in the background.

if [ ! -x "${RESEAL_BIN:-}" ]; then
    echo "${0##*/}: set RESEAL_BIN to the reseal binary, such as target/debug/reseal after \`cargo build\`." >&2
    exit 2
fi
RESEAL_BIN=$(realpath "$RESEAL_BIN")
export RESEAL_BIN RESEAL_TEST_CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/reseal/tests

compile_guest() {
    local project
    project=$(dirname "${BASH_SOURCE[0]}")/../..
    # A guest that is named with --guest is optimised at once, and these are the stock guest's bytes.
    "$RESEAL_BIN" --guest "$project/host/guest/guest.wasm" manifest "$project/examples/shop/agent.toml" >/dev/null
}
compile_guest
XDG_CACHE_HOME=$RESEAL_TEST_CACHE compile_guest
