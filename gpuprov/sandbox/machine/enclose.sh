#!/bin/bash
# Runs as PID 1 in fresh user, mount, PID, network, UTS and IPC namespaces, and makes $1 their root.
# $2 is the host name. The rest are pairs of a host folder and the place where it appears, read-only.
set -euo pipefail
[ $$ -eq 1 ] || { echo "This must not run outside its namespaces." >&2; exit 1; }
root=$1
echo "$2" >/proc/sys/kernel/hostname || true
shift 2

read_only() {
  mount --rbind "$1" "$2"
  findmnt --noheadings --list --submounts --output TARGET --mountpoint "$2" | while IFS= read -r target; do
    mount -o remount,bind,ro "$target"
  done
}

mount --bind "$root" "$root"
cd "$root"
while [ $# -gt 0 ]; do
  read_only "$1" "$root$2"
  shift 2
done
mount --bind sandbox/local usr/local
mount -t tmpfs tmpfs run

# Not sticky: Linux would refuse `>/dev/null` there, as the device has another owner.
mount -t tmpfs -o mode=755 tmpfs dev
for device in null zero full random urandom tty; do
  : >"dev/$device"
  # Read-only stops a chmod of the host's node, but not writes to the device.
  mount --bind "/dev/$device" "dev/$device"
  mount -o remount,bind,ro "dev/$device"
done
mkdir dev/pts dev/shm
mount -t devpts -o newinstance,ptmxmode=0666 devpts dev/pts
ln -s pts/ptmx dev/ptmx
ln -s /proc/self/fd dev/fd
ln -s /var/log/sandbox-console dev/console
ln -s fd/0 dev/stdin
ln -s fd/1 dev/stdout
ln -s fd/2 dev/stderr

# When root starts the sandbox, the one user in here is the host's root, who owns these files.
mount -t proc proc proc
echo 0 >proc/sys/user/max_cgroup_namespaces
while IFS= read -r entry; do
  mount --bind -o ro "$entry" "$entry"
done < <(find proc -mindepth 1 -maxdepth 1 ! -name '[0-9]*' \( -type d -o -type f -perm /222 \))

pivot_root . sandbox/host
umount --lazy /sandbox/host
cd /

# A second user namespace locks all of the mounts above. PID 1 then lives until the sandbox closes its pipe,
# or the machine signals it to reboot or power off.
exec unshare --user --map-root-user --mount bash -c 'trap "echo reboot; exit" USR1; trap "echo poweroff; exit" USR2; echo ready; read -r _'
