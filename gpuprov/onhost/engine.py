"""Gets Docker and the env's image ready. It runs as root, one at a time, and each command is safe to repeat.

fetch        configure Docker, and pull what the env step asks for
build ...    run `docker build` with these options. Only this one runs beside the others, since it can take hours
adopt [TAG]  make the pulled image, or the built one with this tag, the machine's env
ready        after a boot: mount the store, pull what a stop has erased, and describe the GPUs afresh
keep         the same, and move the images to the root disk, because one is about to be changed
earlier ENV  the same for a job that was submitted with this container.json
tidy         remove the images that neither the env nor an unfinished job needs
"""

import fcntl
import hashlib
import json
import os
import signal
import sys
import time
from contextlib import suppress
from typing import IO, List, Optional

from gpuprov.onhost.common import CONTAINER_ENV, ENGINE_READY, Json, is_being_baked, load, read, write
from gpuprov.onhost.engine_docker import (
    ENGINE_PROGRESS,
    EngineError,
    ask_docker,
    attempt,
    configure_docker,
    docker_info,
    local_image,
)
from gpuprov.onhost.engine_gpus import way_to_gpus
from gpuprov.onhost.engine_pull import has_logins, pull_image
from gpuprov.onhost.engine_space import build_while_there_is_room
from gpuprov.onhost.engine_store import (
    DOCKER_DATA,
    is_on_store,
    may_cover,
    move_to_root,
    move_to_store,
    refuse_move_under_containers,
    restore_place,
    store_has_room,
)
from gpuprov.onhost.job_container import MADE_HERE, WANTED_FILE, are_steps_running, images_of_jobs

# `own` has the ids of the images that gpuprov pulled, and so may remove. `pins` has what each tag gave when pulled.
IMAGES_FILE = "/var/lib/gpuprov/images.json"
DOCKER_CPUS = {"x86_64": "amd64", "aarch64": "arm64"}


def note_images(**changes: object) -> None:
    write(IMAGES_FILE, json.dumps({**load(IMAGES_FILE), **changes}))


def own_images() -> List[str]:
    """The newest first, since an image cannot be removed before those made from it."""
    made = ask_docker("image", "ls", "-q", "--no-trunc", MADE_HERE).split()
    return list(dict.fromkeys([*made, *load(IMAGES_FILE).get("own", [])]))


def claim_image(image: str) -> None:
    note_images(own=[image, *(other for other in load(IMAGES_FILE).get("own", []) if other != image)])


def remove_own_images(but: List[str]) -> None:
    """Jobs keep theirs. So does Docker, if a container uses one, or the user has given it another name."""
    needed = {local_image(name).get("Id") for name in [*but, *images_of_jobs()]}
    for image in own_images():
        if image not in needed:
            tags = [tag for tag in local_image(image).get("RepoTags") or () if tag.startswith(f"{MADE_HERE}:")]
            attempt("docker", "image", "rm", *(tags or [image]))
    note_images(own=[image for image in load(IMAGES_FILE).get("own", []) if local_image(image)])


def tidy_images() -> None:
    current = load(CONTAINER_ENV)
    if current:
        pulls = [pull["pinned"] for pull in load(WANTED_FILE).get("pulls", ())]
        remove_own_images([current["image"], current["base"], *pulls, *load(IMAGES_FILE).get("pins", {}).values()])


def with_pins(pulls: List[Json], revision: str) -> List[Json]:
    """A tag whose registry the user's computer could not read stays at the digest that it first gave."""
    known = load(IMAGES_FILE)
    pins = known.get("pins", {}) if known.get("revision") == revision else {}
    pins = {pull["pinned"]: pins[pull["pinned"]] for pull in pulls if pull["pinned"] in pins}
    note_images(pins=pins, revision=revision)
    return [{**pull, "pinned": pins.get(pull["pinned"], pull["pinned"])} for pull in pulls]


def is_missing(pull: Json) -> bool:
    return "@" not in pull["pinned"] or not local_image(pull["pinned"])


def place_for(pulls: List[Json], *, may_use_store: bool) -> None:
    missing = [pull["compressed_bytes"] for pull in pulls if is_missing(pull)]
    if may_use_store and not missing:
        return
    uses_store = may_use_store and store_has_room(None if None in missing else sum(missing))
    if uses_store == is_on_store():
        return
    if not uses_store:
        refuse_move_under_containers()
        # There is no need to copy an image that is about to be replaced.
        remove_own_images([pull["pinned"] for pull in pulls])
        move_to_root()
    elif may_cover(own_images()):
        remove_own_images([])
        move_to_store()


def provide(pull: Json) -> None:
    reference, name = pull["reference"], pull["pinned"]
    if not is_missing(pull):
        return
    earlier, size = local_image(reference).get("Id"), pull["compressed_bytes"]
    digest = pull_image(name, f"{reference} ({size / 1e9:.1f} GB)" if size else reference)
    image = local_image(name).get("Id", "")
    if image != earlier:
        claim_image(image)
    if "@" not in name and digest:
        folder, slash, last = name.rpartition("/")
        pin = f"{folder}{slash}{last.partition(':')[0]}@{digest}"
        note_images(pins={**load(IMAGES_FILE).get("pins", {}), name: pin})
    # Without a name, `docker image prune` would take it. A name of the user's own stays theirs.
    if "@" not in reference and earlier in (None, *own_images()):
        attempt("docker", "tag", image, reference)


def read_wanted() -> Json:
    wanted = load(WANTED_FILE)
    return {**wanted, "pulls": with_pins(wanted["pulls"], wanted["revision"])}


def fetch_images() -> None:
    wanted = read_wanted()
    restore_place()
    configure_docker(is_own_machine=wanted["is_own_machine"])
    # The store is only for what the machine can pull again by itself.
    place_for(wanted["pulls"], may_use_store=not (wanted["is_changed_here"] or has_logins()))
    for pull in wanted["pulls"]:
        provide(pull)


def described(wanted: Json, base: str, earlier: Json) -> Json:
    """Return container.json. What the post-create command and `setup` changed is kept while its start is the same."""
    made_from = hashlib.sha256(json.dumps([base, wanted["post_create"]]).encode()).hexdigest()[:32]
    if wanted["is_baked"] and earlier.get("base") == base:
        # What the profile leaves out stays as it was baked.
        made_from = made_from if wanted["post_create"] else earlier["made_from"]
        entrypoint = earlier["entrypoint"] if wanted["entrypoint"] is None else wanted["entrypoint"]
        wanted = dict(wanted, entrypoint=entrypoint, user=(wanted if wanted["is_user_named"] else earlier)["user"])
    pull = {} if wanted["is_built"] else wanted["pulls"][0]
    return {
        **(earlier if earlier.get("made_from") == made_from else {"image": base}),
        **{key: wanted[key] for key in ("reference", "entrypoint", "user")},
        "variables": list(wanted["variables"]),
        "pinned": pull.get("pinned", ""),
        "compressed_bytes": pull.get("compressed_bytes"),
        "base": base,
        "made_from": made_from,
    }


def adopt_image(tag: Optional[str] = None) -> None:
    wanted, earlier = read_wanted(), load(CONTAINER_ENV)
    # A build that came with a baked image has no tag here.
    name = (tag or earlier.get("base", MADE_HERE)) if wanted["is_built"] else wanted["pulls"][0]["pinned"]
    image, cpu = local_image(name), DOCKER_CPUS.get(os.uname().machine)
    if not image:
        raise EngineError("Docker does not have the env's image. Name one with --container or --project.")
    if image.get("Architecture") not in (cpu, "", None):
        raise EngineError(f"{wanted['reference']} is built for {image['Architecture']}, and this machine is {cpu}.")
    current = described(wanted, image["Id"], earlier if earlier and local_image(earlier["image"]) else {})
    if current["image"] == image["Id"]:
        for step in ("post-create", "setup"):
            with suppress(FileNotFoundError):
                os.remove(f"/var/lib/gpuprov/done/{step}")
    current["gpus"] = way_to_gpus(current["image"])
    publish(current)
    tidy_images()
    info = docker_info()
    root, usual = info["DockerRootDir"], "on the instance store" if is_on_store() else "on the root disk"
    way = "CDI" if current["gpus"] == "cdi" else "NVIDIA's hook"
    print(f"{usual if root == DOCKER_DATA else 'in ' + root}; Docker {info['ServerVersion']}, GPUs by {way}")


def publish(current: Json) -> None:
    # No write is needed on a full disk, or during a bake, unless something has changed.
    if current != load(CONTAINER_ENV):
        write(CONTAINER_ENV, json.dumps(current))
    write(ENGINE_READY, "")


def make_ready() -> None:
    current = load(CONTAINER_ENV)
    restore_place()
    if not current:
        return
    if not local_image(current["image"]):
        with suppress(FileNotFoundError):
            os.remove(ENGINE_READY)
        if current["image"] != current["base"] or not current["pinned"]:
            raise EngineError("The env's image was made on this machine, and is gone. `gpuprov verify --fix` makes it.")
        place_for([current], may_use_store=True)
        provide(current)
        # Docker's two image stores give one image different ids.
        current["image"] = current["base"] = local_image(current["pinned"]).get("Id", current["base"])
    current["gpus"] = way_to_gpus(current["image"])
    # The env step can have made a host env meanwhile, as on a machine from a baked image.
    if os.path.exists(CONTAINER_ENV):
        publish(current)


def ready_earlier(text: str) -> None:
    env = json.loads(text)
    if not os.path.exists(ENGINE_READY):
        # The job does not need the env's present image.
        with suppress(EngineError):
            make_ready()
    restore_place()
    if not local_image(env["image"]):
        if env["image"] != env["base"] or not env["pinned"]:
            raise EngineError("The job's image was made on this machine, and is gone. Submit the job again.")
        provide(env)
    if not os.path.exists(ENGINE_READY):
        way_to_gpus(env["image"])


def keep_on_root() -> None:
    if not os.path.exists(ENGINE_READY):
        make_ready()
    move_to_root()


def wait_for_turn(lock: IO[str]) -> bool:
    """Show the progress of whoever has the lock meanwhile. Return whether anyone had."""
    shown = None
    while True:
        with suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            with suppress(FileNotFoundError):
                os.remove(ENGINE_PROGRESS)
            return shown is not None
        text = read(ENGINE_PROGRESS)
        if text and text != shown:
            print(text, file=sys.stderr, flush=True)
        shown = text
        time.sleep(0.3)


def run_in_turn(command: str, *arguments: str) -> None:
    with open("/run/gpuprov-container.lock", "w") as lock:
        has_waited = wait_for_turn(lock)
        if command == "adopt":
            adopt_image(*arguments)
        elif command == "earlier":
            ready_earlier(*arguments)
        elif command == "tidy":
            # The steps may have made an image that is not yet the env's, and a bake hides the jobs.
            if not (are_steps_running() or is_being_baked()):
                tidy_images()
        # A queue's jobs all wait for the same pull.
        elif not (command == "ready" and has_waited and os.path.exists(ENGINE_READY)):
            {"fetch": fetch_images, "ready": make_ready, "keep": keep_on_root}[command]()


def main(command: str, *arguments: str) -> None:
    os.umask(0o022)
    os.environ["PATH"] = os.environ.get("PATH", os.defpath) + ":/usr/local/sbin:/usr/sbin:/sbin"
    # So that a pull or a build ends with this process.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    try:
        if command == "build":
            sys.exit(build_while_there_is_room(arguments))
        run_in_turn(command, *arguments)
    except (EngineError, OSError) as error:
        sys.exit(" ".join(str(error).split()))


if __name__ == "__main__":
    main(*sys.argv[1:])
