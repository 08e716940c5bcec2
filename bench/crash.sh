#!/usr/bin/env bash
# Kills nodes at random under load, and shows that no acknowledged transfer is lost and that no node needs repair.
#
#   bench/crash.sh [FLAGS OF sherd testnet up]
#
# KILLS  how many times to send SIGKILL: to one node, to the entry node, to three nodes, to all other nodes, or to
#        all at once (200)
# RATE   plain transfers a second, beside a fifth as many calls (1000)
# SEED   repeats a run's choice of victims and pauses
# KEEP   set it to keep the chains and logs
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

KILLS=${KILLS:-200}
RATE=${RATE:-1000}
SEED=${SEED:-$RANDOM}
# Each `sherd bench` lasts this long if nothing holds it up. It then verifies every sender, and the next one starts.
LOAD_SECONDS=10
CALLS=(swap transfer compute)
# The process of each load: 0 sends plain transfers, and 1 calls.
loads=()
call_runs=0

# start_load NUMBER
# It sends a transfer again only if no reply came, so the network alone must finish what it acknowledged.
start_load() {
  local log=$WORK/load-$1.log rate=$RATE kind=(--senders 200)
  if (($1 == 1)); then
    rate=$(((RATE + 4) / 5))
    kind=(--senders 40 --call "${CALLS[call_runs++ % ${#CALLS[@]}]}")
  fi
  : >"$log"
  SHERD_PRIVATE_KEY=$(manifest ".accounts[$1].private_key") timeout "$STEP_LIMIT" "$SHERD" bench --rpc "$rpc" \
    --rate "$rate" --transfers $((rate * LOAD_SECONDS)) "${kind[@]}" --batch 20 --record "$WORK/acknowledged" \
    >/dev/null 2>>"$log" &
  loads[$1]=$!
  await "the load to start" grep -qE '^(Sending|error)' "$log"
}

finish_load() { wait "${loads[$1]}" || fail "the load failed with SEED=$SEED: $(tail -n 1 "$WORK/load-$1.log")"; }

require_all_running() {
  # This brings the process ids in network.json up to date.
  testnet status >/dev/null
  local dead
  dead=$(manifest 'first(.nodes[] | select(.pid == null)).log')
  [[ -z $dead ]] || fail "a node stopped by itself with SEED=$SEED. $dead ends with: $(tail -n 5 "$dead")"
}

# choose_victims NUMBER
# Every ten kills include the entry node alone, three nodes, all but the entry node, and all nodes.
choose_victims() {
  case $(($1 % 10)) in
    3) victims=(lookup) ;;
    6) victims=("${names[RANDOM % ${#names[@]}]}" "${names[RANDOM % ${#names[@]}]}" "${names[RANDOM % ${#names[@]}]}") ;;
    # A single Raft member is the entry node too.
    7) victims=("${others[@]:-lookup}") ;;
    9) victims=("${names[@]}") ;;
    *) victims=("${names[RANDOM % ${#names[@]}]}") ;;
  esac
}

pause() { sleep "0.$((RANDOM % 10))$((RANDOM % 10))"; }

crash() {
  local name pids=()
  for name in "$@"; do pids+=("$(manifest ".nodes[] | select(.name == \"$name\").pid")"); done
  # A name that was drawn twice may be gone by its second turn.
  kill -KILL "${pids[@]}" 2>/dev/null || true
  for name in "$@"; do testnet stop "$name" --kill >/dev/null; done
  pause
  for name in "$@"; do testnet start "$name" >/dev/null; done
}

is_indexed() { call "$rpc" sherd_status | jq -e --argjson height "$1" '.indexed_height >= $height'; }

# Prints how many of the ids on standard input the node shows in a final block.
count_final() {
  local batch
  jq -Rnc '[inputs] | range(0; length; 1000) as $at | .[$at:$at + 1000] | to_entries
    | map({jsonrpc: "2.0", id: .key, method: "GetTransactionStatus", params: [.value]})' |
    while read -r batch; do post "$rpc" <<<"$batch"; done |
    jq -n '[inputs[].result | select(.modificationState == 2 and .status == 3) | 1] | length'
}

flags=("$@")
[[ $* == *--epoch* ]] || flags+=(--epoch 10s)
fresh_testnet "${flags[@]}"
rpc=$(manifest .rpc)
mapfile -t names < <(manifest '.nodes[].name')
mapfile -t others < <(manifest '.nodes[] | select(.lookup | not).name')
say "SEED=$SEED"
RANDOM=$SEED

for load in 0 1; do start_load "$load"; done
for ((number = 1; number <= KILLS; number++)); do
  for load in 0 1; do
    kill -0 "${loads[load]}" 2>/dev/null || { finish_load "$load" && start_load "$load"; }
  done
  pause
  require_all_running
  choose_victims "$number"
  say "Kill $number of $KILLS: ${victims[*]}"
  crash "${victims[@]}"
done
for load in 0 1; do finish_load "$load"; done

say "Checking that all nodes agree"
require_all_running
bounded "$SHERD" bench --dir "$NET" --transfers 100 --senders 10 >/dev/null 2>"$WORK/load.log" ||
  fail "$(tail -n 1 "$WORK/load.log")"

say "Looking up every acknowledged transfer"
await "the lookup node's index" is_indexed "$(call "$rpc" sherd_status | jq .height)"
acknowledged=$(wc -l <"$WORK/acknowledged")
final=$(count_final <"$WORK/acknowledged")
((acknowledged > 0 && final == acknowledged)) || fail "only $final of $acknowledged acknowledged transfers are final"

testnet down >/dev/null
audit=$(bounded "$SHERD" audit --data "$(manifest '.nodes[] | select(.lookup).data')" --json)
jq -e '.transfers_to_index == 0' <<<"$audit" >/dev/null || fail "the audit could not check every transfer: $audit"
echo "After $KILLS kills, all $acknowledged acknowledged transfers and calls are final and all ${#names[@]} nodes agree."
jq -r '"The audit passed \(.height) blocks, \(.hand_overs) hand-overs and \(.transfers) transfers."' <<<"$audit"
