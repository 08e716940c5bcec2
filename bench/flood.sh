#!/usr/bin/env bash
# Times a wallet's reads and single sends, first alone and then while another client floods the same RPC port.
# Usage: bench/flood.sh [FLAG OF sherd testnet up...]
set -euo pipefail

# The wallet sends and reads RATE times a second each, for DURATION seconds.
RATE=${RATE:-20} DURATION=${DURATION:-10}
# The flood must outlast the wallet. It has no window, so only the node holds it back.
FLOOD_TRANSFERS=${FLOOD_TRANSFERS:-600000} FLOOD_BATCH=${FLOOD_BATCH:-1000} FLOOD_CONNECTIONS=${FLOOD_CONNECTIONS:-16}

# shellcheck source-path=SCRIPTDIR source=lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/lib.sh"
LOADER=${LOADER:-$SHERD}

# client ACCOUNT [FLAG...]
# Becomes `sherd bench`, so it needs a subshell. Each client pays from an account of its own.
client() {
  SHERD_PRIVATE_KEY=$(manifest ".accounts[$1].private_key") \
    exec timeout --foreground "$STEP_LIMIT" "$LOADER" bench --rpc "$(manifest .rpc)" --json "${@:2}"
}

# Its senders are few enough to be funded in one small request, and with many connections no send waits for another.
wallet() {
  (client 0 --latency --rate "$RATE" --reads "$RATE" --transfers $((RATE * DURATION)) --senders 16 --connections 256) \
    2>"$WORK/wallet.log" || fail "the wallet failed: $(tail -n 1 "$WORK/wallet.log")"
}

progress() { call "$(manifest .rpc)" sherd_status | jq .total_transfers; }

fresh_testnet "$@"
say "Timing the wallet alone"
wallet >"$WORK/alone"

say "Signing the flood"
client 1 --transfers "$FLOOD_TRANSFERS" --window "$FLOOD_TRANSFERS" --batch "$FLOOD_BATCH" \
  --connections "$FLOOD_CONNECTIONS" >/dev/null 2>"$WORK/flood.log" &
flood=$!
# The flood reports each second.
until grep -qs ' s: .* final' "$WORK/flood.log"; do
  kill -0 "$flood" 2>/dev/null || fail "the flood ended early: $(tail -n 1 "$WORK/flood.log")"
  sleep 0.1
done

say "Timing the wallet in the flood"
before=$(progress) began=$(date +%s%3N)
wallet >"$WORK/flooded"
rate=$((($(progress) - before) * 1000 / ($(date +%s%3N) - began)))
if grep -q '^Verifying' "$WORK/flood.log" || ! kill "$flood" 2>/dev/null; then
  fail "the flood ended before the wallet did, so raise FLOOD_TRANSFERS. It said: $(tail -n 1 "$WORK/flood.log")"
fi

jq --raw-output --slurp '
  def tenths: . * 10 | round / 10;
  ["ms", "alone median", "99%", "flooded median", "99%", "ratio of medians", "of 99%"],
  ((["read", "read_latency"], ["answer to a send", "answer_latency"], ["send to final", "latency"]) as [$name, $field]
    | map(.[$field] | .p50_ms, .p99_ms) | [$name] + (. + [.[2] / .[0], .[3] / .[1]] | map(tenths)))
  | @tsv' "$WORK/alone" "$WORK/flooded" | table
echo "In the flood, $rate transfers a second were final, and $(jq .refusals "$WORK/flooded") of the wallet's were refused."
