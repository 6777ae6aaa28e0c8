#!/usr/bin/env bash
# Breaks a copy of the kernel in several ways, and expects `reseal fuzz` to catch each from its own books.
#
#   RESEAL_BIN=PATH sabotage.sh
set -euo pipefail
reseal=$(realpath "$RESEAL_BIN")
cd "$(dirname "$0")/../.."
project=$PWD
cache=${XDG_CACHE_HOME:-$HOME/.cache}/reseal
copy=$cache/sabotage
rm -rf "$copy" && mkdir -p "$copy"
git ls-files -z -- . ':!vectors/format-1' ':!guest-abi/js' | xargs -0 cp --parents -t "$copy"
cd "$copy"

caught() {
    local kind=$1 file=kernel/src/$2 report
    sed -i "$3" "$file"
    ! cmp -s "$file" "$project/$file" || { echo "the sabotage no longer fits $file" >&2 && exit 1; }
    CARGO_TARGET_DIR=$cache/sabotage-target CARGO_PROFILE_GUEST_LTO=false CARGO_PROFILE_GUEST_CODEGEN_UNITS=16 guest-abi/build.sh 2>build.log
    rm -f fuzz-*.json
    # This guest has a tool of its own, so the native kernel is not there to give the fault away.
    local fuzz=("$reseal" fuzz "$subject" --guest examples/custom-guest/guest.wasm)
    report=$("${fuzz[@]}" --cases 2000 2>/dev/null || true)
    grep "^VIOLATION ($kind)" <<<"$report" || { echo "not caught: $3" >&2 && echo "$report" >&2 && exit 1; }
    report=$("${fuzz[@]}" --reproduce fuzz-*.json || true)
    grep -q "^VIOLATION ($kind)" <<<"$report"
    cp "$project/$file" "$file"
}

subject=host/tests/every-feature.toml
# A write's release asserts its permission, so this breaks the one function that both the rule and the assertion call.
caught approval definition.rs 's/permission(tool.effect, tool.ask)/permission(tool.effect, false)/'
caught budget activation/budget.rs 's/found <= self.allowed(limit)/found <= self.allowed(limit) + 1/'
caught memory memory/working.rs 's/for (name, change) in effective {/for (name, change) in effective.into_iter().take(1) {/'
caught approval status.rs 's/self.released_here.contains(&id)/true/'
caught limit activation/judge.rs 's/let depth = self.definition.limits.allowed(Limit::JsonDepth);/let depth = self.definition.limits.allowed(Limit::JsonDepth) + 1;/'

echo '{"op": "open", "run": "outside", "ask": ["pay"]}' | "$reseal" drive >/dev/null
subject=--run=outside
caught approval activation/program.rs 's/Permission::NeedsApproval if !call.approved/Permission::NeedsApproval if false/'
