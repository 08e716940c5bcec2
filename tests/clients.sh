# shellcheck shell=bash
# What the suites of real clients share: one install, the linters, and testnets that end with the script.

# shellcheck source-path=SCRIPTDIR source=../scripts/env.sh
source "$(dirname "${BASH_SOURCE[0]}")/../scripts/env.sh"

export SHERD=${SHERD:-$(sherd_binary)}
[[ -x $SHERD ]] || fail "$SHERD is not there: build it with \`cargo build --release\`, or name a binary in SHERD"
VENV=$CACHE/sdk-venv
NODE=$CACHE/nodejs
MODULES=$ROOT/tests/node_modules

install_javascript() {
  # Hardhat needs 22.13, and some distributions have an older Node.js.
  if ! { has node && has npm && printf '%s\n' v22.13 "$(node --version)" | sort --version-sort --check=quiet; }; then
    conda_create "$NODE" nodejs 22 || fail "install Node.js 22.13 or later, with npm, then run this again"
    PATH=$NODE/bin:$PATH
  fi
  cmp -s "$ROOT/tests/package-lock.json" "$MODULES/.installed" && return
  say "Installing the JavaScript SDKs and contract tools from npm"
  npm ci --prefix "$ROOT/tests" --silent --ignore-scripts
  cp "$ROOT/tests/package-lock.json" "$MODULES/.installed"
}

install_python() {
  cmp -s "$ROOT/tests/requirements.txt" "$VENV/.installed" && return
  # One of pyzil's dependencies is compiled as it installs.
  ensure_command cc build-essential
  python3 -c 'import ensurepip, os, sysconfig; os.stat(sysconfig.get_path("include") + "/Python.h")' 2>/dev/null ||
    ensure_packages python3-venv python3-dev
  say "Installing the Python SDKs from PyPI into $VENV"
  python3 -m venv --clear "$VENV"
  "$VENV/bin/pip" install --quiet --disable-pip-version-check --no-deps --requirement "$ROOT/tests/requirements.txt"
  cp "$ROOT/tests/requirements.txt" "$VENV/.installed"
}

install_clients() {
  install_javascript
  install_python
  PATH=$VENV/bin:$MODULES/.bin:$PATH
}

# Checks the JavaScript and Python in the current folder.
lint() {
  prettier --log-level warn --check "**/*.js"
  oxlint --deny-warnings .
  tsc
  ruff format --quiet --no-cache --check
  ruff check --quiet --no-cache
  mypy --config-file "$ROOT/tests/pyproject.toml" --cache-dir "$VENV/mypy" --no-error-summary ./*.py
}

clean_up() {
  local status=$?
  "$SHERD" testnet down --dir "$TESTNET" >/dev/null
  if ((status == 0)); then rm -rf "$WORK"; else say "The testnet's logs are in $TESTNET"; fi
}

make_work_folder() {
  WORK=$(mktemp -d)
  export TESTNET=$WORK/testnet SHERD_HOME=$WORK/home no_proxy=127.0.0.1 PYTHONDONTWRITEBYTECODE=1
  trap clean_up EXIT
  trap 'exit 130' INT TERM
}

# on_each_testnet FLAGS COMMAND...
# Runs the command on a new testnet with these flags, then on three Raft members, then on one. If TESTNET_FLAGS is set,
# it names the only testnet.
on_each_testnet() {
  local layout flags layouts=("$1" "--consensus raft --epoch 10s" "--consensus raft --directory-size 1")
  [[ ! -v TESTNET_FLAGS ]] || layouts=("$TESTNET_FLAGS")
  for layout in "${layouts[@]}"; do
    say "[${SECONDS}s] sherd testnet up $layout"
    read -ra flags <<<"$layout"
    "$SHERD" testnet up --detach --rpc-port 0 --dir "$TESTNET" "${flags[@]}" >/dev/null
    "${@:2}"
    "$SHERD" testnet reset --dir "$TESTNET" >/dev/null
    rm -rf "$SHERD_HOME" "$TESTNET"
  done
}
