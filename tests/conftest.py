import gc
import os
import runpy
import shutil
import signal
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import settings

from tests.support.cloud import Cloud
from tests.support.image_registry import ImageRegistry
from tests.support.index import fill, serving
from tests.support.policy import NEED_NO_PERMISSION, actions_of_every_feature, record_calls
from tests.support.proxy import Proxy
from tests.support.registries import Registries
from tests.support.user import COMMAND, User

GUARD = Path(__file__).parent / "support" / "guard"
UNIT_TESTS = Path(__file__).parent / "unit"
INTEGRATION_TESTS = Path(__file__).parent / "integration"

# A shell's background job ignores SIGINT, and so would the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=60)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Run a module's tests that share a machine first, because `cloud` resets the sandbox for each of the others."""
    module_order = {path: index for index, path in enumerate(dict.fromkeys(item.path for item in items))}
    items.sort(key=lambda item: (module_order[item.path], "module_cloud" not in item.fixturenames))
    for item in items:
        if UNIT_TESTS in item.path.parents:
            item.add_marker("quick")
        if "module_cloud" in item.fixturenames:
            item.add_marker("machine")


def pytest_collection_finish():
    """What has been imported stays, so the garbage collector need not walk it again."""
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture(scope="session", autouse=True)
def violations(request):
    """Block connections off loopback, and return the file in which attempts are recorded."""
    for name in list(os.environ):
        if name.startswith(("AWS_", "DOCKER_", "GPUPROV_", "UV_")) or name.lower().endswith("_proxy"):
            del os.environ[name]
    with ExitStack() as stack:
        record = Path(stack.enter_context(tempfile.NamedTemporaryFile()).name)
        if any(UNIT_TESTS not in item.path.parents for item in request.session.items):
            # The audit hook cannot stop uv, which is not Python. A proxy that refuses everything does.
            os.environ.update(stack.enter_context(Proxy(record)).variables)
        os.environ.update(PYTHONPATH=str(GUARD), GPUPROV_TEST_VIOLATIONS=str(record))
        os.environ.update(AWS_EC2_METADATA_DISABLED="true", UV_OFFLINE="1", GPUPROV_LOCAL_REGISTRIES_ONLY="1")
        runpy.run_path(str(GUARD / "sitecustomize.py"), run_name="guard")
        yield record


@pytest.fixture(autouse=True)
def _stays_on_loopback(violations):
    yield
    recorded = violations.read_text()
    violations.write_text("")
    assert not recorded


@pytest.fixture(scope="session")
def sandbox_owner(violations, tmp_path_factory):
    owner = User(tmp_path_factory.mktemp("sandbox"))
    yield owner
    owner.run(COMMAND, "sandbox", "stop")


@pytest.fixture(scope="session")
def running_cloud(sandbox_owner):
    return Cloud(sandbox_owner("sandbox", "env", "--json").json)


@pytest.fixture(scope="session")
def machine_check(sandbox_owner):
    return sandbox_owner("sandbox", "check", status=None)


def _require_machines(check):
    if check.status:
        # CI must not turn green by skipping.
        (pytest.fail if os.environ.get("CI") else pytest.skip)(check.err)


@pytest.fixture(autouse=True)
def _machines_where_marked(request):
    if request.node.get_closest_marker("machine"):
        _require_machines(request.getfixturevalue("machine_check"))


@pytest.fixture(autouse=True)
def _calls_are_recorded(request):
    """`make test-policy` evaluates them."""
    yield
    if (cloud := request.node.funcargs.get("running_cloud")) and INTEGRATION_TESTS in request.path.parents:
        record_calls(request.node.nodeid, cloud.take_calls())


@pytest.fixture(scope="session")
def allowed_actions(sandbox_owner):
    return actions_of_every_feature(sandbox_owner)


def _assert_policy_allows_calls(cloud, allowed_actions):
    assert cloud.actions() - allowed_actions - NEED_NO_PERMISSION == set(), "`gpuprov iam-policy` lacks these actions."


@pytest.fixture
def cloud(running_cloud, request, allowed_actions):
    """An empty AWS account. Its instances have a machine behind them only in a test that is marked `machine`."""
    assert "module_cloud" not in request.fixturenames, "`cloud` and `user` would destroy the module's machine."
    running_cloud.reset(machines_boot=bool(request.node.get_closest_marker("machine")))
    yield running_cloud
    _assert_policy_allows_calls(running_cloud, allowed_actions)


@pytest.fixture(scope="module")
def module_cloud(running_cloud, machine_check, allowed_actions):
    """An account that is emptied once for a module's tests, and in which machines boot."""
    _require_machines(machine_check)
    running_cloud.reset()
    return running_cloud


@pytest.fixture(autouse=True)
def _module_cloud_is_left_usable(request):
    yield
    if "module_cloud" in request.fixturenames:
        cloud = request.node.funcargs.get("module_cloud")
        if cloud:
            cloud.set(faults=[])
            _assert_policy_allows_calls(cloud, request.node.funcargs["allowed_actions"])


@pytest.fixture(scope="module")
def module_user(module_cloud, tmp_path_factory):
    """The user of `module_cloud`. Build on it to share a machine that `shared_machine` does not fit."""
    return User(tmp_path_factory.mktemp("module") / "user", **module_cloud.variables)


@pytest.fixture(scope="module")
def shared_machine(module_user):
    """The JSON of `up g5`, which is run once for a module's tests. Each test leaves the machine running."""
    return module_user.up("g5")


@pytest.fixture
def user(cloud, tmp_path):
    """Reaches the sandbox through the ordinary settings, as a user reaches AWS."""
    return User(tmp_path / "user", **cloud.variables)


@pytest.fixture(scope="session")
def running_registries(violations, tmp_path_factory):
    with Registries(tmp_path_factory.mktemp("registries"), violations) as running:
        yield running


@pytest.fixture
def registries(request, cloud, user):
    """Opens the package registries and the model hub to `user` and to the machines launched from now on."""
    assert any(map(request.node.get_closest_marker, ("envs", "example"))), "`make test` must need no registry."
    running = request.getfixturevalue("running_registries")
    running.open_to_machines(cloud)
    running.open_to(user.environment)
    return running


@pytest.fixture(scope="session")
def index(tmp_path_factory):
    root = tmp_path_factory.mktemp("index")
    fill(root)
    with serving(root) as server:
        yield server


def _image_registry(tmp_path_factory, **options):
    if not shutil.which(ImageRegistry.PROGRAM):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Install Debian's docker-registry package.")
    with ImageRegistry(tmp_path_factory.mktemp("images"), **options) as running:
        yield running


@pytest.fixture(scope="session")
def image_registry(violations, tmp_path_factory):
    """Tests share it, so each publishes under names of its own."""
    yield from _image_registry(tmp_path_factory)


@pytest.fixture(scope="session")
def private_image_registry(violations, tmp_path_factory):
    yield from _image_registry(tmp_path_factory, login=("ada", "correct:horse-battery"))


@pytest.fixture
def colleague(cloud, tmp_path):
    return User(tmp_path / "colleague", **cloud.variables, GPUPROV_OWNER="colleague")


@pytest.fixture
def second_laptop(cloud, tmp_path):
    return User(tmp_path / "second laptop", **cloud.variables)


@pytest.fixture
def offline(tmp_path):
    """Has no AWS settings at all."""
    return User(tmp_path / "offline")
