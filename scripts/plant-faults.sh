#!/usr/bin/env bash
# Shows that the simulator bites: plants one fault at a time in a copy of the source, and counts the seeds that fail.
# Usage: scripts/plant-faults.sh [SEEDS [FAULT...]]. The copy and its build are kept in $SCRATCH.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=env.sh
source "$(dirname "${BASH_SOURCE[0]}")/env.sh"

SEEDS=${1:-200}
FAULTS=("${@:2}")
((${#FAULTS[@]})) || FAULTS=(none small_quorum ignored_lock unsynced_vote unsynced_report double_merge no_batch_check)
SCRATCH=${SCRATCH:-$CACHE/planted-faults}
edited=()

# edit FILE OLD NEW
edit() {
  local file=$SCRATCH/crates/$1 text
  text=$(<"$file")
  [[ $text == *"$2"* ]] || fail "crates/$1 no longer holds \`$2\`; update this script"
  printf '%s\n' "${text/"$2"/"$3"}" >"$file"
  edited+=("$1")
}

# Syncs the vote record only before messages that match a pattern.
sync_only_before() {
  edit core/src/seat/mod.rs 'fx.write_synced(Write::put(Table::Votes' 'fx.write(Write::put(Table::Votes'
  edit core/src/seat/mod.rs 'match output {' "use sherd_consensus::Message::*;
    fx.step.sync |= matches!(&output, Output::Send(_, $1));
    match output {"
}

plant() {
  case $1 in
  none) ;;
  small_quorum) edit primitives/src/committee.rs 'self.weight - self.tolerance()' 'self.weight - self.tolerance() - 1' ;;
  ignored_lock)
    edit consensus/src/replica/view_change.rs 'idle && self.required_block()' 'false && self.required_block()'
    edit consensus/src/replica/normal.rs 'due && free_choice' 'due && (true || free_choice)'
    edit consensus/src/replica/normal.rs 'match required {' 'match required.filter(|_| false) {'
    ;;
  unsynced_vote) sync_only_before 'Report(_)' ;;
  unsynced_report) sync_only_before 'Proposal(_) | Vote(_) | Certificate { .. }' ;;
  double_merge)
    edit directory/src/merge.rs 'changes.append(&mut later);' 'changes.append(&mut later);
      let again = microblocks.iter().skip(2).take(1).flat_map(|third| &third.delta.credits);
      changes.extend(again.map(|credit| (credit.address, Change::Credit(&credit.amount))));'
    ;;
  no_batch_check)
    edit shard/src/batch.rs 'crypto.check_transfers(&parts.concat(), rules)' \
      'parts.concat().into_iter().map(|part| Transfer::read(part, rules)).collect::<Result<Vec<_>, _>>()'
    ;;
  *) fail "no fault is called $1" ;;
  esac
}

# Copies get today's date, so cargo never mistakes an earlier run's planted build for a clean one.
mkdir -p "$SCRATCH"
rm -rf "$SCRATCH/crates" "$SCRATCH/clean"
cp -R "$ROOT"/{Cargo.toml,Cargo.lock,crates} "$SCRATCH"
cp -R "$SCRATCH/crates" "$SCRATCH/clean"
cd "$SCRATCH"
export CARGO_TARGET_DIR=$SCRATCH/target CARGO_INCREMENTAL=1 RUSTFLAGS=--cap-lints=allow

missed=0
for fault in "${FAULTS[@]}"; do
  plant "$fault"
  cargo build --quiet --release -p sherd-simulator --bin sherd-simulator
  passed=yes
  target/release/sherd-simulator --seeds "$SEEDS" >"$fault.log" 2>&1 || passed=no
  printf '%-16s %s\n' "$fault" "$(grep 'seeds failed' "$fault.log")"
  [[ $fault:$passed == none:yes || ($fault != none && $passed == no) ]] || missed=1
  while ((${#edited[@]})); do
    cp "clean/${edited[0]}" "crates/${edited[0]}"
    edited=("${edited[@]:1}")
  done
done
((missed == 0)) || fail "a fault went unnoticed, or the clean source failed; the logs are in $SCRATCH"
