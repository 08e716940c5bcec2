# shellcheck shell=bash
# What the scripts in this folder share. Sourcing it makes a scratch folder, which goes with all that runs in it.

# shellcheck source-path=SCRIPTDIR source=../scripts/env.sh
source "$(dirname "${BASH_SOURCE[0]}")/../scripts/env.sh"
ensure_command jq jq
ensure_command curl curl

SHERD=${SHERD:-$(sherd_binary)}
[[ -x $SHERD ]] || fail "$SHERD is not there: build it with \`cargo build --release\`, or name a binary in SHERD"
# The most seconds that any one step may take.
STEP_LIMIT=${STEP_LIMIT:-900}
WORK=$(mktemp -d)
NET=$WORK/testnet

bounded() { timeout --foreground "$STEP_LIMIT" "$@"; }

# set_load_flags [FLAG...]
# Fills `flags` for the throughput load. With a block each second, anvil would wait on a smaller window.
set_load_flags() {
  flags=("$@")
  [[ $* == *--window* ]] || flags+=(--window 100000)
}

testnet() { bounded "$SHERD" testnet --dir "$NET" "$@"; }

# manifest FILTER
# Reads the testnet's network.json.
manifest() { jq -r "$1" "$NET/network.json"; }

# Stops what the script left in the background, and the testnet. With KEEP set, their files stay.
clean_up() {
  local job
  for job in $(jobs -p); do kill "$job" 2>/dev/null || true; done
  wait
  if [[ -n ${KEEP:-} ]]; then
    testnet down >&2
  else
    testnet reset >/dev/null
    rm -rf "$WORK"
  fi
}
trap clean_up EXIT
trap 'exit 130' INT TERM

# Prints an unused port below those that the system hands out, so that no connection takes it during a restart.
free_port() {
  local port
  until port=$((20000 + RANDOM % 12000)) && ! grep -qs ":$(printf %04X "$port") " /proc/net/tcp{,6}; do :; done
  echo "$port"
}

# fresh_testnet [FLAG...]
# Replaces the testnet with a new one, and waits until it is ready.
fresh_testnet() {
  testnet reset >/dev/null
  testnet up --detach --rpc-port "$(free_port)" "$@" >/dev/null
}

# post URL [CURL FLAG...]
# Sends standard input to a JSON-RPC endpoint.
post() {
  curl --silent --show-error --fail --max-time 60 --noproxy '*' -H 'Content-Type: application/json' --data-binary @- "$@"
}

# call URL METHOD [PARAMS]
# Prints one call's result, or fails with its error.
call() {
  post "$1" <<<"{\"jsonrpc\": \"2.0\", \"id\": 0, \"method\": \"$2\", \"params\": ${3:-[]}}" |
    jq -c 'if has("error") then error(.error.message) else .result end'
}

# await WHAT COMMAND...
# Repeats a command until it succeeds, for a minute at most.
await() {
  local deadline=$((SECONDS + 60))
  until "${@:2}" &>/dev/null; do
    ((SECONDS < deadline)) || fail "waited a minute for $1"
    sleep 0.1
  done
}

# Lines up tab-separated columns: the first to the left, and the rest to the right.
table() {
  awk -F '\t' '{ for (i = 1; i <= NF; i++) { cell[NR, i] = $i; if (length($i) > width[i]) width[i] = length($i) } count[NR] = NF }
    END { for (row = 1; row <= NR; row++) {
      for (i = 1; i <= count[row]; i++) printf (i == 1 ? "%-" : "  %") width[i] "s", cell[row, i]
      print "" } }'
}
