"""Starting, finding and stopping the sandbox's process. Standard library only, since every command loads it."""

import fcntl
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

# A machine has no network; its stand-in curl answers for this address.
METADATA_URL = "http://127.0.0.1/sandbox-metadata"
# On the loopback of a machine that has a role.
SNS_PORT = 4100
STATE_FILE = "running.json"
ALIVE_LOCK = "alive.lock"
SSM_PLUGIN = "session-manager-plugin"
_START_SECONDS = 90
# moto's tables are large and permanent, so the collector is kept off them.
_LAUNCHER = "import gc; gc.set_threshold(200_000); from gpuprov.sandbox.daemon import main; gc.freeze(); main()"


class StartFailure(Exception):
    pass


@dataclass(frozen=True)
class Running:
    pid: int
    url: str
    ssh_port: int
    why_no_machines: str | None


def ensure_running(folder: Path) -> Running:
    with _one_at_a_time(folder):
        return _find(folder) or _start(folder)


def stop(folder: Path) -> bool:
    if not folder.exists():
        return False
    with _one_at_a_time(folder):
        running = _find(folder)
        if running:
            with suppress(ProcessLookupError):
                os.kill(running.pid, signal.SIGKILL)
            while _is_alive(folder):
                time.sleep(0.01)
        remove_tree(folder)
    return running is not None


def remove_tree(folder: Path) -> None:
    """Also where a machine has left folders without write permission, or is still dying."""
    for _ in range(50):
        shutil.rmtree(folder, ignore_errors=True)
        if not folder.exists():
            return
        for parent, children, _files in os.walk(folder):
            for child in (Path(parent, name) for name in children):
                with suppress(OSError):
                    if not child.is_symlink():
                        child.chmod(0o700)
        time.sleep(0.05)


@contextmanager
def _one_at_a_time(folder: Path) -> Iterator[None]:
    folder.parent.mkdir(parents=True, exist_ok=True)
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _is_alive(folder: Path) -> bool:
    """By the lock that the process holds. Its pid alone could have been reused."""
    try:
        with (folder / ALIVE_LOCK).open() as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


def _find(folder: Path) -> Running | None:
    if not _is_alive(folder):
        return None
    try:
        return Running(**json.loads((folder / STATE_FILE).read_bytes()))
    except FileNotFoundError:
        return None


def _start(folder: Path) -> Running:
    remove_tree(folder)
    folder.mkdir(mode=0o700)
    plugin = [sys.executable, "-IS", str(Path(__file__).with_name("ssm_plugin.py"))]
    (folder / SSM_PLUGIN).write_text(f'#!/bin/sh\nexec {shlex.join(plugin)} "$@"\n')
    (folder / SSM_PLUGIN).chmod(0o700)
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("AWS_", "MOTO_"))}
    environment |= {"AWS_EC2_METADATA_DISABLED": "true", "MOTO_EC2_LOAD_DEFAULT_AMIS": "false"}
    environment["MOTO_DISABLE_GLOBAL_CORS"] = "true"
    log = folder / "sandbox.log"
    with log.open("wb") as output:
        process = subprocess.Popen(
            [sys.executable, "-c", _LAUNCHER],
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    deadline = time.monotonic() + _START_SECONDS
    try:
        while process.poll() is None and time.monotonic() < deadline:
            if (folder / STATE_FILE).exists() and (running := _find(folder)):
                return running
            time.sleep(0.02)
        last_line = ["it took too long", *log.read_text(errors="replace").splitlines()][-1]
        raise StartFailure(f"{last_line} (see {log})")
    except BaseException:
        process.kill()
        raise
