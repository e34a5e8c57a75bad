# shellcheck shell=bash disable=SC2034
# Every stand-in records its arguments, and fails on any that it does not know.
set -eu
# shellcheck source=/dev/null
. /sandbox/facts
tool=${0##*/}
# Called by its own name, a script takes the tool's name first.
if [[ $tool == *.sh ]]; then tool=$1; shift; fi
arguments="$*"
printf '%s %s\n' "$tool" "${arguments%%$'\n'*}" >>/var/log/sandbox-calls.log

unknown() { echo "$tool (simulated): the sandbox cannot do: $arguments" >&2; exit 64; }
# These two start no process, of which a boot has hundreds.
# read_line VARIABLE FILE: its first line, or nothing if there is no such file.
read_line() { printf -v "$1" ''; [ ! -e "$2" ] || read -r "${1?}" <"$2" || true; }
# read_setting VARIABLE FILE START: the rest of the first line with that start.
read_setting() {
  local line
  printf -v "$1" ''
  while IFS= read -r line || [ -n "$line" ]; do
    if [[ $line == "$3"* ]]; then printf -v "$1" %s "${line#"$3"}"; return; fi
  done <"$2"
}
has_fault() { [[ " ${faults?} " == *" $1 "* ]]; }
set_fact() { printf '%s=%q\n' "$1" "$2" >>/sandbox/facts; }
