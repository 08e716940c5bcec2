#!/usr/bin/env bash
# Runs the README's shell examples with $SHERD, in order and in one shell, against a real testnet.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=../../scripts/env.sh
source "$(dirname "${BASH_SOURCE[0]}")/../../scripts/env.sh"
README=$ROOT/README.md
SCRIPT='[a-z/-]+\.sh\b'

# Blocks that call a script, cargo or micromamba build or install something, and are left out.
examples() {
  awk '
    /^```sh$/ { inside = 1; block = ""; next }
    inside && /^```$/ { inside = 0; if (block !~ /\.sh[ \n]|cargo |micromamba /) printf "%s", block }
    inside { block = block $0 "\n" }
  ' "$README"
}

while read -r script; do
  [[ -x $ROOT/$script ]] || fail "the README runs $script, which is missing or not executable"
done < <(grep -oE "^$SCRIPT" "$README")
grep -qF "rocksdb=$ROCKSDB_VERSION=" "$README" ||
  fail "the README must name RocksDB $ROCKSDB_VERSION, as Cargo.lock does"

ensure_command jq jq
WORK=$(mktemp -d)
cd "$WORK"
clean_up() {
  local status=$? manifest
  while read -r manifest; do "$SHERD" testnet down --dir "${manifest%/*}" >/dev/null; done < <(find . -name network.json)
  if ((status == 0)); then rm -rf "$WORK"; else say "The examples and the testnet's logs are in $WORK"; fi
}
trap clean_up EXIT
trap 'exit 130' INT TERM

# The examples find the binary where a build and an install put it, and write to no real home.
mkdir -p target/release
ln -s "$SHERD" target/release/sherd
unset SHERD_HOME SHERD_PRIVATE_KEY
export PATH=$WORK/target/release:$PATH HOME=$WORK no_proxy=127.0.0.1

"$SHERD" testnet up --detach --rpc-port 0 >/dev/null
SHERD_RPC=$(jq -r .rpc .sherd/testnet/network.json)
export SHERD_RPC

examples >examples.sh
timeout --foreground 120 bash -euo pipefail examples.sh || fail "an example in the README failed"
"$SHERD" status --json | jq -e '.total_transfers > 0' >/dev/null || fail "the README's examples made no transfer final"
