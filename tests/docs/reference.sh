#!/usr/bin/env bash
# Prints docs/commands.md from the --help of every command of $SHERD.
set -euo pipefail
shopt -s inherit_errexit

# Help shows the values of some variables, so it gets none.
help_of() { env -i "$SHERD" "$@" --help; }

# Prints a command's section, then those of its subcommands.
describe() {
  local help command level='##'
  help=$(help_of "$@")
  (($# < 2)) || level='###'
  printf '\n%s\n' "$level sherd${*:+ $*}"
  printf '\n%s\n' '```text'
  printf '%s\n' "$help" '```'
  while read -r command _; do
    [[ $command == help ]] || describe "$@" "$command"
  done < <(sed -n '/^Commands:$/,/^$/{/^  [a-z]/p;}' <<<"$help")
}

cat <<'INTRO'
# Commands

The `--help` of every command. `tests/docs/run.sh --update` writes this page from the binary.
INTRO
describe
