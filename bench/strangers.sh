#!/usr/bin/env bash
# Starts a default testnet, keeps 500 strangers at one of its miners, and reports how that node fares.
# Build first: cargo build --release --workspace --bin sherd --example strangers
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=../scripts/env.sh
source "$(dirname "${BASH_SOURCE[0]}")/../scripts/env.sh"
SHERD=${SHERD:-$(sherd_binary)}
STRANGERS=${STRANGERS:-$(dirname "$SHERD")/examples/strangers}
COUNT=${COUNT:-500} DURATION=${DURATION:-40}
[[ -x $SHERD && -x $STRANGERS ]] || fail "run \`cargo build --release --workspace --bin sherd --example strangers\` first"
ensure_command jq jq
ulimit -n 4096

work=$(mktemp -d)
started=()
finish() {
  kill "${started[@]}" 2>/dev/null || true
  "$SHERD" testnet down --dir "$work/net" >/dev/null
  rm -rf "$work"
}
trap finish EXIT
now() { date +%s%3N; }

"$SHERD" testnet up --dir "$work/net" --detach --rpc-port 0 --epoch 15s >/dev/null
manifest() { jq --raw-output "$1" "$work/net/network.json"; }
read -r pid rpc address < <(manifest '.nodes | map(select(.lookup | not))[-1] | "\(.pid) \(.rpc) \(.address)"')
status() { "$SHERD" status --rpc "$rpc" --json | jq --raw-output "$1"; }
progress() { status '"epoch \(.epoch), height \(.height), \(.view_changes) view changes, \(.peers) peers, seats: \(.seats | length)"'; }
peak_megabytes() { awk '/VmHWM/ { print int($2 * 1024 / 1e6) }' "/proc/$pid/status"; }

# has_a_block LOG
has_a_block() {
  local url
  url=$(grep -s -o -m 1 'http://[0-9.:]*' "$1") && [[ $("$SHERD" status --rpc "$url" --json | jq '.height > 0') == true ]]
}

echo "before: $(progress), $(peak_megabytes) MB"
"$STRANGERS" "$address" "$COUNT" "$DURATION" &
started+=($!)
end=$((SECONDS + DURATION - 5)) slowest=0 round=0
while sleep 3 && ((SECONDS < end)); do
  # A new node that knows only the crowded one. It has been admitted once it has a block.
  round=$((round + 1)) began=$(now)
  "$SHERD" node --data "$work/new-$round" --join "$(manifest .genesis)" --bootnode "$address" \
    --listen /ip4/127.0.0.1/tcp/0 --rpc-port 0 &>"$work/new-$round.log" &
  started[1]=$!
  until has_a_block "$work/new-$round.log"; do
    ((SECONDS < end + 5)) || fail "newcomer $round got no chain"
    sleep 0.05
  done
  joined=$(($(now) - began))
  slowest=$((joined > slowest ? joined : slowest))
  kill "${started[1]}"

  began=$(now)
  "$SHERD" testnet fund --dir "$work/net" 0x00000000000000000000000000000000000000aa 1 >/dev/null
  echo "a newcomer had the chain in $joined ms, a transfer was final in $(($(now) - began)) ms; $(progress)"
  [[ $(status '.seats != []') == true ]] || fail "the node lost its seats"
done
wait "${started[0]}"
echo "after: $(progress); at most $(peak_megabytes) MB, and $slowest ms for a newcomer"
(($(peak_megabytes) < 500 && slowest < 2000)) || fail "the limits are 500 MB and 2000 ms"
