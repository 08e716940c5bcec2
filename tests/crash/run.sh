#!/usr/bin/env bash
# Real processes survive SIGKILL under load: the short form of bench/crash.sh.
set -euo pipefail
KILLS=15 RATE=300 STEP_LIMIT=180 exec "$(dirname "${BASH_SOURCE[0]}")/../../bench/crash.sh"
