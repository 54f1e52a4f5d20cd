# shellcheck shell=bash disable=SC2154 # the sourcing script sets $dir and its settings
# Starting, recognising and ending processes. A process is known by "PID START-TIME", because a PID
# alone may have passed to a stranger.

# identify PID: sets $identity, or fails if the process has ended. A zombie has ended once it is
# down to one thread: until then the others hold its ports and locks.
identify() {
  local stat fields
  { read -r stat <"/proc/$1/stat"; } 2>/dev/null || return 1
  read -ra fields <<<"${stat##*) }"
  [[ ${fields[0]} != Z || ${fields[17]} -gt 1 ]] && identity="$1 ${fields[19]}"
}

alive() {
  local identity
  [[ -n $1 ]] && identify "${1% *}" && [[ $identity == "$1" ]]
}

# record NAME PID, recorded NAME: keep an identity in the state folder, and read it back.
record() {
  local identity=
  identify "$2" || true
  echo "$identity" >"$dir/pids/$1"
}
recorded() { cat "$dir/pids/$1" 2>/dev/null || true; }

# end_process SIGNAL IDENTITY SECONDS: fails if the process outlasts the wait.
end_process() {
  local deadline=$((SECONDS + $3))
  alive "$2" || return 0
  kill "-$1" "${2% *}" 2>/dev/null || true
  while alive "$2"; do
    ((SECONDS < deadline)) || return 1
    sleep 0.05
  done
}

declare -A daemons=()

# daemon NAME CMD...: a logged background process that cannot outlive this shell.
daemon() {
  local name=$1
  shift
  setpriv --pdeathsig KILL "$@" </dev/null >"$dir/log/$name.log" 2>&1 &
  local identity=
  identify $! || true
  daemons[$name]=$identity
}

# give_up LOG MESSAGE: ends a start-up, leaving the reason for `cluster up` to show.
give_up() {
  [[ -e $dir/failure ]] || { echo "$2; its log ends:" && tail -n 20 "$dir/log/$1.log"; } >"$dir/failure"
  exit 1
}

check_daemons() {
  local name
  for name in "${!daemons[@]}"; do
    alive "${daemons[$name]}" || give_up "$name" "$name stopped"
  done
}

# await NAME CMD...: repeats the command until it shows that daemon NAME is ready.
await() {
  local name=$1 deadline=$((SECONDS + 180))
  shift
  until "$@" >/dev/null 2>&1; do
    check_daemons
    ((SECONDS < deadline)) || give_up "$name" "$name did not become ready"
    sleep 0.2
  done
}
