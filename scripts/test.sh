#!/usr/bin/env bash
# Installs what is missing and runs every check: format, lints, Rust tests, then each tests/*/run.sh.
set -euo pipefail
shopt -s nullglob
# shellcheck source-path=SCRIPTDIR source=env.sh
source "$(dirname "${BASH_SOURCE[0]}")/env.sh"
cd "$ROOT"

step() {
  say "==> [${SECONDS}s] $*"
  "$@"
}

prepare_build
ensure_command shellcheck shellcheck
if ! { cargo fmt --version && cargo clippy --version; } &>/dev/null; then
  has rustup || fail "rustfmt or clippy is missing. Install both from where you got Rust, then run this again."
  step rustup component add rustfmt clippy
fi

step cargo fmt --all --check
# Everything uses the release profile, so that build scripts and macros compile once.
step cargo clippy --release --locked --workspace --all-targets -- -D warnings
step shellcheck --external-sources .ci/run bench/*.sh scripts/*.sh testnet/*.sh tests/*.sh tests/*/*.sh
# Built together with the tests, the binary shares their dependencies' features and nothing compiles twice.
step cargo build --release --locked --workspace --bins --tests
step cargo test --release --locked --workspace

SHERD=$(sherd_binary)
export SHERD
for suite in tests/*/run.sh; do
  step "$suite"
done
say "All checks passed in ${SECONDS}s."
