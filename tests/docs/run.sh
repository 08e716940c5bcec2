#!/usr/bin/env bash
# Holds the docs to the product: the command reference, every link, and the README's examples.
# With --update, it only writes docs/commands.md anew.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=../../scripts/env.sh
source "$(dirname "${BASH_SOURCE[0]}")/../../scripts/env.sh"

[[ $* == "" || $* == --update ]] || fail "the only flag is --update, which writes docs/commands.md anew"
SHERD=${SHERD:-$(sherd_binary)}
[[ -x $SHERD ]] || fail "$SHERD is not there: build it with \`cargo build --release\`, or name a binary in SHERD"
SHERD=$(realpath "$SHERD")
export SHERD
cd "$ROOT"

reference=$(tests/docs/reference.sh)
if [[ $* == --update ]]; then
  printf '%s\n' "$reference" >docs/commands.md
  exit
fi
diff --unified docs/commands.md - <<<"$reference" >&2 ||
  fail "docs/commands.md differs from --help as above. Run tests/docs/run.sh --update"

tests/docs/links.sh
tests/docs/examples.sh
say "The command reference, the links and the README's examples hold."
