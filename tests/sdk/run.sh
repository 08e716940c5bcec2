#!/usr/bin/env bash
# Has unmodified SDKs send, confirm and read back transfers on real testnets: two shards, and Raft.
# TESTNET_FLAGS picks one, by its flags for `sherd testnet up`.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")"
# shellcheck source-path=SCRIPTDIR source=../clients.sh
source ../clients.sh

run_tests() {
  timeout --foreground 300 node --test --test-reporter spec ./*.test.js
  timeout --foreground 300 python -m unittest --verbose
}

install_clients
lint
make_work_folder
# Short epochs, so that transfers meet hand-overs.
on_each_testnet "--shards 2 --epoch 10s" run_tests
