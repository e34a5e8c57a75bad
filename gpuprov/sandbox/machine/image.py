"""The files that a simulated image starts with. They are written from inside the machine."""

import io
import shlex
import shutil
import sys
import tarfile
from collections.abc import Mapping
from pathlib import Path

import asyncssh

from gpuprov.sandbox.control import METADATA_URL
from gpuprov.sandbox.machine import real_tools
from gpuprov.sandbox.machine.enclosure import HOST_PATH, PATH, Enclosure, real_python
from gpuprov.sandbox.machine.spec import Software, Spec

FAULTS = {
    "driver-not-loaded": "the kernel module is not loaded, and modprobe loads it",
    "driver-broken": "the kernel module cannot be loaded",
    "gpu-missing": "the driver sees one GPU too few",
    "fabric-manager-broken": "its unit fails",
    "wrong-numbers": "the last GPU computes garbage",
    "wrong-sums": "an all-reduce loses a rank's part",
    "peers-unreachable": "an all-reduce cannot connect",
    "store-has-data": "the instance store holds a file system of someone else's",
    "one-disk-has-data": "only the first of its disks does",
    "nouveau": "nouveau takes the GPU at boot, unless it is blacklisted, and cannot be unloaded",
    "download-fails-once": "the first download of a package fails",
    "download-corrupt": "micromamba arrives damaged",
    "docker-broken": "Docker's daemon does not start",
    "registry-unreachable": "every pull times out",
    "pull-fails-once": "the first pull times out",
    "pull-rate-limited": "the registry refuses pulls as too many",
    "docker-disk-full": "a pull runs out of space",
    "runcmd-skipped": "cloud-init never runs runcmd",
    "foreign-host-key": "sshd serves a key that is not the one in user-data",
}

# For each stand-in script, the commands that it answers to.
_COMMANDS = {
    "disks.sh": "lsblk wipefs blkid findmnt mdadm mkfs.ext4 mount udevadm cloud-init fallocate mkswap swapon swapoff",
    "downloads.sh": "curl sha256sum aws",
    "driver.sh": "nvidia-smi modprobe rmmod modinfo dkms dmesg",
    "system.sh": "systemctl sudo loginctl runuser usermod ssh-keygen shutdown poweroff reboot",
    "envs.sh": "python3",
    "simulate.sh": "simulate",
}
_APT = "apt-get apt-mark dpkg dpkg-query update-initramfs"
_DNF = "dnf rpm dracut"

_VARIABLES = "/etc/profile.d/00-sandbox.sh"
_PROFILE = f"""\
export PATH={PATH}
for script in /etc/profile.d/*.sh; do [ ! -r "$script" ] || . "$script"; done
"""
# As Ubuntu's, it sends a shell that is not interactive away early.
_BASHRC = """\
case $- in *i*) ;; *) return ;; esac
PS1='\\u@\\h:\\w (simulated)$ '
"""
_DLAMI_PATHS = """\
export PATH=/opt/amazon/openmpi/bin:$PATH LD_LIBRARY_PATH=/opt/amazon/efa/lib:/usr/local/cuda/lib
"""


def install(enclosure: Enclosure, spec: Spec) -> None:
    if unknown := set(spec.faults) - FAULTS.keys():
        raise ValueError(f"Unknown machine faults: {sorted(unknown)}")
    standins = Path(__file__).with_name("standins")
    sources = [*standins.glob("*.*"), *standins.glob("simulated_docker/*.py")]
    scripts = {f"sandbox/standins/{path.relative_to(standins)}": path.read_text("utf-8") for path in sources}
    links = {
        f"sandbox/local/bin/{name}": f"/sandbox/standins/{script}"
        for script, names in {**_COMMANDS, "packages.sh": _DNF if spec.software.has_dnf else _APT}.items()
        for name in names.split()
    }
    write_files(enclosure, {**scripts, **_files(spec)}, mode=0o755, links=links)
    enclosure.run(["bash", "-e"], "\n".join(_build_commands(spec)).encode())
    if spec.has_real_tools:
        write_files(enclosure, real_tools.FILES, mode=0o755)
        enclosure.run(["bash", "-e"], real_tools.commands(spec).encode())


def refit(enclosure: Enclosure, spec: Spec) -> None:
    """For a disk that boots again, perhaps on other hardware. Later lines of the facts win."""
    enclosure.run(["sh", "-c", "cat >>/sandbox/facts"], _as_variables(_hardware_facts(spec)).encode())


def write_files(
    enclosure: Enclosure, files: Mapping[str, str], *, mode: int, links: Mapping[str, str] | None = None
) -> None:
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w", format=tarfile.GNU_FORMAT) as tar:
        for path, text in files.items():
            member = tarfile.TarInfo(path.lstrip("/"))
            member.size, member.mode = len(text.encode()), mode
            tar.addfile(member, io.BytesIO(text.encode()))
        for path, target in (links or {}).items():
            member = tarfile.TarInfo(path)
            member.type, member.linkname = tarfile.SYMTYPE, target
            tar.addfile(member)
    enclosure.run(["tar", "-x", "-m", "-C", "/"], archive.getvalue())


def _as_variables(facts: Mapping[str, object]) -> str:
    return "".join(f"{name}={shlex.quote(str(value))}\n" for name, value in facts.items())


def _hardware_facts(spec: Spec) -> dict[str, object]:
    hardware = spec.hardware
    return {
        "instance_type": hardware.instance_type,
        "gpu_name": f"{hardware.gpu_name} (simulated)",
        "gpu_count": hardware.gpu_count - ("gpu-missing" in spec.faults),
        "gpu_mib": hardware.gpu_mib,
        "capability": hardware.capability,
        "cpu": hardware.architecture.replace("arm64", "aarch64"),
        "pci_gpus": hardware.gpu_count,
        "pci_id": hardware.pci_id,
        "has_nvswitch": "yes" if hardware.has_nvswitch else "",
        "faults": " ".join(spec.faults),
        "store_gb": " ".join(map(str, hardware.store_gb)),
        "store_is_nvme": "yes" if hardware.is_nvme else "",
        "mapped_store": " ".join(f"{name}={device}" for name, device in sorted(spec.mapped_store.items())),
    }


def _files(spec: Spec) -> dict[str, str]:
    software, login = spec.software, spec.software.login
    facts = {
        **_hardware_facts(spec),
        "login": login,
        "driver": software.driver or "",
        "is_open_module": "yes" if software.is_open_module else "",
        "metadata_url": METADATA_URL,
        "system": software.system,
        "lacks_venv": "" if software.driver or software.has_dnf else "yes",
        "system_python": software.system_python,
        "conda_root": software.conda_root or "",
        "real_python": real_tools.system_python(spec) if spec.has_real_tools else real_python(),
        "own_python": real_python(),
        "python_built_at": "" if sys.base_prefix.startswith("/usr") else sys.base_prefix,
    }
    spare_key = asyncssh.generate_private_key("ssh-ed25519")
    # Deep Learning AMIs put conda's base env first, at the very end of .bashrc.
    conda_init = f"export PATH={software.conda_root}/bin:$PATH\n" if software.conda_root else ""
    hosts = {"localhost": "127.0.0.1", **spec.proxied_addresses}
    files = {
        "sandbox/facts": _as_variables(facts),
        "sandbox/spare-key": spare_key.export_private_key().decode(),
        "sandbox/spare-key.pub": spare_key.export_public_key().decode(),
        # A user namespace has one uid, so the login user and root share it.
        "etc/passwd": f"{login}:x:0:0::/home/{login}:/bin/bash\nroot:x:0:0::/root:/bin/bash\n",
        "etc/group": f"{login}:x:0:\nroot:x:0:\n",
        "etc/hosts": "".join(f"{address} {name}\n" for name, address in hosts.items()),
        "etc/os-release": 'ID={}\nVERSION_ID="{}"\n'.format(*software.system.split("-")),
        "etc/profile": _PROFILE,
        f"home/{login}/.profile": '[ -z "$BASH_VERSION" ] || . ~/.bashrc\n',
        f"home/{login}/.bashrc": _BASHRC + conda_init,
    }
    if software.driver:
        # A Deep Learning AMI's own search paths, read by login shells and, from .bashrc, by `ssh host cmd`.
        files["etc/profile.d/dlami.sh"] = _DLAMI_PATHS
        bashrc = f"home/{login}/.bashrc"
        files[bashrc] = f'[ -z "$PS1" ] && source /etc/profile.d/dlami.sh\n{files[bashrc]}'
    if variables := {**(real_tools.VARIABLES if spec.has_real_tools else {}), **spec.variables}:
        defaults = (
            f'[ -n "${{{name}+set}}" ] || export {name}={shlex.quote(text)}\n' for name, text in variables.items()
        )
        files[_VARIABLES] = "".join(defaults)
        files[f"home/{login}/.bashrc"] = f". {_VARIABLES}\n" + files[f"home/{login}/.bashrc"]
        # A step reads no start-up file, but its bash is found on PATH.
        files["sandbox/local/bin/bash"] = f'#!/bin/bash\n. {_VARIABLES}\nexec -a bash /bin/bash "$@"\n'
    # Ubuntu has had Instance Connect's agent since 20.04, and Debian has no package of it.
    if software.has_dnf or software.system >= "ubuntu-20.04":
        files["sandbox/packages/ec2-instance-connect"] = "1.1.17-1\n"
    if software.system.startswith("debian"):
        files["etc/apt/sources.list.d/debian.sources"] = "Types: deb\nComponents: main\n"
    if software.claims_store:
        files["etc/systemd/system/dlami-nvme.service"] = _unit("/sandbox/standins/disks.sh claim-store")
    if software.driver:
        files["etc/systemd/system/nvidia-fabricmanager.service"] = _unit("/sandbox/standins/driver.sh fabric-manager")
    return files


def _unit(command: str) -> str:
    return f"[Service]\nType=oneshot\nExecStart={command}\n"


def _docker_commands(software: Software) -> list[str]:
    """A machine sees this computer's /usr, so what is installed there has to have its stand-in from the start."""
    script, commands = "/sandbox/standins/docker.sh", []
    if docker := software.docker or (shutil.which("dockerd", path=HOST_PATH) and "29.1.3"):
        commands += [f"{script} install-engine {docker} enabled", f"{script} install-client"]
        commands += ["echo buildx=0.13.1 >>/sandbox/facts"]
    if toolkit := software.container_toolkit or (shutil.which("nvidia-ctk", path=HOST_PATH) and "1.20.1"):
        commands.append(f"{script} install-toolkit {toolkit}")
    return commands


def _build_commands(spec: Spec) -> list[str]:
    software = spec.software
    make = "/sandbox/standins/envs.sh"
    commands = [
        "mkdir -p /tmp /var/tmp /mnt /opt /root /var/log /etc/ssh /etc/profile.d /etc/apt/sources.list.d /var/lib/dpkg",
        "mkdir -p /etc/systemd/system/multi-user.target.wants",
        "chmod 1777 /tmp",
    ]
    if software.has_dnf:
        commands.append("mkdir -p /etc/yum.repos.d")
    commands.append(f"{make} make-env /usr/local system {software.system_python}")
    if not software.driver:
        commands.append("rm /usr/local/bin/nvidia-smi")
    if software.claims_store:
        commands.append("systemctl enable dlami-nvme.service")
    commands += _docker_commands(software)
    for version in software.toolkits:
        commands.append(f"mkdir -p /usr/local/cuda-{version}/{{bin,lib64}}")
        commands.append(f"ln -s /sandbox/standins/driver.sh /usr/local/cuda-{version}/bin/nvcc")
    if software.toolkits:
        commands.append(f"ln -s cuda-{software.toolkits[0]} /usr/local/cuda")
    if software.conda_root:
        commands.append(f"{make} make-conda {software.conda_root}")
    for name, (python, package) in software.conda_envs.items():
        commands.append(f"{make} make-env {software.conda_root}/envs/{name} conda {python} {package}")
    for name, (python, package) in software.venvs.items():
        commands.append(f"{make} make-env /opt/{name} venv {python} {package}")
        if software.pip_toolkit:
            commands.append(f"{make} make-pip-toolkit /opt/{name} {software.pip_toolkit}")
    return commands
