# shellcheck shell=bash source-path=SCRIPTDIR
# What an operator does by docs/running-a-network.md and docs/mining.md. Each scenario goes on from the one before.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/../../scripts/env.sh"
source "$(dirname "${BASH_SOURCE[0]}")/wiring.sh"
unset SHERD_RPC
export no_proxy='*' NO_PROXY='*' SHERD_HOME=$PWD/home

# Far above any real wait, in seconds: it only turns a hang into a failure.
PATIENCE=60
# A dial that began before the healing (5 s), the pause before the next (5 s), the longest view (16 s), and slack.
RESUME_BOUND=30
RECIPIENT=0x00000000000000000000000000000000000000aa
FOUNDERS=(boot b c d)
MINERS=(miner hidden1 hidden2)
SURVIVORS=(b c d lookup "${MINERS[@]}")
declare -A PID
sent=0

now() { date +%s%3N; }

# start HOST FLAG...
start() {
  ip netns exec "$1" "$SHERD" node --data "$1" "${@:2}" &>>"$1.log" &
  PID[$1]=$!
}

has_ended() { ! kill -0 "${PID[$1]}" 2>/dev/null; }

# status HOST FILTER
status() { on "$1" timeout "$PATIENCE" "$SHERD" status --json | jq -r "$2"; }

# shows HOST CONDITION
shows() { [[ $(status "$@" 2>/dev/null) == true ]]; }

# within SECONDS COMMAND...
within() {
  local deadline=$((SECONDS + $1))
  until "${@:2}"; do
    ((SECONDS < deadline)) || fail "not true within $1 s: ${*:2}"
    sleep 0.2
  done
}

eventually() { within "$PATIENCE" "$@"; }

balance() { on lookup timeout "$PATIENCE" "$SHERD" balance --json "$1" | jq -r .balance; }

is_paid() { [[ $(balance "$(status "$1" .miner.reward_to)") == *[1-9]* ]]; }

# send HOST FLAG...
send() {
  SHERD_PRIVATE_KEY=$(<treasury/reward.key) on "$1" timeout "$PATIENCE" "$SHERD" send "$RECIPIENT" 1 "${@:2}" \
    >/dev/null
  sent=$((sent + 1))
}

all_transfers_arrived() { [[ $(balance "$RECIPIENT") == "$sent" ]]; }

founders_and_a_lookup_start_a_network() {
  local host treasury
  make_bridge
  for host in boot "${SURVIVORS[@]}"; do
    add_host "$host"
    add_docker_bridge "$host"
  done
  # So that the partition fills its sockets, as it would on a busy network.
  send_buffers b "4096 4096 4096"
  for host in "${FOUNDERS[@]}"; do "$SHERD" identity --data "$host" >"$host.json"; done
  treasury=$("$SHERD" identity --data treasury | jq -r .reward_to)
  "$SHERD" genesis --chain-id 4242 --founder "${FOUNDERS[@]/%/.json}" --account "$treasury=1000000" \
    --bootnode "/ip4/${IP[boot]}/tcp/4301" --directory-size 4 --permanent all --shard-size 24 --epoch 8s \
    --hash-rate 5000000 --out planned.json >/dev/null
  # The genesis leaves room for luck, given a steady hash rate. These miners get only the time that eight nodes and
  # this script leave over, which varies severalfold between windows. So they aim at eight times what they need.
  jq '.seating += { wanted_seats: 384, max_seats: 768 }' planned.json >genesis.json

  start lookup --join genesis.json --lookup --rpc-host 0.0.0.0
  start d --join genesis.json
  start c --join genesis.json
  start b --join genesis.json --mine --threads 1
  start boot --join genesis.json --mine --threads 1 --rpc-host 0.0.0.0
  for host in "${FOUNDERS[@]}" lookup; do eventually shows "$host" '.peers == 4 and .height > 0'; done
  grep -q "peers can dial .*/ip4/${IP[boot]}/tcp/4301/" boot.log || fail "the log lacks the address that others need"
  send lookup
  eventually all_transfers_arrived
}

miners_that_know_one_url_are_seated_and_paid_even_if_they_only_dial_out() {
  local host joined began seated
  drop_inbound_connections hidden1
  drop_inbound_connections hidden2
  eventually shows lookup '.epoch > 0'
  joined=$(status lookup .epoch) began=$(now)
  start miner --join "http://${IP[lookup]}:4201" --mine --threads 1
  start hidden1 --join "http://${IP[boot]}:4201" --mine --threads 1
  start hidden2 --join "http://${IP[lookup]}:4201" --mine --threads 1

  eventually shows miner '.seats != []'
  seated=$(status miner .epoch)
  say "    the miner joined in epoch $joined and held a seat in epoch $seated, after $(($(now) - began)) ms"
  ((seated <= joined + 2)) || fail "the miner took more than two epochs to win a seat"
  for host in "${MINERS[@]}"; do
    # With seven peers, the two that only dial out have reached each other through a relay.
    eventually shows "$host" '.seats != [] and .peers == 7'
    eventually is_paid "$host"
  done
  say "    all three were paid after $(($(now) - began)) ms"
}

transfers_become_final_after_the_bootnode_is_gone() {
  local began
  unplug boot
  kill -KILL "${PID[boot]}"
  wait "${PID[boot]}" 2>/dev/null || true
  began=$(now)
  send lookup
  say "    the next transfer was final after $(($(now) - began)) ms"
  eventually all_transfers_arrived
}

# No peer can dial this node, and the only one that it was ever told of is gone.
a_node_restarted_without_its_bootnode_finds_its_way_back() {
  local began
  kill -TERM "${PID[hidden1]}"
  eventually has_ended hidden1
  wait "${PID[hidden1]}" || fail "the node did not stop cleanly"
  began=$(now)
  start hidden1 --mine --threads 1
  eventually shows hidden1 ".peers == 6 and .height > $(status lookup .height)"
  say "    it had every peer and a new block after $(($(now) - began)) ms"
  send hidden1
  eventually all_transfers_arrived
}

a_partition_without_a_quorum_halts_the_chain_until_it_heals() {
  local host began halted
  partition "b lookup miner hidden1" "c d hidden2"
  for host in b c; do eventually shows "$host" '.last_block_age_ms > 3000'; done
  halted=$(for host in "${SURVIVORS[@]}"; do status "$host" .height; done | sort -n | tail -1)
  send lookup --no-wait
  # Every connection across must have been given up, so that healing takes new ones.
  for host in b lookup miner hidden1; do eventually shows "$host" '.peers <= 3'; done
  for host in c d hidden2; do eventually shows "$host" '.peers <= 2'; done
  for host in "${SURVIVORS[@]}"; do
    shows "$host" ".height <= $halted" || fail "$host finalised a block without a quorum"
  done

  say "    the chain stood still for $(status c .last_block_age_ms) ms"
  send_buffers b "$(</proc/sys/net/ipv4/tcp_wmem)"
  heal "${SURVIVORS[@]}"
  began=$(now)
  within "$RESUME_BOUND" shows lookup ".height > $halted"
  say "    it resumed $(($(now) - began)) ms after the healing"
  eventually all_transfers_arrived
  say "    the transfer sent during the partition was final after $(($(now) - began)) ms"
  for host in "${SURVIVORS[@]}"; do eventually shows "$host" ".peers == 6 and .height > $halted"; done
  say "    every node had every peer after $(($(now) - began)) ms"
}

transfers_become_final_across_a_hand_over_with_100_ms_round_trips() {
  local host trip epoch began deadline times=()
  # A round trip crosses two links, twice each.
  for host in "${SURVIVORS[@]}"; do delay_link "$host" 25; done
  for host in "${SURVIVORS[@]}"; do eventually reaches lookup "$host"; done
  trip=$(round_trip lookup b)
  ((trip >= 100)) || fail "a round trip takes only $trip ms"

  # The second hand-over seats a committee that was mined, drawn and announced over the slow links. But its difficulty
  # may come from a window that the partition held open, with many times the usual work. The third one's cannot.
  epoch=$(status lookup .epoch) deadline=$((SECONDS + PATIENCE))
  until shows lookup ".epoch >= $epoch + 3"; do
    ((SECONDS < deadline)) || fail "there were no three hand-overs within $PATIENCE s"
    began=$(now)
    send lookup
    times+=($(($(now) - began)))
  done
  send lookup
  eventually all_transfers_arrived
  shows lookup '.shards | length == 2' || fail "the miners no longer fill two shards"
  mapfile -t times < <(printf '%s\n' "${times[@]}" | sort -n)
  say "    round trips took $trip ms; ${#times[@]} transfers were final in a median of" \
    "${times[${#times[@]} / 2]} ms, and at most ${times[-1]} ms"
}

# Each peer gives 172.17.0.1 as one of its addresses. There the newcomer answers itself, long before the peer can.
a_distant_newcomer_meets_every_peer_though_all_share_a_private_address() {
  local peers began
  peers=$(status lookup .peers)
  add_host distant
  add_docker_bridge distant
  delay_link distant 25
  eventually reaches distant lookup
  began=$(now)
  start distant --join genesis.json --bootnode "/ip4/${IP[lookup]}/tcp/4301"
  eventually shows distant ".peers == $peers + 1"
  say "    it had every peer after $(($(now) - began)) ms"
}

# A second network, on three more hosts.
a_raft_leader_that_is_cut_off_shows_nothing_new_and_unseats_nobody_when_it_returns() {
  local host old rest=() members=(raft1 raft2 raft3) height standing
  local leader_and_term='"\(.seats[0].leader) \(.seats[0].view)"'
  for host in "${members[@]}"; do
    add_host "$host"
    "$SHERD" identity --data "$host" >"$host.json"
  done
  "$SHERD" genesis --consensus raft --chain-id 4243 --founder "${members[@]/%/.json}" --epoch 1h --out raft.json \
    --account "$("$SHERD" identity --data treasury | jq -r .reward_to)=1000" \
    --bootnode "/ip4/${IP[raft1]}/tcp/4301" >/dev/null
  for host in "${members[@]}"; do start "$host" --join raft.json; done
  for host in "${members[@]}"; do eventually shows "$host" '.peers == 2 and .leader != null'; done
  send raft1
  old=raft1
  for host in "${members[@]}"; do
    eventually shows "$host" '.total_transfers == 1'
    if shows "$host" '.leader == .peer_id'; then old=$host; fi
  done
  for host in "${members[@]}"; do [[ $host == "$old" ]] || rest+=("$host"); done
  height=$(status "$old" .height)

  partition "$old" "${rest[*]}"
  send "$old" --no-wait
  # The same transfer, which only the majority can make final.
  send "${rest[0]}"
  eventually shows "$old" '.leader == null'
  shows "$old" ".height == $height and .pending == 1" || fail "the member that was cut off showed a new block"
  standing=$(status "${rest[0]}" "$leader_and_term")
  heal "${members[@]}"
  eventually shows "$old" ".total_transfers == 2 and $leader_and_term == \"$standing\""
}

SCENARIOS=(
  founders_and_a_lookup_start_a_network
  miners_that_know_one_url_are_seated_and_paid_even_if_they_only_dial_out
  transfers_become_final_after_the_bootnode_is_gone
  a_node_restarted_without_its_bootnode_finds_its_way_back
  a_partition_without_a_quorum_halts_the_chain_until_it_heals
  transfers_become_final_across_a_hand_over_with_100_ms_round_trips
  a_distant_newcomer_meets_every_peer_though_all_share_a_private_address
  a_raft_leader_that_is_cut_off_shows_nothing_new_and_unseats_nobody_when_it_returns
)
for scenario in "${SCENARIOS[@]}"; do
  say "[${SECONDS}s] ${scenario//_/ }"
  "$scenario"
done
echo "hosts: ${#SCENARIOS[@]} passed, 0 failed"
