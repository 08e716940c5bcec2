#!/usr/bin/env bash
# Shows what a shard member spends on each final transfer as shards are added, as a table and a plot.
# All nodes share this machine, so the rate cannot rise here. What falls is each one's part of the work.
#
#   bench/scaling.sh [FLAGS OF sherd bench]
#
# SHARDS  the counts to try ("1 2 4 8")
# ROUNDS  how often each is run, in turn (3). The run in which a member's CPU was the median is shown
# PLOT    where the plot goes (scaling.svg)
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

PLOT=${PLOT:-scaling.svg}
set_load_flags "$@"

for ((round = 1; round <= ${ROUNDS:-3}; round++)); do
  for shards in ${SHARDS:-1 2 4 8}; do
    say "==> Round $round, --shards $shards"
    # A reshuffle would mix members with other nodes.
    fresh_testnet --shards "$shards" --epoch 10m
    # The first load grows each node to its working size. Fresh memory is paid for once, and dearly in a virtual machine.
    bounded "$SHERD" bench --dir "$NET" "${flags[@]}" >/dev/null
    bounded "$SHERD" bench --dir "$NET" --json "${flags[@]}" | jq -c --argjson shards "$shards" '
      {$shards, tps, view_changes} + .usage | .member = (.shard_member // error("no shard member was measured"))' >>"$WORK/runs"
  done
done

jq -cs '
  group_by(.shards)[] | sort_by(.member.cpu_us)
  | .[length / 2 | floor] + {runs: map(.member.cpu_us), view_changes: (map(.view_changes) | add)}' "$WORK/runs" >"$WORK/results"

jq -rs '
  def tenths: . * 10 | round / 10;
  .[0].member.cpu_us as $first
  | ["shards", "transfers a second", "member CPU us", "times less", "bytes in", "bytes out", "peak MB", "busiest", "its CPU us",
     "view changes", "member CPU of each run"],
    (.[] | [.shards, (.tps | round), (.member.cpu_us | tenths), ($first / .member.cpu_us * 100 | round / 100),
            (.member | .bytes_in, .bytes_out, .peak_mb | round), .busiest.name, (.busiest.cpu_us | tenths),
            .view_changes, (.runs | map(tenths) | join(" "))])
  | @tsv' "$WORK/results" | table

jq -rs --from-file "$ROOT/bench/plot.jq" "$WORK/results" >"$PLOT"
say "The plot is in $PLOT"
