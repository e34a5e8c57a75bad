"""A change of container while jobs are queued and running. The machine's Docker is a stand-in."""

import json

import pytest

from tests.support.user import wait_for

pytestmark = pytest.mark.machine
NAME = "g5-xlarge"
BASE = "pytorch/pytorch:2.9.1-cuda12.8-cudnn9-runtime"
WAITS = "echo started; until [ -e ~/gate ]; do sleep 0.1; done"


def log_of(user, number):
    return user("logs", "--job", str(number), "--follow").out.split()


def images(user):
    return set(user.on(NAME, "sudo docker image ls -q").split())


def test_each_job_keeps_the_build_and_the_variables_that_it_was_submitted_with(user):
    def submit(version, command):
        keys = {"build": {"dockerfile": "../Dockerfile", "context": ".."}, "containerEnv": {version.upper(): version}}
        user.write(".devcontainer/devcontainer.json", json.dumps(keys | {"postCreateCommand": "cp version /opt/made"}))
        user.write("version", f"{version}\n")
        return user("run", "--up", "g5.xlarge", "--yes", "--detach", "--gpus", "1", "--", command)

    user.write("Dockerfile", f"FROM {BASE}\nCOPY . /opt/app/")
    show = "cat /opt/app/version /opt/made version; echo $A$B$C"
    user.write(".env.example", "TOKEN=")
    submit("a", f"{WAITS}; {show}")
    assert "not verified, since job 1 is" in submit("b", show).err
    submit("c", show)
    user.on(NAME, "sudo docker image prune --force; touch gate")
    assert [log_of(user, number) for number in (1, 2, 3)] == [["started", *"aaaa"], [*"bbbb"], [*"cccc"]]
    # The base, the last build, and that with its post-create command's changes.
    wait_for(lambda: len(images(user)) == 3)
    assert user.on(NAME, "cat projects/work/version") == "c"

    user("bake", "--name", "baked", "--yes")
    user.up("g5.xlarge", "--name", "second", "--set", "ami.baked=baked")
    user.write("requirements.txt", "numpy")
    assert user("run", "second", "--", "cat /opt/app/version /opt/made").out.split() == ["c", "c"]
    (user.work / "requirements.txt").unlink()
    user.write(".env", "TOKEN=secret")
    user("run", NAME, "--", "true")
    assert "copied .env," in user.fails("bake", NAME, "--name", "baked", "--yes", status=2)["message"]


def test_jobs_keep_their_pulled_images_through_a_stop(user, cloud, image_registry):
    first, second, third = (image_registry.publish(f"jobs/app:{tag}", env={"VERSION": tag}) for tag in "123")
    image_registry.open_to_machines(cloud)
    queued = ("--detach", "--gpus", "1", "--")
    user("run", "--up", "g5.xlarge", "--yes", "--container", first, "--restart", *queued, f"{WAITS}; echo $VERSION")
    wait_for(lambda: "started" in user("logs").out)
    user("run", "--container", second, *queued, "echo $VERSION")
    assert user("run", "--container", third, "--gpus", "0", "--", "echo $VERSION").out == "3\n"

    user.write("Dockerfile", f"FROM {first}")
    refused = user("run", "--set", "env.file=Dockerfile", "--json", "--", "true", status=2).json["error"]
    assert "Docker has to restart to move to the root disk, but job 1 is running" in refused["message"]
    (user.work / "Dockerfile").unlink()

    user("run", "--container", "no-such-image", "--", "true", status=6)
    assert user.fails("up", "g5.xlarge", "--yes", status=2)["code"] == "env-in-use"

    user("stop", "--yes")
    user("start", "--yes")
    user.on(NAME, "touch gate")
    assert [log_of(user, number)[-1] for number in (1, 2)] == ["1", "2"]
    wait_for(lambda: len(images(user)) == 1)


def test_neither_a_build_nor_a_pull_takes_the_room_that_a_running_job_needs(user):
    user.up("g5.xlarge", "--name", NAME)
    own_disk = """mkdir /docker /etc/docker; mount -t tmpfs -o size=2020000000 tmpfs /docker
    echo '{"data-root": "/docker"}' >/etc/docker/daemon.json; systemctl restart docker"""
    user("ssh", "--", "sudo", "bash", "-c", own_disk)
    user.write("Dockerfile", f"FROM {BASE}")
    user("run", "--set", "env.file=Dockerfile", "--detach", "--", f"{WAITS}; echo saved")
    wait_for(lambda: "started" in user("logs").out)

    user.write("Dockerfile", f"FROM {BASE}\nRUN head -c 30M /dev/zero >/large && sleep 600")
    assert "could not be built: It would take the last 2 GB" in user("run", "--", "true", status=6).err
    user.on(NAME, "head -c 30M /dev/zero | sudo tee /docker/large >/dev/null")
    refused = user("run", "--container", "ubuntu:24.04", "--", "true", status=6)
    assert "which running containers may need. Wait for their jobs" in refused.err
    user.on(NAME, "touch gate")
    assert log_of(user, 1)[-1] == "saved"
