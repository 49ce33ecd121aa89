#!/usr/bin/env bash
# Starts or stops a SLURM for the tests, with two pretend GPUs on each node.
#   start             one node on loopback, for tests/test_slurm.py
#   start_two_nodes   each node in a network namespace, for tests/test_slurm_nodes.py
# It needs root on Debian or Ubuntu, and keeps all its files apart from any real SLURM's.
set -euo pipefail
home=/var/tmp/actionmill-slurm host=$(hostname -s) network=10.213.47
export SLURM_CONF=$home/slurm.conf PATH=$PATH:/usr/sbin

stop() {
    [ -d $home ] || return 0
    timeout 5 scancel --partition main 2>/dev/null || true
    for file in "$home"/*.pid; do
        [ -f "$file" ] && pid=$(<"$file") && kill "$pid" 2>/dev/null && timeout 10 tail --pid "$pid" -s 0.1 -f /dev/null
    done || true
    if [ -f $home/two-nodes ]; then
        for number in 1 2; do
            ip netns pids actionmill$number | xargs -r kill -9
            ip link delete actionmill$number
            ip netns delete actionmill$number
        done || true
        ip link delete actionmill0 || true
    fi
    rm -rf $home
}

prepare() {
    [ "$(id -u)" = 0 ] || { echo "Starting SLURM needs root: sudo make slurm-start"; exit 1; }
    if ! command -v slurmctld >/dev/null; then
        apt-get update -qq
        DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends \
            iproute2 munge slurmctld slurmd slurm-client
    fi
    stop
    mkdir -m 755 $home $home/{bin,spool,state}
    mknod $home/gpu0 c 1 3
    mknod $home/gpu1 c 1 5
    echo "Name=gpu File=$home/gpu[0-1]" >$home/gres.conf
    cat >$SLURM_CONF <<CONF
ClusterName=actionmill
SlurmctldPort=16817
SlurmdPort=16818
SlurmUser=root
AuthInfo=socket=$home/munge.socket,cred_expire=5
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MinJobAge=43200
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
GresTypes=gpu
StateSaveLocation=$home/state
SlurmdSpoolDir=$home/spool/%n
SlurmctldPidFile=$home/slurmctld.pid
SlurmdPidFile=$home/slurmd-%n.pid
SlurmctldLogFile=$home/slurmctld.log
SlurmdLogFile=$home/slurmd-%n.log
NodeName=DEFAULT CPUs=32 RealMemory=200000 Gres=gpu:2
$1
PartitionName=main Nodes=ALL Default=YES State=UP
CONF
    # Snakemake's executor drops SLURM_CONF before it calls srun.
    for program in sbatch scancel scontrol sinfo squeue srun; do
        printf '#!/bin/sh\nSLURM_CONF=%s exec %s "$@"\n' $SLURM_CONF "$(command -v $program)" >$home/bin/$program
        chmod +x $home/bin/$program
    done
    mungekey --create --keyfile $home/munge.key
    munged --force --key-file $home/munge.key --socket $home/munge.socket \
        --pid-file $home/munged.pid --log-file $home/munged.log --seed-file $home/munged.seed
}

wait_until_idle() {
    for _ in $(seq 60); do
        [ "$(sinfo --partition main --noheader --format %T 2>/dev/null)" = idle ] && return
        sleep 0.5
    done
    tail $home/*.log
    exit 1
}

start() {
    prepare "SlurmctldHost=$host(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
NodeName=$host NodeAddr=127.0.0.1"
    mkdir "$home/spool/$host"
    slurmctld
    slurmd
    wait_until_idle
}

# The nodes' host names resolve to nothing. A job in the partition `urgent` cancels the others.
start_two_nodes() {
    prepare "SlurmctldHost=$host($network.100)
SlurmdTimeout=10
KillWait=10
ReturnToService=2
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
NodeName=node1 NodeAddr=$network.1
NodeName=node2 NodeAddr=$network.2
PartitionName=urgent Nodes=ALL PriorityTier=2"
    touch $home/two-nodes
    ip link add actionmill0 up type bridge
    ip address add $network.100/24 dev actionmill0
    slurmctld
    for number in 1 2; do
        name=actionmill$number
        ip netns add $name
        ip link add $name up master actionmill0 type veth peer name eth0 netns $name
        ip -netns $name address add $network.$number/24 dev eth0
        ip -netns $name link set lo up
        boot $number
    done
    wait_until_idle
}

boot() {
    ip -netns "actionmill$1" link set eth0 up
    mkdir -p "$home/spool/node$1"
    nsenter --net="/run/netns/actionmill$1" unshare --uts sh -c "hostname node$1 && slurmd -N node$1"
}

# As in a power cut, the other node hears nothing of it.
crash() {
    ip -netns "actionmill$1" link set eth0 down
    ip netns pids "actionmill$1" | xargs -r kill -9
}

"$@"
