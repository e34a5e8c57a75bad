"""The env step with the real micromamba, uv, pip and Jupyter kernel, on a sandbox machine. `make test-envs` runs it.

The machine has no network: the packages are copied in, and only its pip.conf says where, as with a company's mirror.
Only the GPU and the OS are simulated.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import urllib.request
from pathlib import Path
from urllib.error import HTTPError

import pytest
import websocket

pytestmark = [pytest.mark.envs, pytest.mark.machine]

OTHER_PYTHON = "3.12" if sys.version_info[:2] != (3, 12) else "3.11"
OWN_PYTHON = "{}.{}".format(*sys.version_info)
UNPACK = """
tar -x -C / && . /sandbox/facts && cd /usr/local/bin && rm curl sha256sum python3 ../pyvenv.cfg
printf '#!/bin/sh\\nexec %s "$@"\\n' "$real_python" > python3 && chmod +x python3
printf '[global]\\nno-index = true\\nfind-links = /srv/wheels\\n' > /etc/pip.conf
mkdir /etc/uv
printf 'channel_alias: file:///srv/channels\\nssl_verify: false\\n' > ~/.condarc
"""
# The stand-in for libcuda, for a Python that is not the sandbox's.
SITE = "import sys; sys.path.append('/sandbox/standins'); import simulated_hooks; simulated_hooks.install()\n"
RUN_A_CELL = """
from jupyter_client import KernelManager
manager = KernelManager(kernel_name="python3", transport="ipc")
manager.start_kernel()
client = manager.blocking_client()
client.wait_for_ready(120)
client.execute_interactive("import sys, einops; print(sys.prefix)")
manager.shutdown_kernel(now=True)
"""


@pytest.fixture(scope="module")
def packages(tmp_path_factory, running_registries):
    """A tar of /srv: micromamba, a conda channel, wheels, and another Python for uv to find."""
    environment = dict(os.environ)
    running_registries.open_to(environment)

    def run(*argv):
        subprocess.run(list(map(str, argv)), env=environment, check=True, stdin=subprocess.DEVNULL)

    folder = tmp_path_factory.mktemp("packages")
    srv, root = folder / "srv", folder / "root"
    micromamba = shutil.which("micromamba")
    assert micromamba, "This needs micromamba 2.9.0, from conda-forge, on PATH."
    channel = ("--override-channels", "--channel", "conda-forge")
    run(micromamba, "create", "-qy", "-r", root, "-p", srv / "python", *channel, f"python={OTHER_PYTHON}", "pip", "six")
    for subdir in ("linux-64", "linux-aarch64", "noarch"):
        write_channel(srv / "channels" / "conda-forge" / subdir, srv / "python", root)
    for cpu in ("64", "aarch64"):
        (srv / "releases" / "2.9.0-0").mkdir(parents=True, exist_ok=True)
        shutil.copy(micromamba, srv / "releases" / "2.9.0-0" / f"micromamba-linux-{cpu}")
    for python in (sys.executable, srv / "python" / "bin" / "python"):
        run(python, "-m", "pip", "download", "-q", "-d", srv / "wheels", "uv==0.13.15", "pip", "ipykernel", "einops")
    run(sys.executable, "-m", "pip", "download", "-q", "-d", srv / "wheels", "jupyterlab")
    (srv / "site").mkdir()
    (srv / "site" / "sitecustomize.py").write_text(SITE)
    run("tar", "-cf", folder / "srv.tar", "--owner=0", "--group=0", "--numeric-owner", "-C", folder, "srv")
    return folder / "srv.tar"


def write_channel(folder, prefix, root):
    folder.mkdir(parents=True)
    index = {"packages": {}, "packages.conda": {}}
    for record in (json.loads(path.read_text()) for path in (prefix / "conda-meta").glob("*.json")):
        if record["subdir"] == folder.name:
            shutil.copy(next((root / "pkgs").rglob(record["fn"])), folder)
            kept = ("name", "version", "build", "build_number", "depends", "noarch", "subdir", "sha256", "md5", "size")
            kind = "packages.conda" if record["fn"].endswith(".conda") else "packages"
            index[kind][record["fn"]] = {key: record[key] for key in kept if record.get(key) is not None}
    (folder / "repodata.json").write_text(json.dumps({"info": {"subdir": folder.name}, **index}))


@pytest.fixture
def up(user, packages):
    user.environment["GPUPROV_MICROMAMBA_URL"] = "file:///srv/releases"

    def launch(env, before="true", status=0, more=()):
        env = {"name": "real", "framework": "none", "vars": {"PYTHONPATH": "/srv/site"}, **env}
        user.write("real.yaml", json.dumps({"instance_type": "g7.2xlarge", "env": env, **dict(more)}))
        user.up("real.yaml", "--via", "ssh", "--no-wait")
        user("ssh", "--", f"{UNPACK}{before}", stdin=packages.read_bytes())
        return user("up", "real.yaml", "--yes", "--json", status=status)

    return launch


def check_env(user, prefix, python):
    shells = ["bash -c", "bash -lc", "bash -ic", "bash -lic", "sh -lc"]
    found = user.on("real", "; ".join(f"{shell} 'command -v python' 2>/dev/null" for shell in shells))
    assert found.split() == [f"{prefix}/bin/python"] * len(shells)
    assert user("ssh", "--", "true").out == ""
    assert user.on("real", "python -c 'import sys; print(*sys.version_info[:2], sep=\".\")'") == python
    assert user("ssh", "--", "python", "-c", RUN_A_CELL).out.strip() == prefix
    kernel = json.loads(user.on("real", "cat .local/share/jupyter/kernels/python3/kernel.json"))
    assert Path(kernel["argv"][0]).parent == Path(prefix, "bin")


def test_a_conda_env_from_an_environment_yml_and_then_from_its_edit(user, up):
    environment = f"dependencies:\n- python={OTHER_PYTHON}\n- pip: [einops]\n"
    assert up({"file": user.write("environment.yml", environment)}).json["ready"]
    check_env(user, "/home/ubuntu/.conda/envs/real", OTHER_PYTHON)
    assert user.on("real", "echo $CONDA_PREFIX; ls $CONDA_PREFIX/conda-meta | grep -c ^six || true").split() == [
        "/home/ubuntu/.conda/envs/real",
        "0",
    ]
    user.write("environment.yml", f"{environment}- six >=1.16\n")
    assert "conda env real activated" in user("bootstrap").err
    assert "conda-forge" in user.on("real", "micromamba list | grep six")


def test_a_venv_of_the_systems_python_from_requirements(user, up):
    assert up({"python": OWN_PYTHON, "file": user.write("requirements.txt", "einops>=0.7  # any\r\n")}).json["ready"]
    check_env(user, "/home/ubuntu/.venvs/real", OWN_PYTHON)


def run_a_cell(url, kernel, code):
    link = websocket.create_connection(
        url.replace("http", "ws").replace("/lab", f"/api/kernels/{kernel}/channels"), 120
    )
    header = {"msg_id": "1", "session": "1", "msg_type": "execute_request", "version": "5.3", "username": ""}
    content = {"code": code, "silent": False}
    link.send(
        json.dumps({"header": header, "parent_header": {}, "metadata": {}, "content": content, "channel": "shell"})
    )
    said = next(
        message for message in map(json.loads, iter(link.recv, "")) if message["msg_type"] in ("stream", "error")
    )
    link.close()
    return said["content"]["text"].split()


def test_jupyter_lab_runs_a_cell_through_the_tunnel_and_its_kernel_outlives_that(user, cloud, up):
    user.environment["TOKEN"] = "a-secret"
    up({"python": OWN_PYTHON}, more={"secrets": ["TOKEN"]})
    rules, browser = cloud.groups(), user.work / user.write("browser", '#!/bin/sh\necho "$1" >opened')
    browser.chmod(0o755)
    user.environment["BROWSER"] = str(browser)
    running = user.start("jupyter")
    url = running.stdout.readline().strip()
    assert url, running.stderr.read()
    with urllib.request.urlopen(url.replace("/lab", "/api/kernels"), b"{}", 120) as answer:
        kernel = json.load(answer)["id"]
    cell = "import os, sys; x = 6 * 7; print(sys.prefix, os.environ['TOKEN'])"
    assert run_a_cell(url, kernel, cell) == ["/home/ubuntu/.venvs/real", "a-secret"]
    with pytest.raises(HTTPError, match="403"):
        urllib.request.urlopen(f"{url.partition('/lab')[0]}/api/kernels")
    assert ((user.work / "opened").read_text().strip(), cloud.groups()) == (url, rules)
    listening = user.on("real", "awk '$4 == \"0A\" {print substr($2, 1, 8)}' /proc/net/tcp")
    assert set(listening.split()) == {"0100007F"}
    running.send_signal(signal.SIGINT)
    running.communicate()

    running = user.start("jupyter", "--no-browser")
    assert run_a_cell(running.stdout.readline().strip(), kernel, "print(x)") == ["42"]
    assert user("jupyter", "--stop", "--json").json["was_running"]
    running.send_signal(signal.SIGINT)
    running.communicate()
    assert user.on("real", "pgrep -fc '[i]pykernel|[j]upyterlab' || true") == "0"


def test_a_venv_of_another_python_is_made_by_uv(user, up):
    # uv would download this Python.
    offer = "echo 'python-downloads = \"never\"' >> /etc/uv/uv.toml; "
    offer += f"printf '#!/bin/sh\\nexec /srv/python/bin/python \"$@\"' > python{OTHER_PYTHON}; chmod +x python*"
    assert up({"python": OTHER_PYTHON, "packages": ["einops"]}, offer).json["ready"]
    check_env(user, "/home/ubuntu/.venvs/real", OTHER_PYTHON)
    assert "uv = 0.13.15" in user.on("real", "cat $VIRTUAL_ENV/pyvenv.cfg")


@pytest.mark.parametrize(
    ("kind", "files", "said"),
    [("conda", "/srv/releases/*/*", "expected checksum"), ("venv", "/srv/wheels/uv-*", "DO NOT MATCH THE HASHES")],
)
def test_a_tool_that_was_tampered_with_is_refused(up, kind, files, said):
    assert said in up({"kind": kind, "python": OTHER_PYTHON}, f"echo | tee -a {files}", status=6).err
