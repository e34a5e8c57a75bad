"""Pulling an image, with progress, further tries and a cause for each failure."""

import os
import re
import select
import subprocess
import time
from typing import Optional, Tuple

from gpuprov.onhost.engine_docker import EngineError, say
from gpuprov.onhost.engine_space import NO_ROOM, NO_ROOM_FIX, bytes_used, docker_disks, leaves_no_room

# Docker's config.json, with the logins that came for this run of the steps.
LOGINS_FOLDER = "/var/lib/gpuprov/private/docker"
PULL_PAUSES = (1, 4, 15, 45)
STALL_SECONDS = 600
# Those that another try would not cure.
PULL_FAULTS = (
    (NO_ROOM.lower(), NO_ROOM_FIX),
    ("no space left on device", "The disk is full. `gpuprov resize --disk` enlarges it."),
    ("toomanyrequests|429 too many", "The registry limits pulls from this address. Try later, or use a copy in ECR."),
    ("no match(ing manifest)? for", "It has no build for this machine's CPU."),
    (
        "unauthorized|denied|no basic auth|authorization failed|403 forbidden",
        "Check its name, run `docker login` on your computer, and then `gpuprov bootstrap`, which sends that login.",
    ),
    ("manifest unknown|name unknown|not found", "Check its name and tag."),
)


def has_logins() -> bool:
    return os.path.exists(f"{LOGINS_FOLDER}/config.json")


def fix_for(said: str) -> Optional[str]:
    # ECR Public's limit is on pulls a second.
    if "rate exceeded" in said.lower():
        return None
    return next((fix for pattern, fix in PULL_FAULTS if re.search(pattern, said.lower())), None)


def layers_text(said: str) -> str:
    """Without a terminal, `docker pull` prints each change of a layer's state, and no sizes."""
    events = re.findall(r"(?m)^([0-9a-f]{12}): (.*?)\s*$", said)
    layers = {layer for layer, state in events if state in ("Pulling fs layer", "Already exists")}
    unpacked = {layer for layer, state in events if state in ("Pull complete", "Already exists")} & layers
    downloaded = {layer for layer, state in events if state == "Download complete"} & layers | unpacked
    return f"{len(downloaded)} of {len(layers)} layers downloaded, {len(unpacked)} unpacked" if layers else "starting"


def pull_once(name: str, title: str) -> Tuple[bool, str]:
    disks, pipe = docker_disks(), subprocess.PIPE
    logins = {"DOCKER_CONFIG": LOGINS_FOLDER} if has_logins() else {}
    child = subprocess.Popen(
        ["docker", "pull", name], stdout=pipe, stderr=subprocess.STDOUT, env={**os.environ, **logins}
    )
    assert child.stdout
    said, shown, at_first, changed_at = "", "", bytes_used(disks), time.monotonic()
    try:
        while time.monotonic() - changed_at < STALL_SECONDS:
            if select.select([child.stdout], [], [], 3)[0]:
                more = os.read(child.stdout.fileno(), 65536)
                if not more:
                    return child.wait() == 0, said
                said += more.decode(errors="replace")
            text = f"Pulling {title}: {layers_text(said)}, {max(0, bytes_used(disks) - at_first) / 1e9:.1f} GB on disk"
            if text != shown:
                shown, changed_at = text, time.monotonic()
                say(text)
            if leaves_no_room(disks):
                return False, NO_ROOM
        return False, f"It made no progress for {STALL_SECONDS // 60} minutes"
    finally:
        child.kill()
        child.wait()


def pull_image(name: str, title: str) -> str:
    """Return its digest, if Docker names one."""
    for pause in (*PULL_PAUSES, 0):
        is_pulled, said = pull_once(name, title)
        if is_pulled:
            return "".join(re.findall(r"(?m)^Digest: (\w+:[0-9a-f]+)", said)[-1:])
        # A registry's redirect is a signed URL.
        cause = re.sub(r"\?[^\s\"]+", "", said.strip().rpartition("\n")[2]).rstrip(".")
        fix = fix_for(cause)
        if fix or not pause:
            break
        say(f"{cause}. Trying again in {pause} s")
        time.sleep(pause)
    fix = fix or "The machine has to reach the registry."
    raise EngineError(f"{title} could not be pulled: {cause[-400:]}. {fix}")
