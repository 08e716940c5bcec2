#!/usr/bin/env bash
# Times a new node that joins by snapshot, then a new lookup node that replays and indexes the whole chain.
# Fill the chain with `sherd bench` first.
#
#   bench/sync.sh [URL]
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

rpc=${1:-http://127.0.0.1:4201}
status=$(call "$rpc" sherd_status) || fail "no node answers at $rpc: start a testnet, or give its URL"
say "The chain has $(jq -r '"\(.height) blocks, \(.total_transfers) transfers and \(.accounts) accounts"' <<<"$status")."

has_reached() { call "$1" sherd_status | jq -e --argjson height "$2" '.indexed_height >= $height'; }

# join NAME [FLAG...]
join() {
  local port height began pid deadline=$((SECONDS + STEP_LIMIT))
  port=$(free_port)
  height=$(call "$rpc" sherd_status | jq .height)
  began=$(date +%s%3N)
  "$SHERD" node --join "$rpc" --data "$WORK/$1" --rpc-port "$port" --listen /ip4/127.0.0.1/tcp/0 "${@:2}" 2>"$WORK/log" &
  pid=$!
  until has_reached "http://127.0.0.1:$port" "$height" &>/dev/null; do
    { ((SECONDS < deadline)) && kill -0 "$pid"; } || fail "the node did not catch up: $(tail -n 3 "$WORK/log")"
    sleep 0.1
  done
  printf '%s\t%d\t%d\n' "$1" $(($(date +%s%3N) - began)) $(($(awk '/^VmHWM/ { print $2 }' "/proc/$pid/status") / 1024))
  kill "$pid"
  wait "$pid"
}

printf 'joining by\tms\tpeak MB\n' >"$WORK/results"
join snapshot >>"$WORK/results"
join replay --lookup >>"$WORK/results"
table <"$WORK/results"
