#!/bin/sh
# Runs Debian's Slurm with two nodes. It is the first process of its own namespaces, and $1 is its root.
set -eu
if [ $# = 1 ]; then
  mount --rbind /dev "$1/dev"
  mount -t proc proc "$1/proc"
  mount -t sysfs sysfs "$1/sys"
  cp "$0" "$1/boot.sh"
  exec chroot "$1" sh /boot.sh
fi
ip link set lo up
# With no address but 127.0.0.1, the resolver gives Slurm none.
ip address add 127.0.0.2/8 dev lo
hostname control
printf '127.0.0.1 localhost control\n127.0.0.2 node-0\n127.0.0.3 node-1\n' >/etc/hosts
mkdir -p /run/munge /state /gpus /work /var/spool/node-0 /var/spool/node-1
# The GPUs are simulated: Slurm only counts these files.
for gpu in 0 1 2 3; do mknod "/gpus/gpu$gpu" c 195 "$gpu"; done
echo 'Name=gpu File=/gpus/gpu[0-3]' >/etc/slurm/gres.conf
echo CgroupPlugin=disabled >/etc/slurm/cgroup.conf
cat >/etc/slurm/slurm.conf <<END
ClusterName=judge
SlurmctldHost=control
SlurmUser=root
StateSaveLocation=/state
SlurmdSpoolDir=/var/spool/%n
SlurmdPidFile=/run/%n.pid
SlurmdLogFile=/%n.log
SlurmctldLogFile=/control.log
SlurmdParameters=config_overrides
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1
DefMemPerCPU=256
GresTypes=gpu
ReturnToService=2
NodeName=node-[0-1] Port=[7000-7001] CPUs=2 RealMemory=8000 Gres=gpu:4
PartitionName=main Nodes=ALL Default=YES
END
chown -R root: /etc/munge /var/lib/munge /var/log/munge
munged --force
slurmctld
for node in node-0 node-1; do unshare --uts sh -c "hostname $node && slurmd"; done
exec sleep infinity
