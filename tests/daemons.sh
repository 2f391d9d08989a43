# shellcheck shell=bash
# Shared by with_slurm.sh and with_sge.sh: a scratch folder in $state, and daemons that end with the script.
# The sourcing script defines cancel_jobs and queue_is_empty.

daemons=()
tested=

fail() {
  echo "$0: $*" >&2
  exit 1
}

# require PACKAGES PROGRAM...
require() {
  local program
  ((EUID == 0)) || fail "must be run as root"
  for program in "${@:2}"; do
    command -v "$program" >/dev/null || fail "$program is missing; on Debian: apt-get install $1"
  done
}

# A session of its own keeps a daemon from Ctrl-C, so that it can still cancel jobs.
start_daemon() {
  setsid "$@" >"$state/$1.log" 2>&1 </dev/null &
  daemons+=("$!")
}

eventually() {
  local deadline=$((SECONDS + 30))
  until "$@" >"$state/waiting.log" 2>&1; do
    ((SECONDS < deadline)) || return 1
    sleep 0.1
  done
}

await() {
  eventually "$@" || fail "gave up waiting for $*"$'\n'"$(tail "$state"/*.log)"
}

tear_down() {
  set +e
  trap '' INT TERM HUP
  if [[ $tested ]]; then
    kill "$tested" 2>/dev/null && wait "$tested"
    cancel_jobs >/dev/null 2>&1
    eventually queue_is_empty
  fi
  # Their state is about to be deleted, so a slow, orderly shutdown would gain nothing.
  { kill -KILL "${daemons[@]}"; wait; } 2>/dev/null
  rm -rf "$state"
}

make_state() {
  state=$(mktemp -d /tmp/tdsv-queue.XXXXXX)  # not $TMPDIR: socket paths must be short, and configs free of spaces
  chmod 755 "$state"
  trap tear_down EXIT
  trap 'exit 130' INT
  trap 'exit 143' TERM HUP
}

# In the background, because bash holds signals back while a foreground command runs.
run_tested() {
  env --default-signal=INT,QUIT "$@" <&0 &
  tested=$!
  wait "$tested"
}
