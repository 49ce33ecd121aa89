#!/usr/bin/env bash
# Starts or stops a one-node SLURM on loopback, with two pretend GPUs, for tests/test_slurm.py.
# It needs root on Debian or Ubuntu, and keeps all its files apart from any real SLURM's.
set -euo pipefail
home=/var/tmp/actionmill-slurm
export SLURM_CONF=$home/slurm.conf PATH=$PATH:/usr/sbin

stop() {
    [ -d $home ] || return 0
    timeout 5 scancel --partition main 2>/dev/null || true
    for file in "$home"/*.pid; do
        [ -f "$file" ] && pid=$(<"$file") && kill "$pid" 2>/dev/null && timeout 10 tail --pid "$pid" -s 0.1 -f /dev/null
    done || true
    rm -rf $home
}

start() {
    [ "$(id -u)" = 0 ] || { echo "Starting SLURM needs root: sudo make slurm-start"; exit 1; }
    if ! command -v slurmctld >/dev/null; then
        apt-get update -qq
        DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends \
            munge slurmctld slurmd slurm-client
    fi
    stop
    mkdir -m 755 $home $home/{bin,spool,state}
    mknod $home/gpu0 c 1 3
    mknod $home/gpu1 c 1 5
    host=$(hostname -s)
    echo "Name=gpu File=$home/gpu[0-1]" >$home/gres.conf
    cat >$SLURM_CONF <<CONF
ClusterName=actionmill
SlurmctldHost=$host(127.0.0.1)
SlurmctldPort=16817
SlurmdPort=16818
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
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
SlurmdSpoolDir=$home/spool
SlurmctldPidFile=$home/slurmctld.pid
SlurmdPidFile=$home/slurmd.pid
SlurmctldLogFile=$home/slurmctld.log
SlurmdLogFile=$home/slurmd.log
NodeName=$host NodeAddr=127.0.0.1 CPUs=16 RealMemory=100000 Gres=gpu:2
PartitionName=main Nodes=$host Default=YES State=UP
CONF
    # Snakemake's executor drops SLURM_CONF before it calls srun.
    for program in sbatch scancel scontrol sinfo squeue srun; do
        printf '#!/bin/sh\nSLURM_CONF=%s exec %s "$@"\n' $SLURM_CONF "$(command -v $program)" >$home/bin/$program
        chmod +x $home/bin/$program
    done
    mungekey --create --keyfile $home/munge.key
    munged --force --key-file $home/munge.key --socket $home/munge.socket \
        --pid-file $home/munged.pid --log-file $home/munged.log --seed-file $home/munged.seed
    slurmctld
    slurmd
    for _ in $(seq 60); do
        [ "$(sinfo --noheader --format %T 2>/dev/null)" = idle ] && return
        sleep 0.5
    done
    tail $home/*.log
    exit 1
}

"$1"
