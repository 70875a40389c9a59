#!/bin/bash
# A one-node Slurm for tests. It runs as root, listens on loopback only, and keeps all its files in FOLDER.
#
#   bash hpc/local-slurm.sh start FOLDER; source hpc/sites/local.sh FOLDER
#   bash hpc/local-slurm.sh stop FOLDER
set -euo pipefail
usage="usage: bash hpc/local-slurm.sh start|stop FOLDER"
folder=$(realpath -m -- "${2:?$usage}")
export SLURM_CONF=$folder/slurm.conf PATH=$PATH:/usr/sbin

fail() { echo "$1" >&2; exit 1; }

await() {
    for _ in {1..300}; do
        "$@" && return
        sleep 0.1
    done
    return 1
}

pid_of() { cat "$folder/$1.pid" 2>/dev/null; }
# By name too, as a stale pid may be another program's by now. Z is a zombie.
is_stopped() { ! grep -qs "^[0-9]* ($1) [^Z]" "/proc/$(pid_of "$1")/stat"; }
is_ready() { [[ $(sinfo --noheader --format=%t) == idle ]]; }
has_no_jobs() { [[ -z $(squeue --noheader) ]]; }

free_ports() {
    python3 -c 'import socket
held = [socket.create_server(("127.0.0.1", 0)) for _ in range(2)]
print(*(each.getsockname()[1] for each in held))'
}

start() {
    ((EUID == 0)) || fail "This Slurm runs as root."
    [[ $folder =~ ^[[:alnum:]/._+-]+$ ]] || fail "$folder: slurm.conf needs a plainer path."
    is_stopped slurmctld || fail "$folder: it is running already."
    mkdir -p "$folder"/{state,spool}
    chmod 700 "$folder"
    host=$(hostname -s)
    read -r controller_port node_port < <(free_ports)
    cat >"$SLURM_CONF" <<CONF
ClusterName=local
SlurmctldHost=$host(127.0.0.1)
SlurmctldPort=$controller_port
SlurmdPort=$node_port
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket=$folder/munge.socket
StateSaveLocation=$folder/state
SlurmdSpoolDir=$folder/spool
SlurmctldPidFile=$folder/slurmctld.pid
SlurmdPidFile=$folder/slurmd.pid
SlurmctldLogFile=$folder/slurmctld.log
SlurmdLogFile=$folder/slurmd.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
ReturnToService=2
# A job number from an earlier start could meet the shared memory that its killed MPICH ranks left.
FirstJobId=$((RANDOM * 1000 + 1))
# It claims 8 cores, however many there are.
SlurmdParameters=config_overrides
NodeName=$host NodeAddr=127.0.0.1 CPUs=8 RealMemory=16000
PartitionName=debug Nodes=ALL Default=YES MaxTime=INFINITE State=UP
CONF
    trap stop EXIT
    mungekey --create --force --keyfile="$folder/munge.key"
    # Forced, as munged wants a socket that every user can reach.
    munged --force --key-file="$folder/munge.key" --socket="$folder/munge.socket" \
        --pid-file="$folder/munged.pid" --log-file="$folder/munged.log" --seed-file="$folder/munge.seed"
    slurmctld -c
    slurmd
    await is_ready || fail "Slurm did not start: see the logs in $folder."
    trap - EXIT
}

stop() {
    # Jobs would outlive the daemons.
    if ! is_stopped slurmctld && scancel --partition=debug; then
        await has_no_jobs || echo "Some jobs are still ending." >&2
    fi
    for daemon in slurmd slurmctld munged; do
        is_stopped $daemon || kill "$(pid_of $daemon)"
        await is_stopped $daemon || fail "$daemon did not stop."
    done
}

case $1 in
    start) start ;;
    stop) stop ;;
    *) fail "$usage" ;;
esac
