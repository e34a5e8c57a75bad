#!/bin/bash
# Runs inside the new root. Makes repositories in /srv, laid out as Debian's and NVIDIA's are.
set -euo pipefail
kernel=$1
version=$2
branch=${version%%.*}
driver=/inputs/driver
# shellcheck source=/dev/null
. /etc/os-release
debian=/srv/debian
nvidia=/srv/nvidia/debian$VERSION_ID/x86_64
toolkit=/srv/nvidia-container/stable/deb/amd64
mkdir -p "$debian"/pool/{main,contrib} "$nvidia" "$toolkit"

# add PACKAGE PATH [MODE]: a file of the package, from standard input.
add() { install -D -m "${3:-644}" /dev/stdin "/inputs/packages/$1/$2"; }

# pack PACKAGE VERSION FOLDER [DEPENDS]
pack() {
  add "$1" DEBIAN/control <<EOF
Package: $1
Version: $2
Architecture: all
Maintainer: gpuprov
Description: simulated stand-in${4:+
Depends: $4}
EOF
  dpkg-deb --build -Zgzip "/inputs/packages/$1" "$3/${1}_${2}_all.deb" >/dev/null
}

# Real packages that Debian's image lacks, and that the steps therefore install.
mkdir -p /inputs/downloads/partial
real=(mdadm python3-venv)
[ "$VERSION_ID" = 12 ] || real+=(docker.io docker-cli docker-buildx apparmor)
apt-get install -qq --download-only --no-install-recommends -o Dir::Cache::archives=/inputs/downloads "${real[@]}"
# The large ones are packed again without compression, which is slow under emulation.
shopt -s nullglob
for deb in /inputs/downloads/{python3-*-whl,docker*,containerd,runc,apparmor}_*.deb; do
  dpkg-deb --raw-extract "$deb" /inputs/unpacked
  # Only Docker's own profile is wanted: the others take minutes to load.
  for profile in /inputs/unpacked/etc/apparmor.d/*; do [ ! -f "$profile" ] || : >"$profile"; done
  for wheel in /inputs/unpacked/usr/share/python-wheels/*.whl; do python3 /inputs/precompile.py "$wheel"; done
  dpkg-deb --build -Znone /inputs/unpacked "$deb" >/dev/null
  rm -r /inputs/unpacked
done
mv /inputs/downloads/*.deb "$debian/pool/main"

echo '# simulated' | add "linux-headers-$kernel" "usr/lib/modules/$kernel/build/Makefile"
pack "linux-headers-$kernel" "$(dpkg-query -Wf '${Version}' "linux-image-$kernel")" "$debian/pool/main"
pack nvidia-support 20220217+3 "$debian/pool/contrib"

keyring=usr/share/keyrings/cuda-archive-keyring.gpg
sqop generate-key simulated >/inputs/key
sqop extract-cert --no-armor </inputs/key | add cuda-keyring $keyring
echo "deb [signed-by=/$keyring] file:$nvidia/ /" | add cuda-keyring "etc/apt/sources.list.d/cuda-debian$VERSION_ID-x86_64.list"
pack cuda-keyring 1.1-1 "$nvidia"

printf 'Package: nvidia-*\nPin: version %s*\nPin-Priority: 1000\n' "$branch" |
  add "nvidia-driver-pinning-$branch" etc/apt/preferences.d/nvidia-driver-pin
pack "nvidia-driver-pinning-$branch" "$branch-1" "$nvidia"

add nvidia-driver-cuda usr/bin/nvidia-smi 755 <"$driver/nvidia-smi.sh"
add nvidia-driver-cuda usr/lib/x86_64-linux-gnu/libcuda.so.1 <"$driver/libcuda.so.1"
add nvidia-persistenced usr/lib/systemd/system/nvidia-persistenced.service <"$driver/nvidia-persistenced.service"
for module in nvidia nvidia-uvm; do add nvidia-kernel-open-dkms "usr/src/nvidia/$module.ko" <"$driver/$module.ko"; done
add nvidia-kernel-open-dkms DEBIAN/postinst 755 <<EOF
#!/bin/sh
# As DKMS does, it makes no module for a kernel without headers, and still succeeds.
[ -e /lib/modules/$kernel/build/Makefile ] || exit 0
install -D -m 644 -t /lib/modules/$kernel/updates/dkms /usr/src/nvidia/*.ko && depmod $kernel
EOF
# The newer branch is what apt takes if the pin is not in place first.
for release in "$version-1" 620.70.06-1; do
  pack nvidia-driver-cuda "$release" "$nvidia" 'nvidia-support, nvidia-persistenced'
  pack nvidia-persistenced "$release" "$nvidia"
  pack nvidia-kernel-open-dkms "$release" "$nvidia"
done

add nvidia-container-toolkit-base usr/bin/nvidia-ctk 755 <"$driver/nvidia-ctk.sh"
pack nvidia-container-toolkit-base 1.20.1-1 "$toolkit"
pack libnvidia-container1 1.20.1-1 "$toolkit"
pack libnvidia-container-tools 1.20.1-1 "$toolkit" 'libnvidia-container1 (>= 1.20.1-1)'
pack nvidia-container-toolkit 1.20.1-1 "$toolkit" 'nvidia-container-toolkit-base (= 1.20.1-1), libnvidia-container-tools (= 1.20.1-1)'

sqop extract-cert </inputs/key >/srv/nvidia-container/gpgkey

for folder in "$nvidia" "$toolkit"; do
  cd "$folder"
  apt-ftparchive packages . >Packages
  apt-ftparchive release . >/inputs/Release && mv /inputs/Release .
  sqop sign /inputs/key <Release >Release.gpg
done

cd "$debian"
for component in main contrib; do
  mkdir -p "dists/$VERSION_CODENAME/$component/binary-amd64"
  # apt computes each sum that is listed, which is slow under emulation.
  apt-ftparchive --no-md5 --no-sha1 --no-sha512 packages "pool/$component" >"dists/$VERSION_CODENAME/$component/binary-amd64/Packages"
done
apt-ftparchive release -o APT::FTPArchive::Release::Codename="$VERSION_CODENAME" "dists/$VERSION_CODENAME" >/inputs/Release
mv /inputs/Release "dists/$VERSION_CODENAME"
