#!/bin/bash
# systemctl, sudo and their kin. Units run their ExecStart and nothing else: only Docker's have an order.
# shellcheck disable=SC2154 source=/dev/null
. /sandbox/standins/common.sh
units=/etc/systemd/system
enabled=$units/multi-user.target.wants
state=/run/sandbox-units
docker_asleep=/run/sandbox-docker-asleep
start_target="systemctl start --no-block --job-mode=replace-irreversibly"

is_active() {
  local pid
  [ -e "$state/$1.done" ] || { read_line pid "$state/$1.pid" && kill -0 "$pid" 2>/dev/null; }
}

enable_unit() {
  [ -f "$units/$1" ] || unknown
  [ -L "$enabled/$1" ] || ln -s "../$1" "$enabled/"
}

start() {
  local command needed started type file=$units/${1/@*./@.} instance=${1#*@}
  [ -f "$file" ] || { echo "Failed to start $1: Unit $1 not found." >&2; exit 5; }
  ! is_active "$1" || return 0
  read_setting needed "$file" ConditionPathExists=
  [ -e "${needed:-/}" ] || return 0
  read_setting type "$file" Type=
  read_setting started "$file" ExecStart=
  read -ra command <<<"$started"
  command=("${command[@]//%i/${instance%.*}}")
  command=(env -i -C / PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin LANG=C.UTF-8 "${command[@]}")
  umask 022
  if [ "$type" = oneshot ]; then
    "${command[@]}" </dev/null >>/var/log/journal.log 2>&1 || { echo "Job for $1 failed." >&2; return 1; }
    : >"$state/$1.done"
  elif [ "$1" = docker.service ]; then
    start_docker "${command[@]}"
  else
    setsid "${command[@]}" </dev/null >>/var/log/journal.log 2>&1 &
    echo $! >"$state/$1.pid"
  fi
}

# It requires the other two, and tells systemd when it is ready.
start_docker() {
  start containerd.service && start docker.socket && rm -f /run/docker.sock
  setsid "$@" </dev/null >>/var/log/journal.log 2>&1 &
  echo $! >"$state/docker.service.pid"
  until [ -S /run/docker.sock ] || [ -p $docker_asleep ]; do
    kill -0 $! 2>/dev/null || { echo "Job for docker.service failed because the control process exited with error code." >&2; return 1; }
    sleep 0.02
  done
}

stop() {
  [ "$1" != docker.socket ] || stop docker.service
  [ "$1" != docker.service ] || rm -f $docker_asleep
  find "$state" -name "$1.done" -delete
  [[ $1 =~ ^(docker|containerd|gpuprov-container).service$ && -e $state/$1.pid ]] || return 0
  [ "$1" = containerd.service ] || end_process "$state/$1.pid" 2>/dev/null || true
  kill -KILL -- "-$(cat "$state/$1.pid")" 2>/dev/null || true
  rm "$state/$1.pid"
}

# NVIDIA's hook grants devices without telling systemd, which takes them away when it reloads.
revoke_gpus() {
  local mark
  for mark in /run/docker/*/revocable; do
    [ ! -e "$mark" ] || printf 'gpu_count=0\nfaults=gpus-revoked\n' >>"${mark%/*}/facts"
  done
}

end_process() {
  local pid
  pid=$(cat "$1") && kill "$pid" && for _ in {1..500}; do grep -q ') [^Z]' "/proc/$pid/stat" || break; sleep 0.02; done
}

# Of all units, only the queue, jobs, inputs, the saving of results, the guard, the meter and notifications care how they end.
shut_down() {
  echo "1 $1.target start waiting" >"$state/jobs"
  (
    for unit in "$state"/gpuprov-{queue,job[-@]*,inputs,save,guard,meter,notify}.service.pid; do end_process "$unit" || true; done
    kill "-$2" 1
  ) </dev/null >/dev/null 2>&1 &
}

load_host_keys() {
  mkdir -p /run/sshd
  cp /etc/ssh/ssh_host_*_key /run/
  mv /run/ssh_host_*_key /run/sshd/
  for key in /run/sshd/*; do [ -e "/etc/ssh/${key##*/}" ] || rm "$key"; done
}

if [[ $tool == systemctl && ${*: -1} =~ ^(docker|containerd)$ ]]; then set -- "${@:1:$#-1}" "${*: -1}.service"; fi
case "$tool $*" in
  "boot "*)
    [ -e /var/run ] || ln -s /run /var/run
    [ ! -e "$enabled/docker.service" ] || mkfifo $docker_asleep
    mkdir -p "$state"
    : >>/var/log/sandbox-console
    grep -q " $HOSTNAME$" /etc/hosts || echo "127.0.0.1 $HOSTNAME" >>/etc/hosts
    find /tmp -mindepth 1 -delete
    /sandbox/standins/disks.sh attach-disks "$1"
    /sandbox/standins/driver.sh attach-gpus
    has_fault driver-not-loaded || modprobe nvidia 2>/dev/null || true
    load_host_keys
    [ -z "$has_nvswitch" ] || (start nvidia-fabricmanager.service) || true
    # The one ordering: the steps wait for a unit that asks for it.
    first=$(grep -ls '^Before=gpuprov-bootstrap.service' "$enabled"/*) && { start "${first##*/}" || true; }
    for unit in "$enabled"/*; do [ ! -e "$unit" ] || [ "$unit" = "$first" ] || start "${unit##*/}" || true; done
    ;;
  "systemctl reboot" | "reboot " | "$start_target reboot.target") shut_down reboot USR1 ;;
  "systemctl poweroff"* | "poweroff " | "$start_target poweroff.target") shut_down poweroff USR2 ;;
  "systemctl list-jobs") cat "$state/jobs" 2>/dev/null || echo "No jobs running." ;;
  "systemctl enable --now "*) enable_unit "${*: -1}"; start "${*: -1}" ;;
  "systemctl enable --no-reload "*) enable_unit "$3" ;;
  "systemctl daemon-reload") revoke_gpus ;;
  "systemctl reset-failed "* | "loginctl enable-linger $login") ;;
  "usermod -aG docker $login") grep -q ^docker: /etc/group && sed -i "/^docker:/s/[^:]*$/$login/" /etc/group ;;
  "systemctl is-system-running") if [ -e "$state/jobs" ]; then echo stopping; exit 1; else echo running; fi ;;
  "systemctl is-active --quiet "*) is_active "$3" ;;
  "systemctl is-active "*) if is_active "$2"; then echo active; else echo inactive; exit 3; fi ;;
  "systemctl is-enabled --quiet "*) [ -e "$enabled/$3" ] ;;
  "systemctl enable "*) enable_unit "$2" ;;
  "systemctl disable "*) [ -n "$2" ] && rm -f "$enabled/$2" ;;
  "systemctl stop "*) for unit in "${@:2}"; do stop "$unit"; done ;;
  "systemctl start "*) start "$2" ;;
  "systemctl restart docker.service") stop "$2"; start "$2" ;;
  "systemctl restart "*) rm -f "$state/$2.done"; end_process "$state/$2.pid" 2>/dev/null || true; start "$2" ;;
  # Debian's kin and Amazon Linux each know only their own name for it.
  "systemctl reload ssh.service") [ "$system" != amzn-2023 ] || exit 5; load_host_keys ;;
  "systemctl reload sshd.service") [ "$system" = amzn-2023 ] || exit 5; load_host_keys ;;
  "sudo "*)
    [ "${1:-}" != -n ] || shift
    [[ ${1:--} != -* ]] || unknown
    exec env -i PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin HOME=/root SUDO_USER="$login" LANG=C.UTF-8 "$@"
    ;;
  "runuser -u $login -- "*) exec env USER="$login" LOGNAME="$login" "${@:4}" ;;
  "ssh-keygen "*)
    [ ! -x /usr/bin/ssh-keygen ] || exec /usr/bin/ssh-keygen "$@"
    [[ $arguments == "-q -t ed25519 "*" -f "* ]] || unknown
    mv /sandbox/spare-key "${*: -1}"
    mv /sandbox/spare-key.pub "${*: -1}.pub"
    ;;
  *) unknown ;;
esac
