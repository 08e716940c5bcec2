#!/usr/bin/env bash
# Has unmodified SDKs send, confirm and read back transfers on a real testnet with two shards.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")"
# shellcheck source-path=SCRIPTDIR source=../clients.sh
source ../clients.sh

install_clients
lint
# Short epochs, so that transfers meet hand-overs.
start_testnet --shards 2 --epoch 10s
timeout --foreground 300 node --test --test-reporter spec ./*.test.js
timeout --foreground 300 python -m unittest --verbose
