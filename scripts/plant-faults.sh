#!/usr/bin/env bash
# Shows that the simulator bites: removes one rule at a time from a copy of the source, and expects a check to fail.
#
#   scripts/plant-faults.sh [SEEDS [FAULT...]]   counts the seeds that notice each fault (100)
#   scripts/plant-faults.sh --quick              stops at the first that does
#
# The copy is built once, with every fault behind a switch. It is kept in $SCRATCH.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=env.sh
source "$(dirname "${BASH_SOURCE[0]}")/env.sh"

SCRATCH=${SCRATCH:-$CACHE/planted-faults}
seeds=(--seeds "${1:-100}")
[[ ${1:-} != --quick ]] || seeds=(--seeds 100 --fail-fast)
faults=()
declare -A caught_by

# fault NAME [TEST]
# Starts a fault, which that test of the simulator must notice, or else some seed.
fault() {
  faults+=("$1")
  caught_by[$1]=${2:-}
}

# edit FILE OLD NEW
# In NEW, PLANTED says whether the latest fault is switched on, and (&) stands for (OLD).
edit() {
  local text new=${3//PLANTED/"sherd_primitives::planted(\"${faults[-1]}\")"}
  text=$(<"$SCRATCH/new/$1")
  [[ $text == *"$2"* ]] || fail "$1 no longer holds \`$2\`; update this script"
  new=${new//'(&)'/"($2)"}
  printf '%s\n' "${text/"$2"/"$new"}" >"$SCRATCH/new/$1"
}

# skip FILE CONDITION
# Makes a condition false.
skip() { edit "$1" "$2" '(!PLANTED && (&))'; }

# allow FILE CONDITION
# Makes a condition true.
allow() { edit "$1" "$2" '(PLANTED || (&))'; }

rm -rf "$SCRATCH/new"
mkdir -p "$SCRATCH/new"
cp -R "$ROOT"/{Cargo.toml,Cargo.lock,primitives,pow,consensus,shard,storage,node,testnet} "$SCRATCH/new"
# Under another version, the copy shares the built libraries and none of sherd's own crates.
sed -i 's/^version = "\(.*\)"$/version = "\1-planted"/' "$SCRATCH/new/Cargo.toml"
cat >>"$SCRATCH/new/primitives/src/lib.rs" <<'RUST'
extern crate self as sherd_primitives;
/// Whether this fault is switched on.
pub fn planted(fault: &str) -> bool {
    static FAULT: std::sync::LazyLock<String> = std::sync::LazyLock::new(|| std::env::var("FAULT").unwrap_or_default());
    *FAULT == fault
}
RUST

# shellcheck source-path=SCRIPTDIR source=faults.sh
source "$ROOT/scripts/faults.sh"
(($# < 2)) || faults=("${@:2}")

# Only files that changed are replaced, so that cargo rebuilds no more than it must.
(cd "$SCRATCH/new" && find . -type f) | while read -r file; do
  cmp -s "$SCRATCH/new/$file" "$SCRATCH/source/$file" || install -D -m 644 "$SCRATCH/new/$file" "$SCRATCH/source/$file"
done
prepare_build
target=$(dirname "$(dirname "$(sherd_binary)")")
cd "$SCRATCH/source"
built=$(cargo build --release --workspace --target-dir "$target" --bin sherd-simulator --test simulator \
  --message-format json-render-diagnostics 2>../build.log) || fail "the copy does not build: $(tail -n 40 ../build.log)"
simulator=$(sed -n 's|.*"executable":"\([^"]*/sherd-simulator\)".*|\1|p' <<<"$built")
tests=$(sed -n 's|.*"executable":"\([^"]*/deps/simulator-[^"]*\)".*|\1|p' <<<"$built")

missed=()
for name in "${faults[@]}"; do
  [[ -v caught_by[$name] ]] || fail "no fault is called $name"
  check=("$simulator" "${seeds[@]}" --threads "$(nproc)")
  [[ -z ${caught_by[$name]} ]] || check=("$tests" "${caught_by[$name]}")
  if FAULT=$name "${check[@]}" >"../$name.log" 2>&1; then missed+=("$name"); fi
  printf '%-24s %s\n' "$name" "$(grep -E 'seeds failed|^test .* \.\.\. ' "../$name.log" | head -n 1)"
done
((${#missed[@]} == 0)) || fail "nothing noticed ${missed[*]}; the logs are in $SCRATCH"
