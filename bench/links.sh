#!/usr/bin/env bash
# Prints the curve of time to final against load for a testnet with slow links between its nodes, slow disks, or both.
# Usage: [RTT_MS=20] [SYNC_MS=2] bench/links.sh [FLAG OF sherd bench...]
set -euo pipefail

# The round trip between any two nodes, and the least time that a sync takes. With 0, each is left as it is.
RTT_MS=${RTT_MS:-0} SYNC_MS=${SYNC_MS:-0}
RATES=${RATES:-5,100,1000,4000}
# Flags of `sherd testnet up`.
read -ra layout <<<"${LAYOUT:-}"

here=$(dirname "${BASH_SOURCE[0]}")
# shellcheck source-path=SCRIPTDIR source=../scripts/env.sh
source "$here/../scripts/env.sh"
for setting in RTT_MS SYNC_MS; do
  [[ ${!setting} =~ ^(0|[1-9][0-9]{0,3})$ ]] || fail "$setting must be whole milliseconds below 10000, not '${!setting}'"
done

# Routes are changed only in a network namespace of the script's own, which the kernel removes when it ends.
namespace=$(readlink /proc/self/ns/net)
if [[ ${OUTER_NAMESPACE:-$namespace} == "$namespace" ]]; then
  ensure_command cc build-essential
  ensure_command ip iproute2
  ensure_command jq jq
  ensure_command curl curl
  unshare=(unshare --net)
  ((EUID == 0)) || unshare+=(--map-root-user)
  OUTER_NAMESPACE=$namespace SHERD=${SHERD:-$(sherd_binary)} exec "${unshare[@]}" bash "${BASH_SOURCE[0]}" "$@"
fi
ip link set lo up
# shellcheck source-path=SCRIPTDIR source=lib.sh
source "$here/lib.sh"

# Sends all of loopback's TCP through slow_link, which gives it back after half a round trip.
slow_links() {
  cc -O2 -o "$WORK/slow_link" "$here/slow_link.c"
  ip tuntap add slow mode tun
  ip link set slow txqueuelen 10000 up
  local settings=/proc/sys/net/ipv4/conf
  tee "$settings"/slow/{route_localnet,accept_local} <<<1 >/dev/null
  tee "$settings"/{all,slow}/rp_filter <<<0 >/dev/null
  "$WORK/slow_link" slow "$((RTT_MS * 5))e-1" &
  ip route add 127.0.0.1 dev slow src 127.0.0.1 table 100
  ip rule add priority 20 iif lo ipproto tcp table 100
  ip rule add priority 30 table local
  ip rule delete priority 0
}

# Clients have no delay.
exempt_rpc_ports() {
  local port
  for port in $(manifest '.nodes[].rpc | split(":")[-1]'); do
    ip rule add priority 10 dport "$port" table local
    ip rule add priority 10 sport "$port" table local
  done
}

# Holds the delay to what the kernel has measured on the connections between nodes.
check_links() {
  local port least
  least=$(for port in $(manifest '.nodes[].address | split("/")[4]'); do
    ss --tcp --info state established sport = ":$port"
  done | grep -oP 'minrtt:\K[0-9.]+' | sort -n | sed -n 1p) || fail "no two nodes are connected"
  ((${least%.*} >= RTT_MS)) || fail "two nodes have a round trip of only $least ms"
  say "The shortest round trip between two nodes was $least ms."
}

check_syncs() {
  local pid
  for pid in $(manifest '.nodes[].pid'); do
    [[ -e $WORK/synced/$pid ]] || fail "the syncs of process $pid were not slowed: is $SHERD linked statically?"
  done
  say "Every node's syncs were slowed to $SYNC_MS ms."
}

((RTT_MS == 0)) || slow_links
preload=${LD_PRELOAD:-}
if ((SYNC_MS > 0)); then
  mkdir "$WORK/synced"
  cc -O2 -shared -fPIC -DSYNC_MS="$SYNC_MS" -DWITNESSES="\"$WORK/synced\"" -o "$WORK/slow_sync.so" "$here/slow_sync.c"
  preload+=" $WORK/slow_sync.so"
fi
LD_PRELOAD=$preload fresh_testnet "${layout[@]}"
((RTT_MS == 0)) || exempt_rpc_ports

bounded "${LOADER:-$SHERD}" bench --dir "$NET" --latency --rate "$RATES" "$@"
((RTT_MS == 0)) || check_links
((SYNC_MS == 0)) || check_syncs
say "View changes since the network started: $(call "$(manifest .rpc)" sherd_status | jq .view_changes)"
