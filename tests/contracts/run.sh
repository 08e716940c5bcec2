#!/usr/bin/env bash
# Has Ethereum's unmodified tools deploy and use contracts on the default testnet and on Raft, and compares that with anvil.
# TESTNET_FLAGS picks one testnet, by its flags for `sherd testnet up`. Arguments name the JavaScript tests to run.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")"
# shellcheck source-path=SCRIPTDIR source=../clients.sh
source ../clients.sh

install_clients
lint
# Foundry's own programs, since their npm launchers lose the exit status.
for folder in "$MODULES"/@foundry-rs/*/bin; do PATH=$folder:$PATH; done
forge fmt --check

make_work_folder
# The tools download nothing, and write only to the folder of this run.
export HOME=$WORK FOUNDRY_OFFLINE=true FOUNDRY_SOLC=$PWD/solc.js HARDHAT_DISABLE_TELEMETRY=true
export FOUNDRY_OUT=$WORK/out FOUNDRY_CACHE_PATH=$WORK/cache FOUNDRY_BROADCAST=$WORK/broadcast
export FOUNDRY_REMAPPINGS=@openzeppelin/=$MODULES/@openzeppelin/
unset XDG_CACHE_HOME XDG_CONFIG_HOME XDG_DATA_HOME
forge build --quiet

run_tests() {
  timeout --foreground 600 node --test --test-concurrency 3 --test-reporter spec "$@"
  timeout --foreground 300 python -m unittest --verbose
}

(($#)) || set -- ./*.test.js
on_each_testnet "" run_tests "$@"
