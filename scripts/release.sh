#!/usr/bin/env bash
# Builds dist/sherd-VERSION-TARGET.tar.gz and its checksum. The binary needs only the system's C and C++ libraries.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=env.sh
source "$(dirname "${BASH_SOURCE[0]}")/env.sh"
cd "$ROOT"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# Saves compiling RocksDB. conda-forge's static library needs four compressors and a newer libstdc++ than most systems
# have, so all of them are merged into it.
merge_prebuilt_rocksdb() {
  local machine runtime=$CACHE/libstdcxx library
  machine=$(uname -m)
  if ! { has apt-get && fetch_rocksdb && conda_create "$runtime" "libstdcxx-devel_linux-${machine#x86_}"; }; then
    return 0
  fi
  ensure_packages liblz4-dev libsnappy-dev libzstd-dev zlib1g-dev
  # Scripts for ar cannot quote a path, so it gets links with plain names.
  ln -s "$PREBUILT_ROCKSDB/lib/librocksdb.a" "$work"
  ln -s "$runtime"/lib/gcc/*/*/libstdc++.a "$work/libstdcxx.a"
  for library in lz4 snappy zstd z; do
    ln -s "$(cc -print-file-name="lib$library.a")" "$work"
  done
  (cd "$work" && { echo "create merged.a" && printf 'addlib %s\n' lib*.a && echo save; } | ar -M)
  keep_static_rocksdb "$work/merged.a"
}

ensure_compilers
[[ -f $STATIC_ROCKSDB/librocksdb.a ]] || merge_prebuilt_rocksdb
use_static_rocksdb
cargo build --release --locked -p sherd

built=$(sherd_binary)
version=$("$built" --version)
name=sherd-${version#sherd }-$(rustc --print host-tuple)
mkdir -p "$work/$name/completions" dist
cp "$built" LICENSE README.md "$work/$name"
strip -S "$work/$name/sherd"
"$work/$name/sherd" completions bash >"$work/$name/completions/sherd.bash"
"$work/$name/sherd" completions fish >"$work/$name/completions/sherd.fish"
"$work/$name/sherd" completions zsh >"$work/$name/completions/_sherd"

if [[ $OSTYPE == linux* ]]; then
  needs=$(readelf --dynamic "$work/$name/sherd")
  if grep -E 'NEEDED|R(UN)?PATH' <<<"$needs" | grep -vE '\[(ld-linux.*|lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+))\.so'; then
    fail "the binary depends on the above, which other machines may lack. Is RUSTFLAGS set?"
  fi
fi

tar -czf "dist/$name.tar.gz" -C "$work" "$name"
cd dist
if has sha256sum; then sha256sum "$name.tar.gz"; else shasum -a 256 "$name.tar.gz"; fi >"$name.tar.gz.sha256"
echo "$PWD/$name.tar.gz"
