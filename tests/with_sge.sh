#!/usr/bin/env bash
# Run a command beside a private one-node Grid Engine, with TDSV_TEST_QUEUE=sge. Needs root.
# Its daemons listen on every address, so they and the command share a network namespace that has only loopback.
set -euo pipefail
# shellcheck source=tests/daemons.sh
. "$(dirname "$0")/daemons.sh"
(($#)) || fail "usage: tests/with_sge.sh COMMAND..."
PATH=$PATH:/usr/sbin
require "gridengine-master gridengine-exec gridengine-client iproute2" sge_qmaster sge_execd qsub ip unshare
[[ $1 == --in-namespace ]] || exec unshare --net "$0" --in-namespace "$@"
shift

cancel_jobs() { qdel -u root; }
queue_is_empty() { [[ -z $(qstat) ]]; }
node_is_idle() { qselect -q all.q && ! qselect -qs u; }

ip link set lo up
ip address add 127.0.0.2/8 dev lo  # without an address besides 127.0.0.1, name lookups fail

make_state
export SGE_ROOT=$state SGE_CELL=default SGE_QMASTER_PORT=6444 SGE_EXECD_PORT=6445 TDSV_TEST_QUEUE=sge
shared=/usr/share/gridengine
programs=/usr/lib/gridengine
common=$state/default/common
mkdir -p "$common" "$state"/{spooldb,qmaster/job_scripts,execd}
ln -s /var/lib/gridengine/{bin,lib,util,utilbin} "$state"
echo localhost >"$common/act_qmaster"
echo "localhost $(hostname)" >"$common/host_aliases"

# with_settings NAME=VALUE...: copy a Grid Engine configuration from input to output, with these values.
with_settings() {
  local setting edits=()
  for setting; do edits+=(-e "s|^${setting%%=*} .*|${setting%%=*} ${setting#*=}|"); done
  sed -e "s|/var/spool/gridengine|$state|" "${edits[@]}"
}

with_settings admin_user=none <$shared/default-bootstrap >"$common/bootstrap"
with_settings min_uid=0 min_gid=0 mailer=/bin/true load_report_time=00:00:02 \
  <$shared/default-configuration >"$state/global"
{
  $programs/spoolinit berkeleydb libspoolb "$state/spooldb" init
  $programs/spooldefaults configuration "$state/global"
  $programs/spooldefaults complexes $shared/util/resources/centry
  $programs/spooldefaults usersets $shared/util/resources/usersets
  $programs/spooldefaults managers root
} >"$state/spool.log"

SGE_ND=1 start_daemon sge_qmaster
await qconf -sh
# Start jobs as soon as they can run. Eight slots, whatever the hardware and its load, take most arrays in one round.
qconf -ssconf | with_settings schedule_interval=0:0:1 flush_submit_sec=1 flush_finish_sec=1 >"$state/scheduler"
qconf -sq | with_settings qname=all.q hostlist=localhost slots=8 pe_list=smp load_thresholds=NONE >"$state/queue"
cat >"$state/smp" <<'EOF'
pe_name smp
slots 8
user_lists NONE
xuser_lists NONE
start_proc_args NONE
stop_proc_args NONE
allocation_rule $pe_slots
control_slaves FALSE
job_is_first_task TRUE
urgency_slots min
accounting_summary FALSE
qsort_args NONE
EOF
await qconf -as localhost
await qconf -Msconf "$state/scheduler"
await qconf -Ap "$state/smp"
await qconf -Aq "$state/queue"
SGE_ND=1 start_daemon sge_execd
await node_is_idle
run_tested "$@"
