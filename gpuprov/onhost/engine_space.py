"""The room on Docker's disks, of which a pull or a build leaves some for the results of running jobs."""

import os
import shutil
import subprocess
from contextlib import suppress
from typing import List, Sequence

from gpuprov.onhost.engine_docker import EngineError, container_names, docker_info

SPARE_BYTES = 2 * 10**9
NO_ROOM = "There would be no space left on device for the running containers"


def docker_disks(docker_root: str) -> List[str]:
    """A folder on each disk that Docker's and containerd's folders are on."""
    folders = filter(os.path.isdir, (docker_root, "/var/lib/containerd"))
    return list({os.stat(folder).st_dev: folder for folder in folders}.values())


def bytes_used(docker_root: str) -> int:
    return sum(shutil.disk_usage(folder).used for folder in docker_disks(docker_root))


def leaves_no_room(docker_root: str) -> bool:
    is_short = any(shutil.disk_usage(folder).free < SPARE_BYTES for folder in docker_disks(docker_root))
    return is_short and bool(container_names())


def build_while_there_is_room(options: Sequence[str]) -> int:
    """Return the status of `docker build`. BuildKit ends a build whose client has gone."""
    root = docker_info()["DockerRootDir"]
    child = subprocess.Popen(["docker", "build", *options])
    try:
        while not leaves_no_room(root):
            with suppress(subprocess.TimeoutExpired):
                return child.wait(0.5)
        raise EngineError(f"{NO_ROOM}.")
    finally:
        child.kill()
        child.wait()
