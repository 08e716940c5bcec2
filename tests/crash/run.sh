#!/usr/bin/env bash
# Real processes survive SIGKILL under load: the short form of bench/crash.sh.
set -euo pipefail
crash=$(dirname "${BASH_SOURCE[0]}")/../../bench/crash.sh
export RATE=300 STEP_LIMIT=180
KILLS=15 "$crash"
KILLS=9 "$crash" --consensus raft --epoch 3s
