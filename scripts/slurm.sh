#!/usr/bin/env bash
# A one-node Slurm for trying rlbench's launcher, on Debian, as root.
# It lives in a network namespace that has only loopback, and leaves /etc/slurm alone.
set -euo pipefail

home=/run/rlbench-slurm
export SLURM_CONF=$home/slurm.conf
inside() { nsenter --net=/run/netns/rlbench-slurm "$@"; }

start() {
    mkdir -m 755 $home $home/state $home/spool
    ip netns add rlbench-slurm
    inside ip link set lo up
    inside ip address add 127.0.0.2/8 dev lo  # with 127.0.0.1 alone, getaddrinfo finds nothing
    (umask 77 && head -c 1024 /dev/urandom > $home/munge.key)
    cat > $SLURM_CONF <<END
ClusterName=rlbench
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$home/munge.socket
StateSaveLocation=$home/state
SlurmdSpoolDir=$home/spool
SlurmctldPidFile=$home/slurmctld.pid
SlurmdPidFile=$home/slurmd.pid
SlurmctldLogFile=$home/slurmctld.log
SlurmdLogFile=$home/slurmd.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
NodeName=$(hostname -s) NodeAddr=127.0.0.1 CPUs=$(nproc) RealMemory=$(free -m | awk '/Mem/ {print $2}')
PartitionName=main Nodes=ALL Default=YES MaxTime=INFINITE State=UP
END
    munged --key-file=$home/munge.key --socket=$home/munge.socket --pid-file=$home/munged.pid \
        --log-file=$home/munged.log --seed-file=$home/munged.seed
    inside slurmctld
    inside slurmd
    for _ in $(seq 10); do
        [[ $(inside sinfo --noheader --format=%T) == idle ]] && return
        sleep 1
    done
    echo "The node didn't come up. See $home/slurmd.log." >&2
    return 1
}

stop() {
    inside timeout 10 scancel --partition=main || true
    for daemon in slurmd slurmctld munged; do
        [[ -f $home/$daemon.pid ]] && pid=$(< $home/$daemon.pid) && kill "$pid" || continue
        timeout 10 tail --pid="$pid" -f /dev/null || true
    done
    ip netns delete rlbench-slurm || true
    rm -rf $home
}

case ${1:-} in
    install) apt-get update && apt-get install --yes --no-install-recommends slurm-wlm munge iproute2 ;;
    start) start ;;
    run) shift && inside "$@" ;;
    stop) stop ;;
    *) echo "usage: $0 install | start | run COMMAND... | stop" >&2 && exit 2 ;;
esac
