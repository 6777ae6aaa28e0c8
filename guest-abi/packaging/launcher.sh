#!/bin/sh
# The `reseal` command of the npm package that holds several platforms' binaries. It runs the one for this machine.
set -eu

# npm runs this file through a symbolic link, and macOS before 12.3 has no `readlink -f`.
self=$0
while [ -L "$self" ]; do
    target=$(readlink "$self")
    case $target in
    /*) self=$target ;;
    *) self=${self%/*}/$target ;;
    esac
done

machine=$(uname -sm)
case $machine in
"Darwin arm64") platform=darwin-arm64 ;;
"Darwin x86_64") platform=darwin-x64 ;;
"Linux aarch64") platform=linux-arm64 ;;
"Linux x86_64") platform=linux-x64 ;;
*) platform=unsupported ;;
esac

binary=${self%/*}/$platform/reseal
if [ ! -x "$binary" ]; then
    echo "Error: this package has no reseal binary for $machine" >&2
    echo "Hint: Build one with \`cargo install --locked --path host\` in a clone of Reseal." >&2
    exit 127
fi
exec "$binary" "$@"
