#!/usr/bin/env bash
# Shows what a shard member spends on each final transfer as shards are added, as a table and a plot.
# All nodes share this machine, so the rate cannot rise here. What falls is each one's part of the work.
#
#   bench/scaling.sh [FLAGS OF sherd bench]
#
# SHARDS  the counts to try ("1 2 4 8")
# PLOT    where the plot goes (scaling.svg)
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

PLOT=${PLOT:-scaling.svg}

for shards in ${SHARDS:-1 2 4 8}; do
  say "==> --shards $shards"
  fresh_testnet --shards "$shards"
  bounded "$SHERD" bench --dir "$NET" --json "$@" |
    jq -c --argjson shards "$shards" '{$shards, tps} + .usage | .member = (.shard_member // error("no shard member was measured"))' \
      >>"$WORK/results"
done

jq -rs '
  def tenths: . * 10 | round / 10;
  .[0].member.cpu_us as $first
  | ["shards", "transfers a second", "member CPU us", "times less", "bytes in", "bytes out", "peak MB", "busiest", "its CPU us"],
    (.[] | [.shards, (.tps | round), (.member.cpu_us | tenths), ($first / .member.cpu_us * 100 | round / 100),
            (.member | .bytes_in, .bytes_out, .peak_mb | round), .busiest.name, (.busiest.cpu_us | tenths)])
  | @tsv' "$WORK/results" | table

jq -rs --from-file "$ROOT/bench/plot.jq" "$WORK/results" >"$PLOT"
say "The plot is in $PLOT"
