#!/bin/bash
# Block devices are folders of facts under /sandbox/disks, and mounting one mounts a tmpfs of its name.
# shellcheck disable=SC2154 source=/dev/null
. /sandbox/standins/common.sh
disks=/sandbox/disks

folder() { if [ -d "$disks/partition${1//\//_}" ]; then echo "$disks/partition${1//\//_}"; else echo "$disks/${1//\//_}"; fi; }
fact() { cat "$(folder "$1")/$2" 2>/dev/null || true; }
describe() { read_line name "$1/name"; read_line detail "$1/$2"; echo "$name $detail"; }
set_disk() { echo "$3" >"$(folder "$1")/$2"; }
exists() { [ -d "$(folder "$1")" ] || { echo "$tool: $1: not a block device" >&2; exit 32; }; }
add() { mkdir -p "$(folder "$1")"; set_disk "$1" name "$1"; set_disk "$1" gb "$2"; set_disk "$1" model "${3:-}"; }
mount_point() { awk -v device="$1" '$1 == device {place = $2} END {print place}' /proc/self/mounts; }
mount_device() { /bin/mount -t tmpfs -o "size=$(fact "$1" gb)000000000" "$1" "$2"; }

# The disks given, each followed by the array or volume that holds it.
with_holders() { for disk in "$@"; do exists "$disk"; echo "$disk"; fact "$disk" holder; done; }

combine() {
  local holder=$1 signature=$2 total=0 disk
  shift 2
  for disk in "$@"; do
    total=$((total + $(fact "$disk" gb)))
    set_disk "$disk" holder "$holder"
    set_disk "$disk" fs "$signature"
  done
  add "$holder" "$total"
}

attach_blank_disks() {
  local index=0 gb mapping
  rm -rf "$disks"
  if [ -n "$store_is_nvme" ]; then
    # The root disk is not the first: the numbers mean nothing.
    for gb in $store_gb; do
      add "/dev/nvme$((index * 2))n1" "$gb" "Amazon EC2 NVMe Instance Storage"
      ! has_fault store-has-data || set_disk "/dev/nvme$((index * 2))n1" fs xfs
      ! has_fault one-disk-has-data || [ "$index" -gt 0 ] || set_disk /dev/nvme0n1 fs xfs
      index=$((index + 1))
    done
    add /dev/nvme1n1 100 "Amazon Elastic Block Store"
    set_disk /dev/nvme1n1 fs ext4
  else
    add /dev/xvda 100
    for mapping in $mapped_store; do
      [ -n "$store_gb" ] || break
      add "/dev/xvd${mapping##*sd}" "${store_gb%% *}"
      set_disk "/dev/xvd${mapping##*sd}" fs ext3
    done
  fi
}

# An attached EBS volume is a folder in the root, named for its id and its device's letter. Its files are in files/.
for volume in /sandbox-vol-*.?; do
  [ -d "$volume" ] || continue
  if [ -n "$store_is_nvme" ]; then printf -v device '/dev/nvme%dn1' "'${volume: -1}"; else device=/dev/xvd${volume: -1}; fi
  [ ! "$volume" -ef "$(folder "$device")" ] || continue
  mkdir -p "$disks"
  echo "$device" >"$volume/name"
  echo "${store_is_nvme:+Amazon Elastic Block Store}" >"$volume/model"
  echo "${store_is_nvme:+vol${volume:13:-2}}" >"$volume/serial"
  ln -sfn "$volume" "$(folder "$device")"
  # What was a root disk has its files in a partition.
  [ -d "$volume/partition" ] || continue
  echo "$device${store_is_nvme:+p}1" >"$volume/holder"
  ln -sfn "$volume/partition" "$disks/partition$(tr / _ <"$volume/holder")"
done

case "$tool $*" in
  "attach-disks "*)
    [ "$1" != blank-store ] || attach_blank_disks
    # cloud-init's default for ephemeral0.
    [ ! -d "$(folder /dev/xvdb)" ] || mount_device /dev/xvdb /mnt
    ;;
  "claim-store ")
    mapfile -t store < <(lsblk -dnpo NAME,MODEL | awk '/Instance Storage/ {print $1}')
    [ "${#store[@]}" -gt 0 ] || exit 0
    combine /dev/mapper/vg.01-lv_ephemeral LVM2_member "${store[@]}"
    mkdir -p /opt/dlami/nvme
    mount_device /dev/mapper/vg.01-lv_ephemeral /opt/dlami/nvme
    ;;
  "lsblk -dnpo NAME,MODEL" | "lsblk ")
    for disk in "$disks"/_dev_{nvme,xvd}*; do
      [ ! -d "$disk" ] || describe "$disk" model
    done
    ;;
  "lsblk -dnpo NAME,SERIAL")
    for disk in "$disks"/_dev_{nvme,xvd}*; do
      [ ! -d "$disk" ] || describe "$disk" serial
    done
    ;;
  "blkid -p -s UUID -o value /dev/"*) fact "$6" uuid ;;
  "findmnt "*)
    for volume in /sandbox-vol-*.?; do
      if [[ $arguments == "-no SOURCE --mountpoint "* && $4 -ef $volume/files ]]; then exec cat "$volume/name"; fi
    done
    PATH=/usr/bin:/bin exec findmnt "$@"
    ;;
  "mkfs.ext4 -q -m 0 -E nodiscard,root_owner="*)
    exists "$8"
    rm -rf "$(folder "$8")/files"
    mkdir -p "$(folder "$8")/files/lost+found"
    set_disk "$8" fs ext4
    set_disk "$8" uuid "$RANDOM-$RANDOM"
    ;;
  "lsblk -nro MOUNTPOINT /dev/"*)
    devices=$(with_holders "${@:3}")
    for device in $devices; do mount_point "$device"; done
    ;;
  "lsblk -nrpo NAME /dev/"*) with_holders "${@:3}" ;;
  "lsblk -nrpo NAME,FSTYPE,LABEL /dev/"*)
    devices=$(with_holders "${@:3}")
    for device in $devices; do echo "$device $(fact "$device" fs) $(fact "$device" label)"; done
    ;;
  "wipefs --no-act /dev/"*) exists "$2"; fact "$2" fs ;;
  "mdadm --create "*" --run --level=0 --raid-devices=$(($# - 5)) /dev/"*)
    combine "$2" linux_raid_member "${@:6}"
    for disk in "${@:6}"; do set_disk "$disk" label "sandbox:${2##*/}"; done
    ;;
  "mkfs.ext4 -q -m 0 -E nodiscard -L "*) exists "$8"; set_disk "$8" fs ext4; set_disk "$8" label "$7" ;;
  "mount -o noatime /dev/"*)
    [[ $(fact "$3" fs) == ext* ]] || { echo "mount: $3: wrong fs type" >&2; exit 32; }
    if [ -d "$(folder "$3")/files" ]; then /bin/mount --bind "$(folder "$3")/files" "$4"; else mount_device "$3" "$4"; fi
    ;;
  "mount -t "*" -o ro,"*" /dev/"*)
    [[ $(fact "$5" fs) == "$2" && -d $(folder "$5")/files ]] || { echo "mount: $5: wrong fs type" >&2; exit 32; }
    /bin/mount --bind -o ro "$(folder "$5")/files" "$6"
    ;;
  "mount "*) exec /bin/mount "$@" ;;
  "udevadm settle --timeout=30" | "cloud-init single --name "*" --frequency always") ;;
  # A sparse file, since the store is the host's memory.
  "fallocate -l "*) truncate -s "$2" "$3" ;;
  "mkswap /"*) [ -s "$1" ] ;;
  "swapon /"*) echo "$1" >/run/sandbox-swap ;;
  "swapon --show=NAME --noheadings") cat /run/sandbox-swap 2>/dev/null || true ;;
  "swapoff /"*) rm /run/sandbox-swap ;;
  *) unknown ;;
esac
