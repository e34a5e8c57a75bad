"""A real Docker engine and a real registry, from `up` to `down`. The tests share one machine, in this order."""

import json
import secrets
import signal
import urllib.request
from contextlib import suppress

import pytest

from tests.support.user import User
from tests.system.vm import checks
from tests.system.vm.evidence import holds
from tests.system.vm.guest import NAME, Guest, ended, eventually
from tests.system.vm.sandbox import cloud_of_vms

pytestmark = pytest.mark.vm

PROFILE = "extends: g6.8xlarge\nami: debian-13\n"
# As NVIDIA's and AWS's images have it.
ENTRYPOINT = ["sh", "-c", 'export ENTERED=yes; exec "$@"', "entrypoint"]
REPORT = """\
import ctypes, getpass, json, os, resource, shutil
os.mkdir("out", 0o700)
json.dump({
    "user": getpass.getuser(),
    "variables": [os.environ.get(name) for name in ("EDITION", "ENTERED")],
    "token_length": len(os.environ["HF_TOKEN"]),
    "cuda": ctypes.CDLL("libcuda.so.1").cuInit(0),
    "has_large_shm": shutil.disk_usage("/dev/shm").total > 500e6,
    "memlock": resource.getrlimit(resource.RLIMIT_MEMLOCK)[0],
}, open("out/report.json", "w"))
os.chmod("out/report.json", 0o600)
"""
SERVER = """\
import ctypes, http.server, os, signal, sys

def save(*_):
    print(os.environ["GPUPROV_JOB_STARTS"], file=open("checkpoints", "a"), flush=True)
    sys.exit(143)

class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        status = ctypes.CDLL("libcuda.so.1").cuInit(0)
        self.wfile.write(f"start {os.environ['GPUPROV_JOB_STARTS']}, CUDA status {status}".encode())

signal.signal(signal.SIGTERM, save)
http.server.HTTPServer(("0.0.0.0", 8000), Handler).serve_forever()
"""
DOCKERFILE = """\
FROM {base}
RUN head -c 16 /dev/urandom | md5sum >/slow-layer
COPY version /version
"""


@pytest.fixture(scope="module")
def layers(image_of):
    return {path.stem: path.read_bytes() for path in (image_of(13) / "layers").iterdir()}


def publish(registry, layers, edition):
    chosen = [layers["busybox"], layers["python"]]
    return registry.publish("vm/python:1", layers=chosen, env={"EDITION": edition}, entrypoint=ENTRYPOINT)


@pytest.fixture(scope="module")
def guest(image_of, layers, image_registry, private_image_registry, tmp_path_factory):
    folder = tmp_path_factory.mktemp("vm")
    with cloud_of_vms(image_of(13), folder) as (cloud, host):
        host.open_ports |= {image_registry.port, private_image_registry.port}
        guest = Guest(User(folder / "user", HF_TOKEN=secrets.token_hex(16), **cloud.variables), cloud, host)
        guest.image = publish(image_registry, layers, "first")
        guest.user.write("vm.yaml", PROFILE)
        guest.launch = guest.gpuprov(
            "up",
            "vm.yaml",
            "--container",
            guest.image.reference,
            "--name",
            NAME,
            "--yes",
            "--json",
            "--keep-on-failure",
        )
        yield guest


def get(url):
    with suppress(OSError), urllib.request.urlopen(url, timeout=30) as answer:
        return answer.read().decode()
    return None


def test_up_installs_docker_and_pulls_the_digest_onto_the_instance_store(guest):
    assert guest.launch.json["ready"]
    assert [finding for finding in guest.launch.json["findings"] if finding["severity"] != "info"] == []
    assert guest.image.digest in guest.ssh("docker image ls --digests")
    assert len(set(guest.ssh("sudo stat -c %d /tmp /var/lib/docker").split())) == 1
    assert "127.0.0.1" in guest.ssh("docker network create own; docker network inspect own; docker network rm own")
    assert guest.ssh("sudo systemctl is-system-running --wait || systemctl --failed") == "running"


def test_a_job_runs_through_the_entrypoint_and_its_files_are_the_login_users(guest):
    guest.user.write("report.py", REPORT)
    guest.gpuprov("run", "--env", "HF_TOKEN", "--fetch", "out", "--", "python", "report.py")
    assert json.loads((guest.user.work / "out/report.json").read_text()) == {
        "user": "admin",
        "variables": ["first", "yes"],
        "token_length": 32,
        "cuda": 0,
        "has_large_shm": True,
        "memlock": -1,
    }
    assert guest.ssh("sudo find projects ! -user admin; docker ps -aq") == ""


def test_each_job_of_a_sweep_sees_only_its_own_files(guest):
    guest.gpuprov("run", "--each", "n=1,2", "--fetch", "seen", "--", "touch own-{n}; mkdir seen; echo own-* >seen/all")
    assert [(guest.user.work / f"seen/n={n}/all").read_text() for n in "12"] == ["own-1\n", "own-2\n"]


def test_a_slow_job_is_sampled_and_its_oom_kill_is_named(guest):
    checks.assert_slow_job_is_sampled_and_its_oom_kill_is_named(guest)


def test_a_server_is_tunnelled_keeps_its_gpu_and_comes_back_after_a_reboot(guest):
    guest.user.write("server.py", SERVER)
    running = guest.user.start(
        "run", "--restart", "--env", "HF_TOKEN", "--port", "8000", "--", "python server.py; true"
    )
    try:
        url = next(line for line in running.stderr if " is port 8000 of " in line).split()[0]
        assert eventually(lambda: get(url)) == "start 1, CUDA status 0"
        assert guest.ssh("ss -Hltn sport :8000 | awk '{print $4}'") == "127.0.0.1:8000"
        assert guest.ssh("docker inspect -f '{{.HostConfig.Privileged}}' $(docker ps -q)") == "false"
        assert guest.user.environment["HF_TOKEN"] not in guest.ssh("ps -eww -o args; sudo journalctl --quiet")

        guest.ssh("sudo systemctl daemon-reload")
        assert get(url) == "start 1, CUDA status 0"

        guest.ssh("sudo systemctl --no-block reboot")
        assert eventually(lambda: (said := get(url)) != "start 1, CUDA status 0" and said) == "start 2, CUDA status 0"
        assert guest.ssh("cat projects/work/checkpoints") == "1"
    finally:
        running.send_signal(signal.SIGINT)
        running.communicate()


def test_cancel_reaches_the_program_and_leaves_no_container(guest):
    guest.gpuprov("cancel")
    assert guest.ssh("cat projects/work/checkpoints; docker ps -aq; ss -Hltn sport :8000").split() == ["1", "2"]


def test_after_a_stop_the_same_image_is_pulled_although_its_tag_has_moved(guest, image_registry, layers):
    publish(image_registry, layers, "second")
    guest.gpuprov("stop", "--yes")
    guest.gpuprov("start", "--yes")
    assert guest.gpuprov("ssh", "--container", "--", "echo $EDITION $ENTERED $(id -un)").out == "first yes admin\n"


def test_a_dockerfile_is_built_on_a_private_image_that_has_no_python(guest, private_image_registry, layers):
    guest.ssh(f"docker tag {guest.image.pinned} own/image && docker run --rm -v own:/v own/image touch /v/kept")
    base = private_image_registry.publish("vm/base:1", layers=[layers["glibc"], layers["busybox"]])
    private_image_registry.log_in(guest.user.home)
    guest.user.write("Dockerfile", DOCKERFILE.format(base=base))
    guest.user.write("version", "1\n")
    wait = "until [ -e /tmp/gate ]; do sleep 1; done; cat /version /slow-layer"
    guest.gpuprov("run", "--set", "env.file=Dockerfile", "--detach", "--", wait)
    assert guest.gpuprov("status", "--json").json["container"]["is_built"]


def test_a_build_that_would_fill_the_disk_under_that_job_is_ended(guest):
    dockerfile = (guest.user.work / "Dockerfile").read_text()
    guest.user.write("Dockerfile", f"{dockerfile}RUN fallocate -l 300M /large && sleep 987\n")
    guest.ssh("sudo fallocate -l $(($(df -B1 --output=avail / | tail -n 1) - 2200000000)) /filler")
    try:
        assert "It would take the last 2 GB" in ended(guest.user.start("run", "--", "true"), status=6).err
        eventually(lambda: not guest.ssh("pgrep -f 'sleep 98[7]|docker-build[x]'; true"))
    finally:
        guest.user.write("Dockerfile", dockerfile)
        guest.ssh("sudo rm /filler")


def test_an_edit_is_built_from_the_cache_while_a_job_keeps_the_earlier_image(guest):
    guest.user.write("version", "2\n")
    later = guest.gpuprov("run", "--json", "--", "cat /version /slow-layer >/tmp/later; touch /tmp/gate").json
    earlier = str(later["job"]["number"] - 1)
    guest.gpuprov("wait", "--job", earlier)
    version, layer = guest.gpuprov("logs", "--job", earlier).out.splitlines()
    assert (version, guest.ssh("cat /tmp/later").splitlines()) == ("1", ["2", layer])


def test_the_users_own_image_and_volume_have_moved_to_the_root_disk_with_it(guest):
    assert len(set(guest.ssh("sudo stat -c %d / /var/lib/docker").split())) == 1
    assert guest.ssh("docker run --rm -v own:/v own/image ls /v") == "kept"


def test_the_registrys_password_is_on_no_disk(guest, private_image_registry):
    [entry] = json.loads((guest.user.home / ".docker/config.json").read_text())["auths"].values()
    guest.ssh("sync")
    for text in (private_image_registry.login[1], entry["auth"]):
        assert not holds(guest.machine.root_disk, text.encode())


def test_down(guest):
    guest.gpuprov("down", NAME, "--yes")
    assert guest.cloud.leftovers() == []
