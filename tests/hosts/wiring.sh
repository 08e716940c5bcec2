# shellcheck shell=bash
# Hosts on one bridge, and faults between them. No host has a route beyond the bridge.

declare -A IP=()

make_bridge() {
  ((BASHPID == 1)) || fail "start this with tests/hosts/run.sh, which keeps it apart from the machine's network"
  # `ip netns` keeps its names here.
  mount -t tmpfs hosts /run
  ip link add lan up type bridge
}

# on HOST COMMAND...
on() { ip netns exec "$@"; }

add_host() {
  IP[$1]=192.0.2.$((${#IP[@]} + 1))
  ip netns add "$1"
  ip link add "to-$1" up master lan type veth peer name eth0 netns "$1"
  ip -n "$1" address add "${IP[$1]}/24" dev eth0
  ip -n "$1" link set eth0 up
  ip -n "$1" link set lo up
}

# Every machine with Docker has this address, on a bridge that leads nowhere else.
add_docker_bridge() {
  ip -n "$1" link add docker0 up type bridge
  ip -n "$1" address add 172.17.0.1/16 dev docker0
}

unplug() { ip link delete "to-$1"; }

# send_buffers HOST "LEAST FIRST MOST"
send_buffers() { on "$1" tee /proc/sys/net/ipv4/tcp_wmem <<<"$2" >/dev/null; }

# drop_input HOST TABLE MATCH
drop_input() {
  on "$1" nft "add table ip $2; add chain ip $2 input { type filter hook input priority 0; }; add rule ip $2 input $3 drop"
}

drop_inbound_connections() { drop_input "$1" firewall 'iifname eth0 tcp flags & (syn | ack) == syn'; }

# partition "HOST..." "HOST..."
partition() {
  local left right
  for left in $1; do
    for right in $2; do
      drop_input "$left" partition "ip saddr ${IP[$right]}"
      drop_input "$right" partition "ip saddr ${IP[$left]}"
    done
  done
}

# heal HOST...
heal() {
  local host
  for host; do on "$host" nft delete table ip partition; done
}

# delay_link HOST MILLISECONDS
# Delays each direction of the host's link. It is done in user space, since some kernels lack netem.
delay_link() {
  local near=near-$1 far=far-$1
  ip link add "via-$1" up type bridge
  ip tuntap add "$near" mode tap
  ip tuntap add "$far" mode tap
  vde_switch --daemon --hub --tap "$near" --sock "/run/$1" </dev/null &>"$1.wire.log"
  # wirefilter ends with its standard input.
  sleep infinity | wirefilter -v "/run/$1:tap://$far" -d "$2" &>>"$1.wire.log" &
  ip link set "$near" up master "via-$1"
  ip link set "$far" up master lan
  ip link set "to-$1" master "via-$1"
}

# reaches HOST HOST
reaches() { on "$1" ping -q -c 1 -W 1 "${IP[$2]}" >/dev/null; }

# round_trip HOST HOST
# Prints the mean of ten, in whole milliseconds.
round_trip() { on "$1" ping -q -c 10 -i 0.2 "${IP[$2]}" | awk -F / '/^rtt/ { printf "%d", $5 }'; }
