"""The stand-in for Docker must be as strict as Docker, or the tests of containers would prove nothing."""

import io
import json
import sys
import tarfile
from pathlib import Path

import pytest

from tests.support.image_registry import tar_of

TORCH = "pytorch/pytorch:2.9.1-cuda12.8-cudnn9-runtime"
PRELUDE = f"""\
image={TORCH}
until_true() {{ until "$@" >/dev/null 2>&1; do sleep 0.05; done; }}
status() {{ "$@" 2>&1 </dev/null; echo "status $?"; }}
"""


@pytest.fixture(scope="module")
def on_machine(module_user):
    """Runs a script on a machine with four GPUs, and returns its lines."""
    module_user.up("g6.12xlarge", "--name", "docker", "--no-wait")

    def run(script):
        return module_user("ssh", "docker", "--", "bash -s", stdin=PRELUDE + script).out.splitlines()

    assert run("docker pull $image")[0].endswith("(simulated)")
    return run


def test_it_fails_on_what_it_does_not_know(on_machine):
    commands = ("docker run --privileged $image true", "docker swarm init", "docker ps -f odd=1", "nvidia-ctk --odd")
    lines = on_machine("".join(f"status {command}\n" for command in commands))
    assert lines[1::2] == ["status 64"] * len(commands)


def test_a_container_has_only_the_variables_and_folders_that_it_is_given(on_machine):
    lines = on_machine("""
        mkdir -p given /tmp/other; echo seen >given/file; export PASSED=1 OTHER=2
        docker run --rm -e PASSED --mount type=bind,source=$HOME/given,target=/given,readonly $image sh -c '
          echo "$PASSED ${OTHER:-none} $PYTORCH_VERSION $PWD"; cat /given/file; find /home /tmp -mindepth 1
          touch /given/new 2>/dev/null || echo read-only; touch /left; exit 3'
        echo $?
        docker run --rm --user 1234 $image sh -c 'id -u; echo $HOME; test ! -e /left && echo fresh'
    """)
    # The stand-in's Python has a link at the place where it was built, which can be under either folder.
    to_python = {str(path) for path in (Path(sys.base_prefix), *Path(sys.base_prefix).parents)} - {"/"}
    lines = [line for line in lines if line not in to_python]
    assert lines == ["1 none 2.9.1 /workspace", "seen", "read-only", "3", "1234", "/", "fresh"]


def test_the_daemon_does_not_see_what_its_client_has_mounted(on_machine):
    lines = on_machine("""
        mkdir -p covered
        unshare --mount sh -c "/bin/mount -t tmpfs tmpfs covered && touch covered/file &&
          docker run --rm --mount type=bind,source=$HOME/covered/file,target=/file $image true" 2>&1
        echo $?
    """)
    assert "bind source path does not exist" in lines[0]
    assert lines[-1] == "125"


def test_a_container_outlives_its_client_and_its_processes_end_with_it(on_machine):
    lines = on_machine("""
        docker run --rm --init --name left $image sh -c 'setsid sleep 987 & touch /up; wait' </dev/null &
        until_true docker exec left test -e /up
        kill -KILL $!; wait $! 2>/dev/null
        docker inspect -f '{{.State.Status}}' left
        pids=$(docker top left -o pid | tail -n +2); echo $pids | wc -w
        docker stop left
        for pid in $pids; do ! grep -sq ') [^Z]' /proc/$pid/stat || echo "$pid is left"; done
        docker ps --all --quiet --filter name=left
    """)
    assert lines == ["running", "3", "left"]


def test_the_client_passes_a_signal_and_its_input_on(on_machine):
    lines = on_machine("""
        echo typed | docker run --rm -i $image cat
        echo typed | docker run --rm $image cat
        docker run --rm --name told $image \\
          sh -c 'trap "echo told; exit 7" TERM; touch /up; sleep 987 & wait' </dev/null &
        until_true docker exec told test -e /up
        kill $!; wait $!; echo $?
    """)
    assert lines == ["typed", "told", "7"]


def test_a_container_sees_the_gpus_that_it_is_given_and_no_others(on_machine):
    lines = on_machine("""
        count='import torch; print(torch.cuda.device_count())'
        docker run --rm --device nvidia.com/gpu=1 --device nvidia.com/gpu=3 $image \\
          sh -c "nvidia-smi --query-gpu=index,uuid --format=csv,noheader; python -c '$count'"
        docker run --rm $image sh -c "python -c '$count'; command -v nvidia-smi || echo no nvidia-smi"
        docker run --rm $image python -c 'import ctypes; ctypes.CDLL("libcuda.so.1")' 2>&1 | tail -n 1 | cut -d: -f1
        status docker run --rm --device nvidia.com/gpu=4 $image true
    """)
    assert lines[:6] == ["0, GPU-simulated-1", "1, GPU-simulated-3", "2", "0", "no nvidia-smi", "OSError"]
    assert "unresolvable CDI devices nvidia.com/gpu=4" in lines[6]
    assert lines[-1] == "status 125"


def test_a_reload_takes_away_only_the_gpus_that_the_hook_alone_has_granted(on_machine):
    lines = on_machine("""
        docker run -d --name cdi --device nvidia.com/gpu=0 $image sleep 987 >/dev/null
        mv /run/cdi /run/cdi-away
        docker run -d --name hook --gpus device=0 $image sleep 987 >/dev/null
        docker run -d --name nodes --gpus device=0 --device /dev/nvidia0 --device /dev/nvidiactl \\
          $image sleep 987 >/dev/null
        docker run --rm --gpus all -e 'NVIDIA_REQUIRE_CUDA=cuda>=99.0 brand=tesla,driver<536' $image true 2>&1 |
          grep -o 'unsat.*'
        mv /run/cdi-away /run/cdi
        sudo systemctl daemon-reload
        for name in cdi hook nodes; do docker exec $name nvidia-smi -L; docker rm -f $name >/dev/null; done
    """)
    working = "GPU 0: NVIDIA L4 (simulated)"
    assert lines == ["unsatisfied condition: cuda>=99.0", working, "Failed to initialize NVML: Unknown Error", working]


def test_a_published_port_misses_a_server_on_the_containers_own_loopback(on_machine):
    lines = on_machine("""
        ask() {
          python3 -c "import urllib.request as u; print(u.urlopen('http://127.0.0.1:$1/v1/models').read().decode())"
        }
        has_started() { docker logs $1 | grep -q 'startup complete'; }
        docker run -d --name open -p 127.0.0.1:8001:8000 vllm/vllm-openai --model a/b >/dev/null 2>&1
        docker run -d --name shut -p 127.0.0.1:8002:8000 vllm/vllm-openai --host 127.0.0.1 >/dev/null
        until_true has_started open; until_true has_started shut
        ask 8001; for port in 8002 8000; do ask $port 2>/dev/null || echo no answer; done
        docker rm -f open shut >/dev/null
    """)
    assert json.loads(lines[0])["data"][0]["id"] == "a/b"
    assert lines[1:] == ["no answer"] * 2


def test_a_made_up_image_is_the_same_when_it_is_pulled_by_its_digest(on_machine):
    lines = on_machine("""
        docker pull -q pytorch/pytorch:2.4.0-cuda11.8-cudnn9-devel >/dev/null
        pinned=$(docker image inspect -f '{{index .RepoDigests 0}}' pytorch/pytorch:2.4.0-cuda11.8-cudnn9-devel)
        docker rmi pytorch/pytorch:2.4.0-cuda11.8-cudnn9-devel >/dev/null
        docker run --rm $pinned python -c 'import torch; print(torch.__version__)' 2>/dev/null
        for name in a/no-such-image a/private 123456789012.dkr.ecr.us-east-1.amazonaws.com/a; do
          docker pull -q $name 2>/dev/null; echo $?
        done
    """)
    assert lines == ["2.4.0+cu118", "1", "1", "1"]


def test_a_registry_on_loopback_is_really_asked(on_machine, module_cloud, private_image_registry):
    registry = private_image_registry
    layers = [tar_of({"app/kept": "kept\n", "app/gone": ""}), tar_of({"app/.wh.gone": ""})]
    image = registry.publish("stand-in:1", layers=layers, entrypoint=["ls"], cmd=["/app"], platforms=["linux/amd64"])
    registry.open_to_machines(module_cloud)
    lines = on_machine(f"""
        export DOCKER_CONFIG=$HOME/logins
        docker pull -q {image} 2>&1 | grep -o 'no basic auth credentials'
        log_in() {{ echo "$1" | docker login -u {registry.login[0]} --password-stdin {registry.host} 2>/dev/null; }}
        log_in wrong || echo refused
        log_in '{registry.login[1]}'
        docker run --rm {image} 2>/dev/null
        docker image inspect -f '{{{{join .RepoDigests " "}}}}' {image}
    """)
    assert lines == ["no basic auth credentials", "refused", "Login Succeeded", "kept", image.pinned]


def test_a_layer_cannot_write_outside_its_image(on_machine, module_cloud, image_registry):
    with tarfile.open(fileobj=(content := io.BytesIO()), mode="w") as layer:
        link = tarfile.TarInfo("link")
        link.type, link.linkname = tarfile.SYMTYPE, "/opt"
        layer.addfile(link)
    image = image_registry.publish("links:1", layers=[content.getvalue(), tar_of({"link/planted": "inside\n"})])
    image_registry.open_to_machines(module_cloud)
    lines = on_machine(f"docker run --rm {image} cat /opt/planted 2>/dev/null; test -e /opt/planted || echo not here")
    assert lines == ["inside", "not here"]


def test_a_build_repeats_only_the_steps_whose_input_has_changed(on_machine):
    lines = on_machine(r"""
        mkdir context; cd context; echo 1 >early; echo 1 >late; echo 1 >secret; echo secret >.dockerignore
        printf '%s\n' "FROM $image AS first" 'ARG WORD=one' 'COPY early /' 'RUN echo $WORD >/word' \
          "FROM $image" 'ENV PLACE="/a b"' 'WORKDIR ${PLACE}' 'COPY --from=first /word .' 'COPY . .' \
          'CMD ls; cat word' >../Dockerfile
        build() { docker build --progress=plain -t built -f ../Dockerfile "$@" . 2>&1; }
        build | grep -c CACHED
        echo 2 >secret; build | grep -c CACHED
        echo 2 >late; build | grep -c CACHED
        build --build-arg WORD=two | grep -c CACHED
        docker run --rm built | xargs
        echo 'RUN exit 3' >>../Dockerfile; build | tail -n 1
    """)
    assert lines[:5] == ["0", "5", "4", "2", "early late word two"]
    assert lines[5] == 'ERROR: failed to solve: process "/bin/sh -c exit 3" did not complete successfully: exit code: 3'


def test_a_secret_reaches_only_the_step_that_mounts_it(on_machine):
    lines = on_machine(r"""
        mkdir secrets; cd secrets; export TOKEN=hush
        printf '%s\n' "FROM $image" 'RUN --mount=type=secret,id=a,required --mount=type=secret,id=a,env=B \' \
          '  echo "$(cat /run/secrets/a) $B" | tr h H >/seen' \
          'RUN echo "${B:-unset}" $(ls /run/secrets) >>/seen' >Dockerfile
        docker build . 2>&1 | tail -n 1
        docker build -q -t secret --secret id=a,env=TOKEN . >/dev/null; docker run --rm secret cat /seen
        docker image inspect secret | grep -c hush || true
    """)
    assert lines == ["ERROR: failed to solve: secret a: not found", "HusH HusH", "unset", "0"]


def test_the_socket_starts_a_stopped_daemon_and_a_running_one_does_not_follow_its_folder(on_machine):
    lines = on_machine("""
        sudo systemctl stop docker.service; systemctl is-active docker.service
        docker version -f '{{.Server.Version}}'
        /bin/mount -t tmpfs tmpfs /var/lib/containerd
        docker images -q 2>&1 | grep -o 'metadata.db: no such file'
        umount /var/lib/containerd
        sudo systemctl stop docker.socket; status docker ps
        sudo systemctl start docker.service; docker run --rm $image echo back
    """)
    assert lines[:3] == ["inactive", "29.8.0", "metadata.db: no such file"]
    assert lines[3].startswith("Cannot connect to the Docker daemon")
    assert lines[4:] == ["status 1", "back"]


def test_ecr_takes_the_password_of_its_own_region(on_machine, module_cloud):
    [granted] = module_cloud.client("ecr", "eu-west-1").get_authorization_token()["authorizationData"]
    hosts = [f"123456789012.dkr.ecr.{region}.amazonaws.com" for region in ("eu-west-1", "us-east-1")]
    config = {"auths": {host: {"auth": granted["authorizationToken"]} for host in hosts}}
    lines = on_machine(f"""
        mkdir ecr; echo '{json.dumps(config)}' >ecr/config.json
        for host in {" ".join(hosts)}; do docker --config ecr pull -q $host/a >/dev/null 2>&1; echo $?; done
    """)
    assert lines == ["0", "1"]


def test_each_fault_gives_dockers_own_message(on_machine):
    lines = on_machine("""
        for fault in registry-unreachable pull-rate-limited docker-disk-full; do
          simulate $fault; docker pull -q a/b 2>&1; simulate repaired $fault
        done
        simulate pull-fails-once; docker pull -q a/b 2>/dev/null || docker pull -q a/b
        simulate cdi-stale; docker run --rm --device nvidia.com/gpu=all $image true 2>&1 | sed -n 1p
        sudo nvidia-ctk cdi generate --output=/var/run/cdi/nvidia.yaml
        docker run --rm --device nvidia.com/gpu=all $image echo fresh
        simulate docker-broken; sudo systemctl start docker.service 2>&1
        simulate repaired docker-broken; sudo systemctl start docker.service
    """)
    expected = ["TLS handshake timeout", "toomanyrequests", "no space left on device", "docker.io/a/b:latest"]
    expected += ["failed to fulfil mount request", "fresh", "Job for docker.service failed"]
    assert all(text in line for text, line in zip(expected, lines, strict=True)), lines
