#!/usr/bin/env bash
# Runs the benchmarks behind the tables in docs/performance.md, and draws its plot. It needs Linux 6.12, two cores, git, GNU time,
# Python 3.11, and a clone with the history of release 1.
# It skips the conversations without ../shared/data, and the instruction counts without valgrind.
# Scratch files go under the cache folder, so that is the disk that is measured.
set -euo pipefail
cd "$(dirname "$0")/.."
project=$PWD
cache=${XDG_CACHE_HOME:-$HOME/.cache}/reseal

CARGO_TARGET_DIR=$(realpath -m "${CARGO_TARGET_DIR:-target}")
export CARGO_TARGET_DIR PYTHONDONTWRITEBYTECODE=1
built=$CARGO_TARGET_DIR/release

# Some targets are ratios to release 1. It is built once, from this repository's history.
release_1=$cache/release-1
if [ ! -x "$release_1/reseal" ]; then
    mkdir -p "$release_1"
    git archive 5785907 | tar -x -C "$release_1"
    (cd "$release_1" && cargo build --release --locked -p reseal)
    cp "$built/reseal" "$release_1/reseal"
fi
cargo build --release --locked -p reseal -p reseal-benches
python=$(host/tests/python/install.sh benches/peers/requirements.txt)
package_python=$(host/tests/python/install.sh guest-abi/python/requirements-check.txt)
scratch=$(mktemp -d "$cache/bench-XXXXXX")
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

bench() {
    echo
    "$built/reseal-benches" "$@"
}

for steps in 100 1000 100000; do bench steps $steps; done
bench growth 100000 "$project/docs/growth.svg"
bench scaling
bench engines
bench calls
bench memory
bench workspace
bench proxy
bench listing 100000
echo
CARGO_TARGET_DIR=$built/../kernels cargo run -q --release --locked --manifest-path "$project/benches/kernels/Cargo.toml"
bench replay 20000 "$release_1/reseal"
bench start "$release_1/reseal"
if [ -d "$project/../shared/data/conversations" ]; then
    bench conversations "$project/../shared/data/conversations/tau-bench-airline.jsonl"
else
    echo "The conversations are left out: ../shared/data is not there."
fi
if command -v valgrind >/dev/null; then bench instructions; else echo "Instructions are left out: install valgrind."; fi
bench workload 1000 >workload.json
for comparison in compare concurrency adapter; do
    echo
    "$python" "$project/benches/peers/$comparison.py" "$built/reseal" workload.json .
done
bench export 1000 run.car
"$package_python" "$project/benches/peers/verify_speed.py" run.car "$release_1" "$project"
