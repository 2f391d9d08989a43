#!/usr/bin/env bash
# Run a command beside a private one-node Slurm on loopback, with TDSV_TEST_QUEUE=slurm. Needs root.
set -euo pipefail
# shellcheck source=tests/daemons.sh
. "$(dirname "$0")/daemons.sh"
(($#)) || fail "usage: tests/with_slurm.sh COMMAND..."
PATH=$PATH:/usr/sbin
require "slurm-wlm munge" munged mungekey slurmctld slurmd sbatch python3

cancel_jobs() { scancel --user=root; }
queue_is_empty() { [[ -z $(squeue --noheader) ]]; }
node_is_idle() { [[ $(sinfo --noheader --format=%t) == idle ]]; }
free_port() { python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])'; }

# The daemons listen on the address of the host's name.
host=$(hostname -s)
[[ $(getent ahostsv4 "$(hostname)") == 127.* ]] || fail "$(hostname) is not a loopback name; make it one in /etc/hosts"

make_state
export SLURM_CONF=$state/slurm.conf TDSV_TEST_QUEUE=slurm
cat >"$SLURM_CONF" <<EOF
ClusterName=tdsv
SlurmctldHost=$host(127.0.0.1)
SlurmctldPort=$(free_port)
SlurmdPort=$(free_port)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket=$state/munge.socket
SlurmUser=root
StateSaveLocation=$state/controller
SlurmdSpoolDir=$state/node
SlurmctldPidFile=$state/slurmctld.pid
SlurmdPidFile=$state/slurmd.pid
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
# Start jobs as soon as they can run. Eight slots, whatever the hardware, take most arrays in one round.
SchedulerType=sched/builtin
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1
KillWait=2
SlurmdParameters=config_overrides
NodeName=$host NodeAddr=127.0.0.1 CPUs=8 RealMemory=16000
PartitionName=test Nodes=ALL Default=YES
EOF

mungekey --create --keyfile="$state/munge.key"
start_daemon munged --foreground --key-file="$state/munge.key" --socket="$state/munge.socket" \
  --pid-file="$state/munge.pid" --seed-file="$state/munge.seed"
await test -S "$state/munge.socket"
start_daemon slurmctld -D
start_daemon slurmd -D
await node_is_idle
run_tested "$@"
