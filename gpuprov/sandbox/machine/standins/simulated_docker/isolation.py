"""What a container's processes see: their root, mounts, network, user and variables."""

import ctypes
import errno
import fcntl
import os
import re
import shlex
import socket
import struct
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from . import store
from .common import PATH, Record, Refusal, architecture, as_mapping, facts, inside, write_file
from .gpus import RUNTIME_FAILED, Grant

SHIM = "containerd-shim"
ADDRESS = "172.17.0.2"
# From Linux's sched.h, mount.h and sockios.h.
NAMESPACES = {"mnt": 0x20000, "uts": 0x4000000, "ipc": 0x8000000, "net": 0x40000000}
_NEW_USER = 0x10000000
_READ_ONLY, _REMOUNT, _BIND, _RECURSIVE, _PRIVATE, _DETACH = 1, 32, 4096, 16384, 1 << 18, 2
_SET_FLAGS, _SET_ADDRESS = 0x8914, 0x8916
_SIMULATED_LIBCUDA = """
class CDLL(CDLL):
    def __new__(cls, name, *rest, **more):
        if name != "libcuda.so.1":
            return super().__new__(cls)
        _sys.path.append("/sandbox/standins")
        return __import__("simulated_frameworks").libcuda()
"""
_libc = ctypes.CDLL(None, use_errno=True)


def call(function: str, *arguments: object) -> None:
    encoded = [os.fsencode(value) if isinstance(value, str | Path) else value for value in arguments]
    if getattr(_libc, function)(*encoded) < 0:
        raise OSError(ctypes.get_errno(), f"{function}{arguments}: {os.strerror(ctypes.get_errno())}")


def name_process(name: str) -> None:
    call("prctl", 15, name, 0, 0, 0)


def members(pid: int) -> list[int]:
    """The processes of the container that has this process or shim. They share a host name."""
    found, namespace = [], Path(f"/proc/{pid}/ns/uts").readlink()
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (process / "ns/uts").readlink() == namespace and (process / "comm").read_text() != f"{SHIM}\n":
                found.append(int(process.name))
    return found


def enter_new_network() -> None:
    call("unshare", NAMESPACES["net"])
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SET_FLAGS, struct.pack("16sH22x", b"lo", 1))
        address = struct.pack("16sHH4s16x", b"lo:0", socket.AF_INET, 0, socket.inet_aton(ADDRESS))
        fcntl.ioctl(handle, _SET_ADDRESS, address)


def _bind(root: Path, source: Path | str, target: str, *, is_writable: bool = True) -> None:
    place = inside(root, target)
    place.parent.mkdir(parents=True, exist_ok=True)
    if not place.exists():
        place.mkdir() if Path(source).is_dir() else place.touch()
    call("mount", source, place, None, _BIND | _RECURSIVE, None)
    if not is_writable:
        # Linux refuses a remount that drops a locked flag.
        kept = os.statvfs(place).f_flag & (os.ST_NOSUID | os.ST_NODEV | os.ST_NOEXEC)
        call("mount", None, place, None, _REMOUNT | _BIND | _READ_ONLY | kept, None)


def _tmpfs(root: Path, target: str, options: str = "mode=1777") -> None:
    inside(root, target).mkdir(parents=True, exist_ok=True)
    call("mount", "tmpfs", inside(root, target), "tmpfs", 0, options)


def enter_root(container: Record, grant: Grant) -> None:
    host, root = container["HostConfig"], store.container_folder(container["Id"]) / "root"
    call("unshare", NAMESPACES["mnt"] | (0 if host["IpcMode"] == "host" else NAMESPACES["ipc"]))
    call("mount", None, "/", None, _RECURSIVE | _PRIVATE, None)
    call("mount", root, root, None, _BIND, None)
    socket.sethostname(container["Config"]["Hostname"])
    _bind(root, "/proc", "/proc")
    _add_devices(root, host, grant)
    _add_simulation(root, container, grant)
    for mount in sorted(container["Mounts"], key=lambda mount: len(Path(mount["Destination"]).parts)):
        if mount["Type"] == "tmpfs":
            _tmpfs(root, mount["Destination"])
        else:
            if not Path(mount["Source"]).exists():
                Path(mount["Source"]).mkdir(parents=True)
            _bind(root, mount["Source"], mount["Destination"], is_writable=mount["RW"])
        if grant.indexes and not mount["RW"]:
            _serve_libcuda(root, mount["Destination"])
    inside(root, container["Config"]["WorkingDir"]).mkdir(parents=True, exist_ok=True)
    os.chdir(root)
    call("pivot_root", ".", ".")
    call("umount2", ".", _DETACH)


def _serve_libcuda(root: Path, folder: str) -> None:
    """To a real Python that is mounted there."""
    for number, module in enumerate(inside(root, folder).glob("lib/python3*/ctypes/__init__.py")):
        copy = f"/sandbox/ctypes{folder}/{number}.py"
        write_file(root, copy, module.read_text() + _SIMULATED_LIBCUDA)
        _bind(root, inside(root, copy), f"/{module.relative_to(root)}")


def _add_devices(root: Path, host: Record, grant: Grant) -> None:
    _tmpfs(root, "/dev", "mode=755")
    for node in [f"/dev/{name}" for name in ("null", "zero", "full", "random", "urandom", "tty", "pts")] + grant.nodes:
        _bind(root, node, node)
    streams = {name: f"fd/{number}" for number, name in enumerate(("stdin", "stdout", "stderr"))}
    for name, target in {"fd": "/proc/self/fd", "ptmx": "pts/ptmx", **streams}.items():
        (root / "dev" / name).symlink_to(target)
    if host["IpcMode"] == "host":
        _bind(root, "/dev/shm", "/dev/shm")
    else:
        _tmpfs(root, "/dev/shm", f"mode=1777,size={host['ShmSize']}")


def _add_simulation(root: Path, container: Record, grant: Grant) -> None:
    """The stand-ins, which see only the container's GPUs."""
    _tmpfs(root, "/sandbox", "mode=755")
    for name in ("usr", "bin", "lib", "lib64"):
        if Path("/", name).is_dir():
            _bind(root, f"/{name}", f"/sandbox/system/{name}")
    for folder in ("/sandbox/standins", "/sandbox/python", "/sandbox/lent", "/run/sandbox-units"):
        if Path(folder).is_dir():
            _bind(root, folder, folder, is_writable=False)
    _bind(root, "/var/log/sandbox-calls.log", "/var/log/sandbox-calls.log")
    faults = set(facts()["faults"].split()) | (set() if grant.indexes else {"libcuda-missing"})
    if int(facts()["gpu_count"]) - 1 not in grant.indexes:
        faults.discard("wrong-numbers")
    own = {
        "gpu_count": str(len(grant.indexes)),
        "gpu_indexes": " ".join(map(str, grant.indexes)),
        "faults": " ".join(faults),
        "real_python": re.sub("^/usr/", "/sandbox/system/usr/", facts()["real_python"]),
    }
    run = store.RUN / container["Id"]
    lines = "".join(f"{name}={shlex.quote(value)}\n" for name, value in {**facts(), **own}.items())
    write_file(run, "facts", lines)
    _bind(root, run / "facts", "/sandbox/facts")
    if grant.is_revocable:
        (run / "revocable").touch()
    if grant.indexes:
        _bind(root, "/sandbox/standins/driver.sh", "/usr/bin/nvidia-smi", is_writable=False)
    hosts = Path("/etc/hosts").read_text()
    if container["HostConfig"]["NetworkMode"] != "host":
        hosts = f"127.0.0.1 localhost\n{ADDRESS} {container['Config']['Hostname']}\n"
    write_file(run, "hosts", hosts, 0o644)
    _bind(root, run / "hosts", "/etc/hosts")


def _entry(file: str, key: str) -> list[str]:
    rows = [line.split(":") for line in Path(file).read_text().splitlines()] if Path(file).exists() else []
    return next((row for row in rows if len(row) > 2 and key in (row[0], row[2])), [])


def become_user(config: Record) -> dict[str, str]:
    """Returns the process's variables. The machine has one uid, which appears as the user's and owns every file."""
    user, _, group = (config["User"] or "0").partition(":")
    account, team = _entry("/etc/passwd", user), _entry("/etc/group", group)
    if not account and not user.isdecimal():
        raise Refusal(f"unable to find user {user}: no matching entries in passwd file")
    if group and not team and not group.isdecimal():
        raise Refusal(f"unable to find group {group}: no matching entries in group file")
    uid, gid = account[2] if account else user, team[2] if team else group or (account[3] if account else "0")
    if (uid, gid) != ("0", "0"):
        call("unshare", _NEW_USER)
        for name, text in {"setgroups": "deny", "uid_map": f"{uid} 0 1", "gid_map": f"{gid} 0 1"}.items():
            Path("/proc/self", name).write_text(text)
    defaults = {"PATH": PATH, "HOSTNAME": config["Hostname"], "HOME": account[5] if account else "/"}
    return {**defaults, **({"TERM": "xterm"} if config["Tty"] else {}), **as_mapping(config["Env"])}


def find_program(name: str, variables: dict[str, str]) -> str:
    places = [name] if "/" in name else [f"{folder}/{name}" for folder in variables["PATH"].split(":")]
    for place in places:
        if Path(place).is_file() and os.access(place, os.X_OK):
            return place
    if "/" in name and Path(name).exists():
        raise Refusal(f'{RUNTIME_FAILED}exec: "{name}": permission denied: unknown', 126)
    reason = f"stat {name}: no such file or directory" if "/" in name else "executable file not found in $PATH"
    raise Refusal(f'{RUNTIME_FAILED}exec: "{name}": {reason}: unknown', 127)


def execute(program: str, command: list[str], variables: dict[str, str], cpu: str) -> NoReturn:
    try:
        if cpu != architecture():
            raise OSError(errno.ENOEXEC, "Exec format error")
        os.execve(program, command, variables)
    except OSError as error:
        os.write(2, f"exec {program}: {str(error.strerror).lower()}\n".encode())
    os._exit(255)
