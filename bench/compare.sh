#!/usr/bin/env bash
# Puts anvil, one committee and the default testnet under the same load, in turn, and prints medians and ratios.
#
#   bench/compare.sh [FLAGS OF sherd bench]
#
# ROUNDS  how often each is run, on a new chain every time (3)
# LOAD    a shell command to run in place of `sherd bench`. It gets the endpoint in $RPC and a funded key in
#         $SHERD_PRIVATE_KEY, and must end by printing a line of JSON with a "tps" field
set -euo pipefail
shopt -s inherit_errexit
# shellcheck source-path=SCRIPTDIR source=lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

ROUNDS=${ROUNDS:-3}
ANVIL_VERSION=1.7.1
# The fastest settings that we found for it.
ANVIL_FLAGS=(-q --block-time 1 --gas-limit 100000000000 --slots-in-an-epoch 0 --prune-history --order fifo
  --transaction-block-keeper 1)
# The first of the accounts that every anvil starts with.
ANVIL_KEY=0xac0974bec39a17e36ba4a6b4d238ff944bacb478cbed5efcae784d7bf4f2ff80

set_load_flags "$@"

# Prints the path of anvil itself. npm's own launcher would stay in between and hide the process.
install_anvil() {
  local folder=$CACHE/anvil-$ANVIL_VERSION
  local binary="$folder/node_modules/@foundry-rs/anvil-*/bin/anvil"
  if ! compgen -G "$binary" >/dev/null; then
    ensure_command npm npm
    say "Fetching anvil $ANVIL_VERSION from npm into $folder"
    bounded npm install --silent --ignore-scripts --prefix "$folder" "@foundry-rs/anvil@$ANVIL_VERSION" >&2
  fi
  binary=$(compgen -G "$binary") || fail "npm has no anvil $ANVIL_VERSION for this system"
  chmod +x "$binary"
  echo "$binary"
}

# measure NAME URL KEY
measure() {
  local tps load=("$SHERD" bench --rpc "$2" --json "${flags[@]}")
  [[ -z ${LOAD:-} ]] || load=(bash -c "$LOAD")
  tps=$(RPC=$2 SHERD_PRIVATE_KEY=$3 bounded "${load[@]}" 2>"$WORK/load.log" | tail -n 1 | jq -e '.tps | round') ||
    fail "the load on $1 gave no figure: $(tail -n 3 "$WORK/load.log")"
  say "Round $round of $ROUNDS, $1: $tps a second"
  jq -nc --arg name "$1" --argjson tps "$tps" '{$name, $tps}' >>"$WORK/results"
}

measure_anvil() {
  local port pid
  port=$(free_port)
  "$anvil" --host 127.0.0.1 --port "$port" "${ANVIL_FLAGS[@]}" &
  pid=$!
  await "anvil to start" call "http://127.0.0.1:$port" eth_chainId
  measure "anvil $ANVIL_VERSION" "http://127.0.0.1:$port" "$ANVIL_KEY"
  kill "$pid"
  wait "$pid" || true
}

# measure_testnet NAME [FLAG...]
measure_testnet() {
  fresh_testnet "${@:2}"
  measure "$1" "$(manifest .rpc)" "$(manifest '.accounts[0].private_key')"
  testnet reset >/dev/null
}

anvil=$(install_anvil)
for ((round = 1; round <= ROUNDS; round++)); do
  measure_anvil
  measure_testnet "sherd, --shards 0" --shards 0
  measure_testnet "sherd, default testnet"
done

jq -rs '
  def median: sort | (.[length / 2 | floor] + .[(length - 1) / 2 | floor]) / 2;
  . as $all | [.[:3][].name as $name | {$name, runs: [$all[] | select(.name == $name).tps]}]
  | (.[0].runs | median) as $anvil
  | ["transfers a second", "median", "times anvil", "runs"],
    (.[] | [.name, (.runs | median | round), ((.runs | median) / $anvil * 100 | round / 100), (.runs | join(" "))])
  | @tsv' "$WORK/results" | table
