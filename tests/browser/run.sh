#!/usr/bin/env bash
# The web page in Chromium, /metrics, /health and the light client, all against one real testnet. Then the page
# and /metrics of a Raft network.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=../../scripts/env.sh
source "$(dirname "${BASH_SOURCE[0]}")/../../scripts/env.sh"
cd "$ROOT/tests/browser"

# Debian's package is only unpacked, since installing it would start a Prometheus server.
ensure_promtool() {
  PATH=$PATH:$CACHE/promtool/usr/bin
  has promtool && return
  has apt-get || fail "promtool is missing: install Prometheus, then run this again"
  local package=prometheus
  if apt-cache show promtool 2>/dev/null | grep -q '^Package:'; then package=promtool; fi
  (cd "$WORK" && apt-get -qq download "$package") || fail "cannot download $package: run apt-get update, then this again"
  dpkg-deb --extract "$WORK/$package"_*.deb "$WORK/promtool"
  mkdir -p "$CACHE/promtool/usr/bin"
  mv "$WORK/promtool/usr/bin/promtool" "$CACHE/promtool/usr/bin/"
}

export SHERD=${SHERD:-$(sherd_binary)}
WORK=$(mktemp -d)
export TESTNET=$WORK/testnet
trap '[[ ! -d $TESTNET ]] || "$SHERD" testnet down --dir "$TESTNET" >/dev/null; rm -rf "$WORK"' EXIT

ensure_command npm nodejs npm
ensure_command chromium chromium
ensure_promtool
[[ node_modules/.package-lock.json -nt package-lock.json ]] || npm ci --no-audit --no-fund --silent
npm run --silent check

# The epoch outlasts the tests, so that no reshuffle moves the members they stop.
"$SHERD" testnet up --detach --rpc-port 0 --epoch 10m --dir "$TESTNET" >/dev/null
# The page's tests come last, since they halt the chain.
node --test-reporter spec light-client.test.js
node --test-reporter spec page.test.js

"$SHERD" testnet reset --dir "$TESTNET" >/dev/null
"$SHERD" testnet up --detach --rpc-port 0 --consensus raft --dir "$TESTNET" >/dev/null
node --test-reporter spec raft.test.js
