#!/usr/bin/env bash
# The differential test: gives the events of `reseal fuzz` to the model too, until at least EVENTS have been compared.
#
#   RESEAL_BIN=PATH [SEED=N] compare.sh EVENTS [arguments for reseal fuzz, such as --guest FILE]
#
# Each round plays every subject with one seed, starting at SEED or 0. The exit status is 1 if the model and the kernel
# disagree, and 2 for any other failure, such as a kind of event that was never accepted.
set -euo pipefail

# The status of `reseal fuzz` when its own audit finds a violation.
readonly VIOLATION=5
# The first cases of a seed each aim at one limit, so a round needs more than those to play random ones too.
readonly CASES_MIN=16
# This bounds the size of a trace.
readonly CASES_MAX=200
# Roughly how many events one case and the amended case after it have together.
readonly EVENTS_PER_CASE=80

fail() {
    echo "compare.sh: $*" >&2
    exit 2
}

[[ ${1:-} =~ ^[1-9][0-9]*$ ]] || fail "give the number of events to compare, as in: compare.sh 10000"
[[ -x ${RESEAL_BIN:-} ]] || fail "set RESEAL_BIN to the path of the reseal binary"
wanted=$1
shift
reseal=$(realpath "$RESEAL_BIN")
model=$(realpath "$(dirname "$0")")
checker=$("$model/build.sh") || fail "the model did not build"

# `reseal fuzz` saves a violation in its working folder. It therefore runs in a temporary one, and needs absolute paths.
fuzz_arguments=()
for argument in "$@"; do
    if [[ -f $argument ]]; then
        argument=$(realpath "$argument")
    elif [[ $argument == --*=* && -f ${argument#*=} ]]; then
        argument=${argument%%=*}=$(realpath "${argument#*=}")
    fi
    fuzz_arguments+=("$argument")
done
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
export RESEAL_STORE=$work/store
unset RESEAL_MODE

# An outside loop has no agent file. Its subject is the `open` op that starts a run with the file's name.
subjects=("$model"/subjects/*.toml)
for loop in "$model"/subjects/*.json; do
    opened=$({ tr -d '\n' <"$loop" && echo; } | "$reseal" drive) || fail "reseal drive failed on $loop"
    [[ $opened == *'"opened"'* ]] || fail "$loop opened no run: $opened"
    subjects+=("--run=$(basename "$loop" .json)")
done

cases=$((wanted / ${#subjects[@]} / EVENTS_PER_CASE))
cases=$((cases < CASES_MIN ? CASES_MIN : cases > CASES_MAX ? CASES_MAX : cases))

# Plays one subject with one seed, and adds the checker's counts to the file `counts`.
compare() {
    local subject=$1 seed=$2 fuzz_status=0 check_status=0
    local fuzz=(fuzz "$subject" --seed "$seed" --cases "$cases" --trace trace.jsonl "${fuzz_arguments[@]}")
    "$reseal" "${fuzz[@]}" >fuzz.log 2>&1 || fuzz_status=$?
    ((fuzz_status == 0 || fuzz_status == VIOLATION)) || fail "reseal ${fuzz[*]} failed: $(cat fuzz.log)"

    "$checker" <trace.jsonl >checked || check_status=$?
    if ((check_status == 1)); then
        cat checked
        echo "compare.sh: that trace came from: reseal ${fuzz[*]}" >&2
        exit 1
    fi
    ((check_status == 0)) || fail "the checker failed on the trace of: reseal ${fuzz[*]}"
    ((fuzz_status == 0)) || fail "the model agreed, but reseal ${fuzz[*]} found: $(grep VIOLATION fuzz.log)"
    cat checked >>counts
}

totals() {
    awk '!($1 in total) { names[++count] = $1 }
        { total[$1] += $2 }
        END { for (i = 1; i <= count; i++) print names[i], total[names[i]] }' counts
}

compared=0
for ((seed = ${SEED:-0}; compared < wanted; seed++)); do
    for subject in "${subjects[@]}"; do
        compare "$subject" "$seed"
    done
    compared=$(totals | awk '$1 == "events" { print $2 }')
    echo "compare.sh: $compared events agree, after seed $seed" >&2
done

totals
unreached=$(totals | awk '$2 == 0 { printf " %s", $1 }')
[[ -z $unreached ]] || fail "no case came to these, so compare more events:$unreached"
echo "The model and the kernel agreed on all $compared events."
