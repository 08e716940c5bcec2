#!/usr/bin/env bash
# Has unmodified SDKs send, confirm and read back transfers on a real testnet with two shards.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")"
# shellcheck source-path=SCRIPTDIR source=../../scripts/env.sh
source ../../scripts/env.sh

export SHERD=${SHERD:-$(sherd_binary)}
[[ -x $SHERD ]] || fail "$SHERD is not there: build it with \`cargo build --release\`, or name a binary in SHERD"
VENV=$CACHE/sdk-venv
NODE=$CACHE/nodejs

install_javascript() {
  # The linter needs 20.19, and some distributions have an older Node.js.
  if ! { has node && has npm && printf '%s\n' v20.19 "$(node --version)" | sort --version-sort --check=quiet; }; then
    conda_create "$NODE" nodejs 22 || fail "install Node.js 20.19 or later, with npm, then run this again"
    PATH=$NODE/bin:$PATH
  fi
  cmp -s package-lock.json node_modules/.installed && return
  say "Installing the JavaScript SDKs from npm"
  npm ci --silent --ignore-scripts
  cp package-lock.json node_modules/.installed
}

install_python() {
  cmp -s requirements.txt "$VENV/.installed" && return
  # One of pyzil's dependencies is compiled as it installs.
  ensure_command cc build-essential
  python3 -c 'import ensurepip, os, sysconfig; os.stat(sysconfig.get_path("include") + "/Python.h")' 2>/dev/null ||
    ensure_packages python3-venv python3-dev
  say "Installing the Python SDKs from PyPI into $VENV"
  python3 -m venv --clear "$VENV"
  "$VENV/bin/pip" install --quiet --disable-pip-version-check --no-deps --requirement requirements.txt
  cp requirements.txt "$VENV/.installed"
}

install_javascript
install_python
PATH=$VENV/bin:$PWD/node_modules/.bin:$PATH

prettier --log-level warn --check ./*.js
oxlint --deny-warnings ./*.js
tsc
ruff format --quiet --no-cache --check
ruff check --quiet --no-cache
mypy --cache-dir "$VENV/mypy" --no-error-summary

WORK=$(mktemp -d)
export TESTNET=$WORK/testnet SHERD_HOME=$WORK/home no_proxy=127.0.0.1 PYTHONDONTWRITEBYTECODE=1
clean_up() {
  local status=$?
  "$SHERD" testnet down --dir "$TESTNET" >/dev/null
  if ((status == 0)); then rm -rf "$WORK"; else say "The testnet's logs are in $TESTNET"; fi
}
trap clean_up EXIT
trap 'exit 130' INT TERM

# Short epochs, so that transfers meet hand-overs.
"$SHERD" testnet up --detach --rpc-port 0 --dir "$TESTNET" --shards 2 --epoch 10s >/dev/null
timeout --foreground 300 node --test --test-reporter spec ./*.test.js
timeout --foreground 300 python -m unittest --verbose
