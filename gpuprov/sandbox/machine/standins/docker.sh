#!/bin/bash
# Docker and NVIDIA's container toolkit: their installation, and the way into simulated_docker/.
# shellcheck disable=SC2154 source=/dev/null
. /sandbox/standins/common.sh
self=/sandbox/standins/docker.sh
units=/etc/systemd/system
asleep=/run/sandbox-docker-asleep

add_unit() {
  printf '[Service]\nType=%s\nExecStart=%s\n' "$2" "$3" >"$units/$1"
  [ -z "$4" ] || ln -sf "../$1" "$units/multi-user.target.wants/"
}

# systemd would pass on none of its caller's files, which can hold locks.
if [[ $tool == dockerd || $tool == containerd ]]; then
  for file in /proc/self/fd/*; do
    descriptor=${file##*/}
    if ((descriptor > 2 && descriptor != 255)); then exec {descriptor}>&-; fi
  done
fi

case $tool in
  install-client) ln -sf $self /usr/local/bin/docker ;;
  # $2 is empty if the units are not to be enabled.
  install-engine)
    set_fact docker "$1"
    ln -sf $self /usr/local/bin/dockerd
    echo docker:x:999: >>/etc/group
    add_unit containerd.service simple "$self containerd" "$2"
    add_unit docker.socket oneshot /bin/true "$2"
    add_unit docker.service notify /usr/local/bin/dockerd "$2"
    ;;
  install-toolkit)
    set_fact toolkit "$1"
    ln -sf $self /usr/local/bin/nvidia-container-runtime-hook
    IFS=. read -r _ minor _ <<<"$1"
    [ "$minor" -lt 11 ] || ln -sf $self /usr/local/bin/nvidia-ctk
    [ "$minor" -lt 18 ] || add_unit nvidia-cdi-refresh.service oneshot "$self write-cdi-spec /var/run/cdi/nvidia.yaml" yes
    ;;
  write-cdi-spec)
    [ -e /proc/driver/nvidia/version ] && ! has_fault driver-upgraded || exit 1
    device() { printf '    - name: %s\n      containerEdits:\n        deviceNodes:\n' "$1" && printf '            - path: /dev/nvidia%s\n' "${@:2}"; }
    mapfile -t indexes < <(seq 0 $((gpu_count - 1)))
    mkdir -p "${1%/*}"
    {
      printf -- '---\n# simulated\ncdiVersion: 0.5.0\nkind: nvidia.com/gpu\ndevices:\n'
      for index in "${indexes[@]}"; do device "\"$index\"" "$index" && device "GPU-simulated-$index" "$index"; done
      device all "${indexes[@]}"
      printf 'containerEdits:\n    deviceNodes:\n'
      printf '        - path: /dev/nvidia%s\n' ctl -uvm -uvm-tools
      printf '    mounts:\n        - hostPath: %s\n          containerPath: %s\n' "/run/sandbox-driver/libcuda.so.$driver"{,}
    } >"$1"
    ;;
  # A process is named after the file that it was started from, and this one must not pass for a job's `sleep`.
  containerd) ln -sf "$(command -v sleep)" /run/sandbox-containerd && exec -a containerd /run/sandbox-containerd infinity ;;
  *)
    # Most machines never use Docker, so after a boot the daemon does not load until its first client.
    if [[ $tool == dockerd && -p $asleep ]]; then read -r _ <$asleep || true; fi
    program='import sys; sys.path.append("/sandbox/standins"); from simulated_docker.main import main; sys.exit(main(*sys.argv[1:]))'
    exec "$own_python" -IS -X utf8 -c "$program" "$tool" "$@"
    ;;
esac
