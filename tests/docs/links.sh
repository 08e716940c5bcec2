#!/usr/bin/env bash
# Checks that every relative link and anchor in the Markdown files resolves, and that the README lists every page.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=../../scripts/env.sh
source "$(dirname "${BASH_SOURCE[0]}")/../../scripts/env.sh"
cd "$ROOT"

prose() { awk '/^ *```/ { fenced = !fenced; next } !fenced' "$1"; }

# The targets of a file's inline links, images and link definitions.
targets() {
  # shellcheck disable=SC2016 # The backticks are Markdown's.
  prose "$1" | sed -E 's/`[^`]*`//g; s/^\[[^]]+\]: +/](/' | grep -oE '\]\([^) ]+' | cut -c 3-
}

# The anchors that GitHub gives a file's headings. A repeated one gets a number.
anchors() {
  prose "$1" | sed -nE 's/^#+ +//p' | tr '[:upper:] ' '[:lower:]-' | sed 's/[^[:alnum:]_-]//g' |
    awk '{ count = seen[$0]++; print count ? $0 "-" count : $0 }'
}

problems=0
report() {
  say "$*"
  problems=$((problems + 1))
}

check_link() {
  local file=$1 target=$2 path=${2%%#*}
  if [[ $path ]]; then path=$(dirname "$file")/$path; else path=$file; fi
  # Asking git also catches a file that exists only in this checkout.
  if ! git --literal-pathspecs ls-files --error-unmatch -- "$path" &>/dev/null || [[ ! -e $path ]]; then
    report "$file: $target leads to no tracked file"
  elif [[ $target == *'#'* && $path == *.md ]] && ! grep -qxFe "${target#*#}" <(anchors "$path"); then
    report "$file: $target names no heading of $path"
  fi
}

files=$(git ls-files '*.md')
while read -r file; do
  while read -r target; do
    [[ $target =~ ^[a-z]+: ]] || check_link "$file" "$target"
  done < <(targets "$file")
  if [[ $file == docs/* ]] && ! grep -q "^| \[[^]]*\]($file) |" README.md; then
    report "$file is not in the README's table of pages"
  fi
done <<<"$files"
((problems == 0)) || fail "mend the links above"
