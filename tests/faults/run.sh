#!/usr/bin/env bash
# Every planted fault must still apply, and still be noticed.
exec "$(dirname "${BASH_SOURCE[0]}")/../../scripts/plant-faults.sh" --quick
