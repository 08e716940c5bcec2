#!/usr/bin/env bash
# Runs an open network on eight hosts, each a network namespace, through lost nodes, a partition and slow links.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=../../scripts/env.sh
source "$(dirname "${BASH_SOURCE[0]}")/../../scripts/env.sh"

if ((EUID != 0)); then
  say "Skipped tests/hosts: making network namespaces needs root."
  exit 0
fi
SHERD=$(realpath -m "${SHERD:-$(sherd_binary)}")
export SHERD
[[ -x $SHERD ]] || fail "$SHERD is not there: build it with \`cargo build --release\`, or name a binary in SHERD"
ensure_packages iproute2 iputils-ping jq nftables vde-switch vde-wirefilter

WORK=$(mktemp -d)
cd "$WORK"
# The scenarios get a network, mounts and process ids of their own. Nothing leads out of that network, no name in it
# can clash with another run's, and the kernel removes all of it when their shell ends, even if this one is killed.
setpriv --pdeathsig KILL unshare --net --mount --pid --mount-proc --kill-child bash "$ROOT/tests/hosts/scenarios.sh" &
sandbox=$!
trap 'kill -KILL "$sandbox"; rm -rf "$WORK"; exit 130' INT TERM
wait "$sandbox" || fail "the nodes' logs are in $WORK"
rm -rf "$WORK"
