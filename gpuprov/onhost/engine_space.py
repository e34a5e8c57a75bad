"""The room on Docker's disks, of which a pull or a build leaves some for the results of running jobs."""

import os
import shutil
import signal
import subprocess
from contextlib import suppress
from typing import List, Sequence

from gpuprov.onhost.engine_docker import EngineError, container_names, docker_info

SPARE_BYTES = 2 * 10**9
NO_ROOM = "It would take the last 2 GB of the disk, which running containers may need"
NO_ROOM_FIX = "Wait for their jobs to end, or free some space."


def docker_disks() -> List[str]:
    """A folder on each disk that Docker writes images to."""
    info = docker_info()
    has_containerd_store = "io.containerd.snapshotter" in str(info.get("DriverStatus"))
    folders = [info["DockerRootDir"], *["/var/lib/containerd"] * has_containerd_store]
    return list({os.stat(folder).st_dev: folder for folder in folders if os.path.isdir(folder)}.values())


def bytes_used(disks: Sequence[str]) -> int:
    return sum(shutil.disk_usage(folder).used for folder in disks)


def leaves_no_room(disks: Sequence[str]) -> bool:
    return any(shutil.disk_usage(folder).free < SPARE_BYTES for folder in disks) and bool(container_names())


def build_while_there_is_room(options: Sequence[str]) -> int:
    """Return the status of `docker build`."""
    disks = docker_disks()
    child = subprocess.Popen(["docker", "build", *options], start_new_session=True)
    try:
        while not leaves_no_room(disks):
            with suppress(subprocess.TimeoutExpired):
                return child.wait(0.5)
        raise EngineError(f"ERROR: {NO_ROOM}. {NO_ROOM_FIX}")
    finally:
        # BuildKit ends a build whose client has gone. That is the plugin buildx, which can outlive `docker`.
        with suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
        child.wait()
