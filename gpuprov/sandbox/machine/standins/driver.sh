#!/bin/bash
# nvidia-smi, the kernel module and its tools, and nvcc.
# shellcheck disable=SC2154 source=/dev/null
. /sandbox/standins/common.sh
loaded=/proc/driver/nvidia/version
nouveau=/sys/bus/pci/drivers/nouveau
# Each GPU's percent:MiB, from `simulate load`. `simulate hang` adds :hung.
read_line loads /run/sandbox-load
read -ra load <<<"$loads"
# In a container, which of the machine's GPUs it has.
read -ra own_gpus <<<"${gpu_indexes:-}"
# What the last GPU answers in place of its readings, from `simulate gpu-error`. The status stays 0.
read_line error /run/sandbox-gpu-error
# NVML's mask of reasons, from `simulate throttling`.
read_line throttling /run/sandbox-throttling

say() { printf %s "$1"; }
field() {
  local percent mib is_hung
  IFS=: read -r percent mib is_hung <<<"${load[$2]:-0:0}"
  if [ -n "$error" ] && [ "$2" -eq $((gpu_count - 1)) ]; then
    case $error:$1 in
      *reset:memory.* | *reset:power.limit) ;;
      *reset:utilization.* | *reset:power.draw) say "[N/A]"; return ;;
      *:memory.* | *:utilization.* | *:power.* | *:pstate) say "[$error]"; return ;;
    esac
  fi
  case $1 in
    pstate) say P0 ;;
    index) say "$2" ;;
    name | gpu_name) say "$gpu_name" ;;
    uuid | gpu_uuid) say "GPU-simulated-${own_gpus[$2]:-$2}" ;;
    driver_version) say "$driver" ;;
    utilization.gpu) say "$percent" ;;
    utilization.memory) if [ -n "$is_hung" ]; then say 0; else say $((percent / 2)); fi ;;
    power.draw) if [ -n "$is_hung" ]; then say 70.00; else say $((20 + percent * 2)).00; fi ;;
    power.limit) say 300.00 ;;
    clocks.sm) if [ -n "$throttling" ]; then say 600; else say 1500; fi ;;
    clocks.max.sm) say 1500 ;;
    clocks_throttle_reasons.active) printf '0x%016X' "${throttling:-0}" ;;
    clocks_event_reasons.active) [ "${driver%%.*}" -ge 535 ] && printf '0x%016X' "${throttling:-0}" ;;
    memory.used | used_memory) say "$mib$3" ;;
    memory.total) say "$gpu_mib$3" ;;
    compute_cap) [ "${driver%%.*}" -ge 510 ] && say "$capability" ;;
    compute_mode) if has_fault exclusive-mode; then say Exclusive_Process; else say Default; fi ;;
    pci.bus_id) say "00000000:00:1${own_gpus[$2]:-$2}.0" ;;
    pid) say 4242 ;;
    process_name) say /simulated/bin/python ;;
    *) return 1 ;;
  esac
}

query() {
  local index name separator unit=" MiB"
  [[ $2 != *nounits* ]] || unit=
  for name in ${1//,/ }; do
    field "$name" 0 "" >/dev/null || { echo "Field \"$name\" is not a valid field to query."; exit 2; }
  done
  [[ $2 == *noheader* ]] || echo "${1//,/, }"
  for ((index = 0; index < gpu_count; index++)); do
    [[ $1 != *pid* || ${load[index]:-0:0} != *:0 ]] || continue
    separator=
    for name in ${1//,/ }; do
      printf %s "$separator"
      field "$name" "$index" "$unit"
      separator=", "
    done
    echo
  done
}

driver_fits() {
  local branch=${driver%%.*} generation=${capability/./}
  [ -n "$driver" ] && [ "$pci_gpus" -gt 0 ] && ! has_fault driver-broken || return 1
  if [ "$generation" -lt 75 ]; then
    [ -z "$is_open_module" ] && [ "$branch" -le $((generation < 50 ? 470 : 580)) ]
  else
    [ "$generation" -lt 100 ] || [ -n "$is_open_module" ]
  fi
}

bind_gpus_to() {
  for device in /sys/bus/pci/devices/*; do
    [ ! -d "$device" ] || ln -sfn "../../drivers/$1" "$device/driver"
  done
}

case "$tool $*" in
  "attach-gpus ")
    /bin/mount -t tmpfs tmpfs /proc/driver
    rm -rf /sys/bus/pci/devices
    for ((index = 0; index < pci_gpus; index++)); do
      mkdir -p "/sys/bus/pci/devices/0000:00:1$index.0"
      cd "$_" || exit
      echo 0x10de >vendor; echo "0x$pci_id" >device; echo 0x030200 >class
    done
    rm -rf $nouveau
    if has_fault nouveau && ! grep -qsx 'blacklist nouveau' /etc/modprobe.d/*; then
      mkdir -p $nouveau
      bind_gpus_to nouveau
    fi
    ;;
  "modprobe nvidia")
    if has_fault kernel-upgraded; then echo "modprobe: FATAL: Module nvidia not found" >&2; exit 1; fi
    if ! driver_fits || [ -d $nouveau ]; then
      echo "modprobe: ERROR: could not insert 'nvidia': No such device" >&2
      exit 1
    fi
    mkdir -p "${loaded%/*}"
    echo "NVRM version: NVIDIA UNIX ${is_open_module:+Open }Kernel Module  $driver  (simulated)" >"$loaded"
    bind_gpus_to nvidia
    # Plain files, for containers to be given.
    for node in ctl -uvm -uvm-tools; do : >"/dev/nvidia$node"; done
    for ((index = 0; index < gpu_count; index++)); do : >"/dev/nvidia$index"; done
    install -D /dev/null "/run/sandbox-driver/libcuda.so.$driver"
    ;;
  "modprobe ib_umad" | "dkms autoinstall -k "*) ;;
  "rmmod nvidia") rm $loaded ;;
  # nouveau holds the console, and the others were never loaded.
  "rmmod "*) exit 1 ;;
  "modinfo nvidia"* | "modinfo -k "*)
    if [ -z "$driver" ] || has_fault kernel-upgraded; then echo "modinfo: ERROR: Module $1 not found." >&2; exit 1; fi
    printf 'version:  %s\nlicense:  %s\n' "$driver" "$([ -n "$is_open_module" ] && echo Dual MIT/GPL || echo NVIDIA)"
    ;;
  "fabric-manager ") [ -n "$has_nvswitch" ] && ! has_fault fabric-manager-broken ;;
  "dkms status") [ -z "$driver" ] || echo "nvidia/$driver, 5.15.0-1-earlier, x86_64: installed" ;;
  "dmesg ") cat /run/sandbox-kernel-log 2>/dev/null || true ;;
  "nvcc --version")
    toolkit=$(cd -P "${0%/bin/nvcc}" && pwd)
    echo "Cuda compilation tools (simulated), release ${toolkit##*-}, V${toolkit##*-}.0"
    ;;
  nvidia-smi*)
    ! has_fault smi-hangs || exec sleep 3600
    if [ ! -e "$loaded" ]; then
      echo "NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver."
      exit 9
    fi
    if has_fault gpus-revoked; then echo "Failed to initialize NVML: Unknown Error"; exit 255; fi
    if has_fault driver-upgraded; then echo "Failed to initialize NVML: Driver/library version mismatch"; exit 18; fi
    case "$*" in
      "")
        echo "NVIDIA-SMI $driver (simulated)   $([ "${driver%%.*}" -ge 610 ] && echo KMD || echo Driver) Version: $driver"
        query index,name,memory.total noheader
        ;;
      "-pm 1") echo "Enabled persistence mode (simulated)" ;;
      "dmon -s t -c 1")
        printf '# gpu  rxpci  txpci\n# Idx   MB/s   MB/s\n'
        query index noheader | sed 's/.*/    &      0      0/'
        ;;
      -L) query index,name noheader | sed 's/^\([0-9]*\),/GPU \1:/' ;;
      "--query-gpu="*" --format=csv"* | "--query-compute-apps="*" --format=csv"*) query "${1#*=}" "$2" ;;
      *) unknown ;;
    esac
    ;;
  *) unknown ;;
esac
