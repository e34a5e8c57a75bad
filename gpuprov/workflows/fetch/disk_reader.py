"""A small helper instance beside kept disks, for as long as it takes to read them."""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

import yaml

from gpuprov.aws import firewall, images, market, network
from gpuprov.aws.failures import AwsError, Kind
from gpuprov.bootstrap import render
from gpuprov.core import tags
from gpuprov.core.concurrency import in_background, uninterrupted
from gpuprov.core.errors import CannotLaunch, GpuprovError, UsageError
from gpuprov.core.instance import Instance
from gpuprov.core.limits import Limits, Rates
from gpuprov.core.model import PUBLIC, SSM, Image, KeptDisk, KeyPair, Resource, Subnet, Via
from gpuprov.gpu.images import shipped_images
from gpuprov.launch import placement, reader_launch
from gpuprov.launch.run_instances import Attempt
from gpuprov.machines import connect
from gpuprov.machines.context import CommandContext
from gpuprov.machines.final_cost import FinalCount
from gpuprov.machines.guard_files import guard_files
from gpuprov.machines.teardown import InstanceRef, TeardownTargets
from gpuprov.machines.waiting import once_visible, retry_transient, wait_until_running
from gpuprov.ssh import keys, openssh, tunnel
from gpuprov.ssh.caller import caller_range

DEVICES = [f"/dev/sd{letter}" for letter in "fghijklmnopqrstu"]
# All are Nitro types, on which a disk's serial number is its volume id.
_TYPES = ("t3.medium", "t3a.medium", "m6i.large", "m7i.large", "m5.large", "c5.large")
# Each has Python, the agent of Session Manager, and a kernel that mounts both ext4 and XFS.
_IMAGES = ("ubuntu-24.04", "al2023")
_LIMITS = Limits(idle=15 * 60, ttl=24 * 3600, max_cost=0)


@dataclass(frozen=True)
class ReaderPlan:
    disks: Sequence[KeptDisk]
    """They are of one launch, and no more than there are DEVICES."""
    subnet: Subnet
    image: Image
    login: str
    instance_types: Sequence[str]
    hourly_usd: float | None
    """The price of the first type."""

    @property
    def access_method(self) -> str:
        return self.disks[0].tags.get(tags.ACCESS, PUBLIC).partition(" ")[0]


@dataclass
class _Made:
    launch: tags.LaunchTags
    groups: list[Resource] = field(default_factory=list)
    instances: list[InstanceRef] = field(default_factory=list)
    running: list[Instance] = field(default_factory=list)


def plan_for(context: CommandContext, disks: Sequence[KeptDisk]) -> ReaderPlan:
    cloud, disk = context.cloud, disks[0]
    by_hand = f"Attach {disk.volume_id} to any instance in {disk.zone}, and copy the files from there."
    if held := next((disk for disk in disks if disk.attached_to), None):
        message = f"{held.volume_id} is attached to {held.attached_to}, the helper of another `gpuprov fetch`."
        raise UsageError(
            "disk-in-use", message, "Wait for it to end, or find the helper in `gpuprov ls` and `down` it."
        )
    offered = in_background(market.offerings, cloud, disk.region, _TYPES)
    routes = in_background(network.describe_route_tables, cloud, disk.region)
    subnets = network.with_routes(network.describe_subnets(cloud, disk.region, [disk.subnet_id]), routes.result())
    if not subnets:
        raise CannotLaunch("no-subnet", f"The subnet of {disk.name}, {disk.subnet_id}, is gone.", by_hand)
    types = [name for name in _TYPES if (name, disk.zone) in offered.result()]
    if not types:
        raise CannotLaunch("type-not-offered", f"AWS offers none of {', '.join(_TYPES)} in {disk.zone}.", by_hand)
    price = in_background(market.hourly_price, cloud, disk.region, types[0])
    for shipped in map(shipped_images().__getitem__, _IMAGES):
        if image := images.find_image(cloud, disk.region, shipped.query("x86_64")):
            plan = ReaderPlan(disks, subnets[0], image, shipped.login, types, price.result())
            if plan.access_method == SSM:
                tunnel.plugin_path(context.settings.ssm_plugin)
            if plan.access_method == PUBLIC and plan.subnet.is_blocked:
                raise placement.blocked_error(subnets, disk.region).extended(fix=by_hand)
            return plan
    raise CannotLaunch("image-not-found", f"No image for a helper was found in {disk.region}.", by_hand)


@contextmanager
def reader(context: CommandContext, plan: ReaderPlan) -> Iterator[Instance]:
    """Yield a helper with the disks attached. It has a launch id of its own, so its removal cannot take them."""
    disk, launch_id = plan.disks[0], secrets.token_hex(8)
    users_tags = {key: text for key, text in disk.tags.items() if not key.startswith((tags.PREFIX, "aws:"))}
    users_tags.pop("Name", None)
    name, created = f"{disk.name[:48]}-fetch-{launch_id[:6]}", f"{context.clock.now():{tags.TIME_FORMAT}}"
    made = _Made(tags.LaunchTags(name, context.owner, launch_id, created, users_tags))
    try:
        context.ui.begin("helper")
        helper = wait_until_running(context, disk.region, [_launch(context, plan, made)]).head
        if not made.groups:
            # The rule that follows the caller's address is found by launch id, and it is in the machine's group.
            helper = helper.with_tags({tags.LAUNCH_ID: disk.launch_id})
        connect.remember(context, helper, pushes_key=False)
        made.running.append(helper)
        helper = connect.secure(context, helper)
        # Only now, since a helper that boots with another root disk attached can take that one for its own.
        for kept, device in zip(plan.disks, DEVICES, strict=False):
            _attach(context, kept, helper, device)
        context.ui.end("helper", "done", f"{helper.instance_id}, {helper.instance_type} in {helper.zone}")
        yield helper
    except BaseException as cause:
        _remove(context, disk.region, made, after=cause.message if isinstance(cause, GpuprovError) else "")
        raise
    _remove(context, disk.region, made)


def _launch(context: CommandContext, plan: ReaderPlan, made: _Made) -> str:
    disk, host_key = plan.disks[0], keys.new_first_host_key()
    described = {
        tags.HOST_KEY: host_key.public,
        tags.LOGIN: plan.login,
        tags.VIA: Via.SSH.value,
        tags.READS: disk.launch_id,
        # No command then takes it for the user's only machine.
        tags.ONE_SHOT: "yes",
        **({tags.ACCESS: disk.tags[tags.ACCESS]} if tags.ACCESS in disk.tags else {}),
        **({tags.HOURLY_USD: str(plan.hourly_usd)} if plan.hourly_usd else {}),
        **tags.for_limits(_LIMITS.from_time(context.clock.now())),
    }
    group_ids, user_data = _groups(context, plan, made), _user_data(context, plan, made.launch.launch_id, host_key)
    for instance_type in plan.instance_types:
        attempt = reader_launch.prepare(
            *(disk, plan.image, instance_type, group_ids, user_data, made.launch, described),
            has_public_address=plan.access_method == PUBLIC or plan.subnet.has_gateway,
            instance_profile=disk.instance_profile if plan.access_method == SSM else None,
        )
        try:
            return _send(context, attempt, made)
        except AwsError as error:
            if error.kind is not Kind.CAPACITY or instance_type == plan.instance_types[-1]:
                raise error.extended(f"The disk of {disk.name} is still kept.") from error
    raise AssertionError("The last type either launches or raises.")


def _send(context: CommandContext, attempt: Attempt, made: _Made) -> str:
    send = partial(retry_transient, context.clock, partial(attempt.send, context.cloud))
    with uninterrupted():
        [(instance_id, _)] = once_visible(context.clock, send) if made.groups else send()
        made.instances.append(InstanceRef(instance_id, attempt.region, None, is_one_time=False, is_new=True))
    return instance_id


def _groups(context: CommandContext, plan: ReaderPlan, made: _Made) -> list[str]:
    """Return the machine's own security groups, or a new one if all of those have been deleted."""
    cloud, disk = context.cloud, plan.disks[0]
    own = [group.group_id for group in firewall.of_launch(cloud, disk.region, disk.launch_id)]
    if found := own + [group.group_id for group in network.users_groups(cloud, disk.region, disk.group_ids)]:
        return found
    with uninterrupted():
        group = firewall.create(cloud, context.clock, disk.region, plan.subnet.vpc_id, made.launch)
        made.groups.append(
            Resource("security-group", group.group_id, disk.region, made.launch.name, made.launch.launch_id)
        )
    if plan.access_method == PUBLIC:
        ranges = [caller_range(context.settings.address_url)]
        once_visible(
            context.clock, partial(firewall.allow_ssh, cloud, group, context.settings.ssh_port, ranges, computer=None)
        )
    return [group.group_id]


def _user_data(context: CommandContext, plan: ReaderPlan, launch_id: str, host_key: KeyPair) -> bytes:
    files = guard_files(launch_id, _LIMITS, Rates.of(plan.hourly_usd, plan.image.root_gb, plan.disks[0].region))
    config = {
        "user": {"name": plan.login},
        "ssh_authorized_keys": [f"{keys.ensure_user_key(context.settings.key_file).public} gpuprov"],
        "ssh_deletekeys": True,
        "ssh_keys": {"ecdsa_private": host_key.private, "ecdsa_public": f"{host_key.public} gpuprov-first"},
        "write_files": [{"path": path, "permissions": "0644", "content": text} for path, text in files.items()],
        "runcmd": [["systemctl", "enable", "--now", "--no-block", "gpuprov-guard.service"]],
    }
    return render.user_data(f"#cloud-config\n{yaml.safe_dump(config)}")


def _attach(context: CommandContext, disk: KeptDisk, helper: Instance, device: str) -> None:
    once_visible(context.clock, partial(reader_launch.attach, context.cloud, disk, helper.instance_id, device))


def _remove(context: CommandContext, region: str, made: _Made, *, after: str = "") -> None:
    name = made.launch.name
    targets = TeardownTargets([region], [made.launch.launch_id], made.instances, made.groups, just_made=True)
    count = FinalCount(context, made.running, over_ssh=False)
    count.tear_down("clean up", targets, [f"the helper {name}"]).report_billing(context.ui, name, after=after)
    count.result()
    openssh.remove_entry(context.settings, context.alias(name))
