#!/usr/bin/env bash
# Installs what is missing, builds sherd and starts a local network. Flags go to `sherd testnet up`.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=../scripts/env.sh
source "$(dirname "${BASH_SOURCE[0]}")/../scripts/env.sh"

prepare_build
run_cargo build --release --locked -p sherd
exec "$(sherd_binary)" testnet up "$@"
