"""`down`: find by tags, show, ask, remove, look again."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from gpuprov.aws import instances, resources
from gpuprov.aws.failures import AwsError
from gpuprov.core import journal, tags
from gpuprov.core.cluster import Cluster
from gpuprov.core.errors import UsageError
from gpuprov.core.instance import Instance
from gpuprov.core.model import ON_DEMAND, SPOT, KeptDisk, Resource
from gpuprov.core.names import machine_name
from gpuprov.core.text import table
from gpuprov.core.ui import approve
from gpuprov.core.volumes import kept_text
from gpuprov.machines import inventory, lookup, regional
from gpuprov.machines.context import CommandContext
from gpuprov.machines.final_cost import FinalCount, final_cost_text
from gpuprov.machines.inventory import Inventory
from gpuprov.machines.teardown import InstanceRef, TeardownTargets
from gpuprov.machines.teardown_failures import TeardownFailures
from gpuprov.ssh import openssh
from gpuprov.workflows import running_work


@dataclass(frozen=True)
class Removal:
    names: list[str]
    removed: Inventory
    kept_volume_ids: list[str]
    """Disks that were attached after the launch. They are not `down`'s to delete."""
    kept_volumes: list[Resource]
    """The named ones among them; with --all, every named one."""
    other_disks: list[KeptDisk]
    """Kept disks that were not meant, and go on billing."""
    machines: list[Cluster]
    """Those that were removed, with their final costs."""


def down(
    context: CommandContext,
    typed: Sequence[str],
    regions: Sequence[str],
    *,
    everything: bool,
    only_spot: bool,
    launch_ids: Mapping[str, str] | None = None,
) -> Removal:
    """`launch_ids` has, by name, the launch that is meant."""
    names = list(dict.fromkeys(map(machine_name, typed)))
    found = _find(context, names, regions)
    if not (names or everything or only_spot):
        names = [lookup.only_name(found, destroys=True)]
    _check_names(context, names, found, regions)
    for instance in found.live:
        if (launch_ids or {}).get(instance.name, instance.launch_id) != instance.launch_id:
            message = (
                f"{instance.name} is now the name of another machine, {instance.instance_id}. Nothing was removed."
            )
            raise UsageError("name-taken", message, "To destroy that one, give its name.")
    blind = {region: error for region, error in found.without_spot.items() if region not in found.denied}
    if only_spot:
        found.unread.update(blind)
    elif blind and everything:
        context.ui.warn(f"Spot requests were not looked for. {next(iter(blind.values())).message}")
    chosen = _meant_by(names, found, launch_ids or {})
    if only_spot:
        launches = {instance.launch_id for instance in found.instances if instance.market == SPOT}
        launches |= {request.resource.launch_id for request in found.requests}
        launches |= {disk.launch_id for disk in found.kept_disks if disk.market == SPOT}
        # A launch that fell back to on-demand can have a request that was refused.
        launches -= {instance.launch_id for instance in found.live if instance.market != SPOT}
        chosen = chosen.only(lambda thing: thing.launch_id in launches)
    chosen = _with_helpers(chosen, found)
    things: list[Instance | Resource] = [*chosen.live, *chosen.resources]
    attached = {volume_id for instance in chosen.live for volume_id in instance.lasting_volume_ids}
    lasting = [
        resource for resource in found.resources if resource.kind == "volume" and resource.role == tags.VOLUME_ROLE
    ]
    named = [resource for resource in lasting if everything or resource.resource_id in attached]
    count = FinalCount(context, chosen.live)
    failures = _remove(context, chosen, found, named, count) if things else TeardownFailures()
    # A name is unique, so once its machine is found an unread region cannot hold it.
    is_complete = names and set(names) <= {instance.name for instance in chosen.live}
    for region, error in found.unread.items():
        if is_complete:
            context.ui.warn(f"Could not read {region}. {error.message}")
        elif region not in {thing.region for thing in things}:
            failures.add_unread(region, error)
    gone = {instance.name for instance in chosen.instances} if only_spot else set(names) or None
    if not failures.billing:
        others = {instance.name for instance in found.live} - {instance.name for instance in chosen.live}
        _forget(context, regions, gone, but=others)
    failures.report("The same `gpuprov down`")
    other_disks = [disk for disk in found.kept_disks if disk.volume_id not in _ids(chosen)]
    own_disks = _ids(chosen) | {disk.volume_id for disk in other_disks}
    kept = [
        volume_id for instance in chosen.live for volume_id in instance.lasting_volume_ids if volume_id not in own_disks
    ]
    removed = Inventory(chosen.live, chosen.resources)
    return Removal(names or sorted({thing.name for thing in things}), removed, kept, named, other_disks, count.result())


def _ids(found: Inventory) -> set[str]:
    return {resource.resource_id for resource in found.resources}


def _meant_by(names: Sequence[str], found: Inventory, launch_ids: Mapping[str, str]) -> Inventory:
    """While a machine has a name, the name does not mean the kept disks of earlier machines. A volume id does."""
    if not names:
        return found.only(lambda _: True)
    in_use = {instance.launch_id for instance in found.live} | set(launch_ids.values())
    taken = {instance.name for instance in found.live} | launch_ids.keys()
    spared = {disk.launch_id for disk in found.kept_disks if disk.name in taken} - in_use
    # The rest of a launch goes with its last disk.
    emptied = {disk.launch_id for disk in found.kept_disks if disk.volume_id in names}
    emptied -= {disk.launch_id for disk in found.kept_disks if disk.volume_id not in names}
    emptied -= {instance.launch_id for instance in found.live}

    def is_meant(thing: Instance | Resource) -> bool:
        is_by_id = isinstance(thing, Resource) and thing.resource_id in names and thing.kept in found.kept_disks
        return is_by_id or thing.launch_id in emptied or (thing.name in names and thing.launch_id not in spared)

    return found.only(is_meant)


def _with_helpers(chosen: Inventory, found: Inventory) -> Inventory:
    """A `fetch` that was killed leaves its helper holding the disk."""
    holders = {resource.kept.attached_to for resource in chosen.resources if resource.kept}
    helpers = {node.launch_id for node in found.live if tags.READS in node.tags and node.instance_id in holders}
    things: set[Instance | Resource] = {*chosen.instances, *chosen.resources}
    return found.only(lambda thing: thing in things or thing.launch_id in helpers) if helpers else chosen


def _say_what_stays(context: CommandContext, cluster: Cluster) -> None:
    with suppress(AwsError):
        for resource in resources.owned_by(context.cloud, cluster.region, "volume", None):
            if resource.resource_id in cluster.lasting_volume_ids and resource.role == tags.VOLUME_ROLE:
                context.ui.note(kept_text(resource.name, resource.resource_id, resource.size_gb, resource.region))
            elif resource.kept and resource.launch_id == cluster.launch_id:
                context.ui.note(
                    f"A disk of {resource.name} is kept. `gpuprov fetch {resource.resource_id}` gets its files, "
                    f"and it bills until `gpuprov down {resource.resource_id}`."
                )


def _find(context: CommandContext, names: Sequence[str], regions: Sequence[str]) -> Inventory:
    inventory.wait_for_cut_short(context, names, groups_too=True)
    found = inventory.list_resources(context, regions, whole=True)
    listed = {instance.instance_id for instance in found.instances}
    for entry in _entries(context, regions):
        is_missed = entry.instance_id not in listed and entry.region not in found.unread
        try:
            if is_missed and (lagging := inventory.by_entry(context, entry.machine_name, entry.node)):
                found.instances.append(lagging)
        except AwsError as error:
            found.unread[entry.region] = error
    _find_handed_over(context, found)
    for instance in found.handed_over:
        if instance.name in (names or [instance.name]):
            which = f"{instance.name} ({instance.instance_id})"
            context.ui.warn(f"{which} is now tagged as {instance.owner}'s. It stays, and bills.")
    regional.note_denied(context.ui, found.denied)
    return found


def _find_handed_over(context: CommandContext, found: Inventory) -> None:
    """A disk that is in use, with no machine of the caller's, points to one."""
    own = {instance.launch_id for instance in found.live}
    held = [
        resource
        for resource in found.resources
        if resource.is_attached and resource.is_disposable and resource.launch_id not in own
    ]
    for region in {resource.region for resource in held}:
        try:
            users = instances.of_launch(
                context.cloud, region, *{resource.launch_id for resource in held if resource.region == region}
            )
        except AwsError as error:
            found.unread.setdefault(region, error)
            continue
        found.hand_over([instance for instance in users if instance.owner != context.owner and not instance.is_ending])


def _entries(context: CommandContext, regions: Sequence[str]) -> list[openssh.Entry]:
    return [entry for entry in inventory.entries_of(context) if entry.region in (regions or context.regions)]


def _forget(context: CommandContext, regions: Sequence[str], names: set[str] | None, but: set[str]) -> None:
    """Of every name, with None."""
    for entry in _entries(context, regions):
        if (names is None or entry.machine_name in names) and entry.machine_name not in but:
            openssh.remove_entry(context.settings, entry.name)
    for note in journal.notes(context.settings, context.account_id, context.owner):
        if (names is None or note.name in names) and note.region in (regions or context.regions):
            journal.drop(context.settings, context.account_id, note.name)


def _check_names(context: CommandContext, names: Sequence[str], found: Inventory, regions: Sequence[str]) -> None:
    """A mistyped name must not look like a success while the real machine bills."""
    known = {instance.name for instance in found.instances} | {
        resource.name for resource in found.resources if resource.is_disposable
    }
    known |= {disk.volume_id for disk in found.kept_disks}
    known |= {entry.machine_name for entry in _entries(context, regions)}
    known |= {note.name for note in journal.notes(context.settings, context.account_id, context.owner)}
    for name in names:
        if name not in known and not found.unread:
            raise lookup.no_such_machine(context, name, found)


def _remove(
    context: CommandContext, chosen: Inventory, found: Inventory, named: Sequence[Resource], count: FinalCount
) -> TeardownFailures:
    ui = context.ui
    things: list[Instance | Resource] = [*chosen.live, *chosen.resources]
    # One disk can go while the other nodes or disks of its launch stay.
    staying = {instance.launch_id for instance in found.live if instance not in chosen.instances}
    staying |= {disk.launch_id for disk in found.kept_disks if disk.volume_id not in _ids(chosen)}
    ui.note(removal_text(chosen))
    running_work.name_jobs(context, chosen.live, or_unfetched=True)
    if named:
        ui.note(f"Volumes that stay, with their data: {', '.join(resource.name for resource in named)}.")
    approve(ui, "Destroy all of this?", "Nothing was removed.")
    targets = TeardownTargets(
        regions={thing.region for thing in things},
        launch_ids={thing.launch_id for thing in things} - staying,
        instances=[InstanceRef.of(instance, context.clock.now()) for instance in chosen.live],
        resources=chosen.resources,
    )
    disks = [disk for disk in found.kept_disks if disk.volume_id in _ids(chosen)]
    return count.tear_down("remove", targets, sorted({thing.name for thing in things}), disks)


def removal_text(inventory: Inventory) -> str:
    kept = {disk.volume_id: f"kept disk, {disk.size_gb} GB" for disk in inventory.kept_disks}
    rows = [
        (instance.name, instance.zone, f"{instance.state} {instance.instance_type}", instance.instance_id)
        for instance in inventory.live
    ] + [
        (resource.name, resource.region, kept.get(resource.resource_id, resource.noun), resource.resource_id)
        for resource in inventory.resources
    ]
    rows.sort(key=lambda row: row[0])
    return f"To be destroyed, with all data on the disks and in /tmp:\n{table(rows, '  ')}"


def remove_cluster(context: CommandContext, cluster: Cluster, *, keeps_disk: bool = False) -> None:
    """Remove without asking. This goes by launch id, because a replacement has the same name."""
    refs = [InstanceRef.of(instance, context.clock.now()) for instance in cluster.instances]
    # Nothing has fetched from the kept disk of a node that was lost before, so that disk stays.
    disks = [] if keeps_disk else [instance.root_volume_id for instance in cluster.instances if instance.root_volume_id]
    targets = TeardownTargets([cluster.region], [cluster.launch_id], refs, (), root_disk_ids=disks)
    described = [f"instance {instance_id} in {cluster.region}" for instance_id in cluster.instance_ids]
    count = FinalCount(context, cluster.instances)
    failures = count.tear_down("remove", targets, described)
    failures.report_billing(context.ui, cluster.name)
    for removed in count.result():
        context.ui.note(final_cost_text(removed))
    entry = openssh.read_entry(context.settings, cluster.name)
    if entry and entry.instance_id == cluster.head.instance_id:
        openssh.remove_entry(context.settings, cluster.name)
    if keeps_disk or cluster.lasting_volume_ids or cluster.market != ON_DEMAND:
        _say_what_stays(context, cluster)
