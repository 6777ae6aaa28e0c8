#!/usr/bin/env bash
# Breaks a copy of the kernel in several ways. `reseal fuzz` must catch a fault from its own books, and the Lean model
# must disagree with each kernel that breaks a rule which it covers.
#
#   RESEAL_BIN=PATH sabotage.sh
set -euo pipefail
source "$(dirname "$0")/command.sh"
cd "$(dirname "$0")/../.."
project=$PWD
cache=${XDG_CACHE_HOME:-$HOME/.cache}/reseal
copy=$cache/sabotage
rm -rf "$copy" && mkdir -p "$copy"
git ls-files -z -- . ':!vectors/format-*' ':!guest-abi/js' | xargs -0 cp --parents -t "$copy"
cd "$copy"

# This guest has a tool of its own, so the native kernel is not there to give the fault away.
guest=examples/custom-guest/guest.wasm

# Builds the guest with one edit to a file of the kernel.
sabotage() {
    local file=kernel/src/$1
    edit=$2
    sed -i "$edit" "$file"
    ! cmp -s "$file" "$project/$file" || { echo "the sabotage no longer fits $file" >&2 && exit 1; }
    CARGO_TARGET_DIR=$cache/sabotage-target CARGO_PROFILE_GUEST_LTO=false CARGO_PROFILE_GUEST_CODEGEN_UNITS=16 \
        CARGO_PROFILE_GUEST_INCREMENTAL=true guest-abi/build.sh 2>build.log || { cat build.log >&2 && exit 1; }
    cp "$project/$file" "$file"
}

not_caught() {
    printf 'not caught: %s\n%s\n' "$edit" "$1" >&2
    exit 1
}

fuzzer_finds() {
    local kind=$1 subject=${2:-host/tests/every-feature.toml} report
    local fuzz=("$RESEAL_BIN" fuzz "$subject" --guest "$guest")
    rm -f fuzz-*.json
    report=$("${fuzz[@]}" --cases 2000 2>/dev/null || true)
    grep "^VIOLATION ($kind)" <<<"$report" || not_caught "$report"
    report=$("${fuzz[@]}" --reproduce fuzz-*.json || true)
    grep -q "^VIOLATION ($kind)" <<<"$report"
}

# A fault on a rare path needs more events than the default.
model_disagrees() {
    local events=${1:-10000} report
    report=$("$project/kernel/model/compare.sh" "$events" --guest "$guest" 2>&1 || true)
    grep -m 1 -o '^DISAGREEMENT.\{0,100\}' <<<"$report" || not_caught "$report"
}

echo '{"op": "open", "run": "outside", "ask": ["pay"]}' | "$RESEAL_BIN" drive >/dev/null

# Modes and approvals. A write's release asserts its permission, so these break what both the rule and the assertion call.
sabotage definition.rs 's/permission(tool.effect, tool.ask)/permission(tool.effect, false)/'
fuzzer_finds approval
model_disagrees
sabotage spec.rs 's/Self::Chat if effect != Effect::Read => Permission::Refused/Self::Chat if false => Permission::Refused/'
model_disagrees
sabotage activation/program.rs 's/Permission::NeedsApproval if !call.approved/Permission::NeedsApproval if false/'
fuzzer_finds approval --run=outside
model_disagrees

# A write runs again after a restart, or in a fork.
sabotage status.rs 's/self.released_here.contains(&id)/true/'
fuzzer_finds approval
model_disagrees
sabotage activation/calls.rs 's/matches!(self, Self::Queued | Self::Released) &&/self == Self::Released \&\&/'
model_disagrees 100000

# A budget allows one too many.
sabotage activation/budget.rs 's/found <= self.allowed(limit)/found <= self.allowed(limit) + 1/'
fuzzer_finds budget
model_disagrees

# A stale event is refused, but counted.
sabotage agent.rs 's/return Err(Error::Stale {/self.checkpoint.spent.model += 1; &/'
model_disagrees

# A run stays halted.
sabotage activation/episode.rs '/fn handle_resume/,/^    }/s/self.next.halt = None;//'
model_disagrees

# The model leaves out memory and the limits on JSON.
sabotage memory/working.rs 's/for (name, change) in effective {/for (name, change) in effective.into_iter().take(1) {/'
fuzzer_finds memory
sabotage activation/judge.rs 's/allowed(Limit::JsonDepth);/allowed(Limit::JsonDepth) + 1;/'
fuzzer_finds limit
