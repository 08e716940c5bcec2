#!/usr/bin/env bash
# Times each method that a running lookup node lists in rpc.discover, one call at a time on one connection.
# Fill the chain with `sherd bench` first. The methods that send or subscribe are left out.
#
#   bench/methods.sh [URL]
#
# CALLS  how often each method is called (21)
# ID     the final transfer to ask about, along with its sender and block (the latest)
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

rpc=${1:-http://127.0.0.1:4201}
CALLS=${CALLS:-21}

status=$(call "$rpc" sherd_status) || fail "no node answers at $rpc: start a testnet, or give its URL"
id=${ID:-$(call "$rpc" GetRecentTransactions | jq -r '.TxnHashes[0] // empty')}
[[ -n $id ]] || fail "the chain has no recent transfer: run \`sherd bench\` first, or set ID"
transfer=$(call "$rpc" eth_getTransactionByHash "[\"$id\"]")
block=$(call "$rpc" sherd_getBlock "[$(($(jq -r .blockNumber <<<"$transfer")))]")
say "The chain has $(jq .total_transfers <<<"$status") transfers, and the block asked about has $(jq .transfers <<<"$block")."

# One request a line. Optional parameters are left out, and the others are filled in by name.
call "$rpc" rpc.discover | jq -c --argjson transfer "$transfer" --argjson block "$block" '
  .methods[] | .name as $method | select($method | test("CreateTransaction|sendRaw|subscribe") | not)
  | {id: $transfer.hash, address: $transfer.from, call: {to: $transfer.to}, height: $block.height, epoch: $block.epoch,
     block: (if $method | test("Hash") then $block.hash else $transfer.blockNumber end),
     index: $transfer.transactionIndex, count: 10, page: 1, shard: 0} as $values
  | {jsonrpc: "2.0", id: 0, $method, params: [.params[] | select(.required) | $values[.name]]}' >"$WORK/requests"

targets=()
for ((count = 0; count < CALLS; count++)); do targets+=(--output "$WORK/reply" "$rpc"); done

{
  printf 'method\tleast ms\tmedian ms\tmost ms\treply bytes\n'
  while read -r request; do
    # The time to connect is not the method's.
    post "${targets[@]}" --write-out '{"end": %{time_total}, "start": %{time_pretransfer}}' <<<"$request" >"$WORK/times"
    jq -rs --argjson request "$request" --rawfile reply "$WORK/reply" '
      map((.end - .start) * 1e5 | round / 100) | sort
      | [$request.method, .[0], .[length / 2 | floor], .[-1], ($reply | length), ($reply | fromjson.error.message // empty)[:60]]
      | @tsv' "$WORK/times"
  done <"$WORK/requests"
} | table
