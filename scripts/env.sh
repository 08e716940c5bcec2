# shellcheck shell=bash
# Set-up that the other scripts source. Sourcing only defines things; each function does nothing once its work is done.

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/sherd

# The version inside the librocksdb-sys crate, whose bindings must match the library.
ROCKSDB_VERSION=$(sed -n '/^name = "librocksdb-sys"/{n;s/.*+\(.*\)".*/\1/p;}' "$ROOT/Cargo.lock")
PREBUILT_ROCKSDB=$CACHE/rocksdb-$ROCKSDB_VERSION
STATIC_ROCKSDB=$CACHE/rocksdb-$ROCKSDB_VERSION-static

say() { printf '%s\n' "$*" >&2; }

fail() {
  say "error: $*"
  exit 1
}

has() { command -v "$1" >/dev/null; }

# Runs cargo in the repository, leaving the caller's folder as it is.
run_cargo() { (cd "$ROOT" && cargo "$@"); }

# Prints where a release build puts the binary.
sherd_binary() {
  run_cargo metadata --no-deps --format-version 1 | sed 's|.*"target_directory":"\([^"]*\)".*|\1/release/sherd|'
}

# ensure_packages PACKAGE...
# Installs the Debian packages that are missing, or stops with the command that would.
ensure_packages() {
  has apt-get || fail "install what your system has for these Debian packages, then run this again: $*"
  local package missing=() apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  if ((EUID != 0)); then
    sudo -n true 2>/dev/null ||
      fail "packages are missing. Install them, then run this again:
  sudo apt-get update && sudo apt-get install -y ${missing[*]}"
    apt=(sudo "${apt[@]}")
  fi
  say "Installing with apt: ${missing[*]}"
  # One unreachable source fails the update, though the others may have all that is needed.
  "${apt[@]}" update >&2 || true
  "${apt[@]}" install -y --no-install-recommends "${missing[@]}" >/dev/null ||
    fail "apt could not install ${missing[*]}"
}

# ensure_command COMMAND PACKAGE...
# Installs the Debian packages that provide a command, unless it is already on the PATH.
ensure_command() { has "$1" || ensure_packages "${@:2}"; }

has_libclang() {
  # On macOS it comes with the compiler.
  [[ -n ${LIBCLANG_PATH:-} || $OSTYPE == darwin* ]] && return
  local library
  for library in /usr/lib/llvm*/lib*/libclang.so /usr/lib/llvm/*/lib*/libclang.so /usr/{,local/}lib{,64}/libclang.so; do
    [[ -e $library ]] && return
  done
  return 1
}

ensure_compilers() {
  has cargo || PATH=$PATH:${CARGO_HOME:-$HOME/.cargo}/bin
  has cargo || fail "Rust is missing. Install it, then run this again:
  curl --proto '=https' --tlsv1.2 -sSf https://sh.rustup.rs | sh"
  local packages=()
  { has cc && has c++; } || packages+=(build-essential)
  has_libclang || packages+=(libclang-dev)
  ((${#packages[@]} == 0)) || ensure_packages "${packages[@]}"
}

# conda_create FOLDER NAME [VERSION]
# Makes FOLDER an environment with that conda-forge package. Returns false if there is no way to get it.
conda_create() {
  local tool
  # A package's record is written after its files and its dependencies.
  compgen -G "$1/conda-meta/$2-*.json" >/dev/null && return
  for tool in micromamba mamba conda; do
    has "$tool" || continue
    say "Fetching $2 from conda-forge into $1"
    rm -rf "$1"
    "$tool" create --quiet --yes --prefix "$1" --override-channels --channel conda-forge "$2${3:+=$3}" >&2 && return
  done
  return 1
}

fetch_rocksdb() { conda_create "$PREBUILT_ROCKSDB" rocksdb "$ROCKSDB_VERSION=*default"; }

# Keeps a finished static library for every clone on this machine. An interrupted copy is never taken for one.
keep_static_rocksdb() {
  mkdir -p "$STATIC_ROCKSDB"
  cp "$1" "$STATIC_ROCKSDB/partial.$$"
  mv "$STATIC_ROCKSDB/partial.$$" "$STATIC_ROCKSDB/librocksdb.a"
}

# Points cargo at the static library, which is compiled first if this machine has none.
use_static_rocksdb() {
  if [[ ! -f $STATIC_ROCKSDB/librocksdb.a ]]; then
    say "Compiling RocksDB into $STATIC_ROCKSDB. This takes about 15 minutes, once for this machine."
    say "With micromamba, mamba or conda on the PATH, a prebuilt one is fetched in seconds."
    local built build=(build --release --locked -p librocksdb-sys --message-format json-render-diagnostics)
    built=$(ROCKSDB_COMPILE=1 run_cargo "${build[@]}" |
      sed -n 's|.*"out_dir":"\([^"]*/librocksdb-sys[^"]*\)".*|\1/librocksdb.a|p')
    [[ -f $built ]] || fail "RocksDB did not compile; the compiler's messages are above"
    keep_static_rocksdb "$built"
  fi
  export ROCKSDB_LIB_DIR=$STATIC_ROCKSDB ROCKSDB_STATIC=1
}

# Makes this shell ready for cargo. A ROCKSDB_LIB_DIR that is already set is left alone.
prepare_build() {
  ensure_compilers
  if [[ -n ${ROCKSDB_LIB_DIR:-} ]]; then
    return
  elif fetch_rocksdb; then
    export ROCKSDB_LIB_DIR=$PREBUILT_ROCKSDB/lib
  else
    use_static_rocksdb
  fi
}
