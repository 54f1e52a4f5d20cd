# shellcheck shell=bash disable=SC2034 # sets variables for the sourcing script
# Sourced first by every script: where things live, and how to talk to the user.

set -euo pipefail

repo=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd -P)
hack=$repo/hack
program=hack/${0##*/}

# Progress goes to stderr, because some scripts print a result on stdout.
say() { printf '%s: %s\n' "$program" "$*" >&2; }
die() { say "$@"; exit 1; }
misuse() { say "$* (see $program --help)"; exit 2; }
have() { command -v "$1" >/dev/null; }

# A script's help is the comment at its head.
show_help() { sed -n '2,/^[^#]/s/^# \{0,1\}//p' "$0"; exit 0; }

[[ $OSTYPE == linux* ]] || die "these scripts need Linux"

cache=$(realpath -m "${RAYFLEET_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/rayfleet}")
export RAYFLEET_CACHE=$cache
export PATH=$cache/tools/bin:$PATH:/usr/sbin:/sbin

# lock NAME WHAT: takes a lock, held until this process and the children that it then starts have
# ended, or until $lock_fd is closed.
lock() {
  mkdir -p "$cache/locks"
  exec {lock_fd}>"$cache/locks/$1"
  flock --nonblock "$lock_fd" && return
  say "waiting for $2"
  # In short waits, so that a trapped signal is acted on.
  until flock --wait 1 "$lock_fd"; do :; done
}

# quietly CMD...: shows the command's output only if it fails.
quietly() {
  local output
  output=$("$@" 2>&1) && return
  tail -n 30 <<<"$output" >&2
  die "failed: $*"
}

# with_progress WHAT CMD...: as quietly, for a long command. It says WHAT, and again every 30 s.
with_progress() {
  local what=$1 started=$SECONDS ticker status=0
  shift
  say "$what"
  # The ticker ends when its input closes, which is also when this script dies.
  exec {ticker}> >(while read -r -t 30 || (($? > 128)); do say "$what ($((SECONDS - started)) s so far)"; done)
  (quietly "$@") {ticker}>&- || status=$?
  exec {ticker}>&-
  ((status == 0)) || exit "$status"
}

# sources FIND-TESTS...: the project's files, also in a download that has no .git.
sources() {
  (cd "$repo" && find . \( -name .git -o -name target -o -name '.*_cache' \) -prune -o -type f "$@" -printf '%P\n' | sort)
}
