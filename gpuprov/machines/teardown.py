"""Removing machines and what came with them, carrying on past failures, and naming what survives."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import partial

from gpuprov.aws import instances, resources, spot
from gpuprov.aws.cloud import Cloud, batches
from gpuprov.aws.failures import AwsError, Gone, Kind
from gpuprov.core.concurrency import in_parallel, uninterrupted
from gpuprov.core.instance import Instance
from gpuprov.core.model import ON_DEMAND, SPOT_REQUEST, Resource
from gpuprov.machines import inventory, replacement
from gpuprov.machines.context import CommandContext
from gpuprov.machines.teardown_failures import TeardownFailures
from gpuprov.machines.waiting import (
    DOUBT_SECONDS,
    STATE_CHANGE_SECONDS,
    doubting_denial,
    is_denial,
    once_visible,
    retry_transient,
)

# A group stays in use for a while after its instance has gone.
_RELEASE_SECONDS = 5 * 60
_LOST_ANSWERS = 3
_NEW_FOR = timedelta(minutes=5)


@dataclass(frozen=True)
class InstanceRef:
    instance_id: str
    region: str
    spot_request_id: str | None
    is_one_time: bool
    is_new: bool
    """So new that AWS's "not found" does not mean gone."""
    root_disk: Resource | None = None
    """Set where AWS does not delete it with the instance. After a handover, a search by owner would miss it."""

    @classmethod
    def of(cls, instance: Instance, now: datetime) -> "InstanceRef":
        ids = (instance.instance_id, instance.region, instance.spot_request_id)
        disk = None
        if instance.root_volume_id and instance.keeps_root_disk and instance.market != ON_DEMAND:
            disk = Resource("volume", instance.root_volume_id, instance.region, instance.name, instance.launch_id)
        return cls(*ids, instance.is_one_time, is_new=_is_recent(instance.started, now), root_disk=disk)


def _is_recent(moment: datetime | None, now: datetime) -> bool:
    return bool(moment and now - moment < _NEW_FOR)


@dataclass(frozen=True)
class TeardownTargets:
    """All that carries one of these launch ids goes, whether or not it is listed here."""

    regions: Collection[str]
    launch_ids: Collection[str]
    instances: Collection[InstanceRef]
    resources: Collection[Resource]
    just_made: bool = False
    could_bill: bool = True
    """False if no instance or spot request can have been made."""
    root_disk_ids: Collection[str] | None = None
    """If given, other root disks that outlast their instance stay, with the security group that `fetch` needs."""

    def spares(self, disk: Resource) -> bool:
        return self.root_disk_ids is not None and disk.resource_id not in self.root_disk_ids


def tear_down(context: CommandContext, targets: TeardownTargets) -> TeardownFailures:
    failures = TeardownFailures()
    regions = [_RegionTeardown(context, region, targets, failures) for region in sorted(targets.regions)]
    # Billing stops first, whatever happens during the waiting that follows.
    with uninterrupted():
        in_parallel(region.begin for region in regions)
    in_parallel(region.finish for region in regions)
    return failures


def tear_down_as_step(
    context: CommandContext, step: str | None, targets: TeardownTargets, what: Iterable[str]
) -> TeardownFailures:
    """Show the teardown as `step`, if one is given. Ctrl-C makes it report `what` as still billing."""
    try:
        if step:
            context.ui.begin(step)
        failures = tear_down(context, targets)
    except KeyboardInterrupt:
        failures = TeardownFailures(is_interrupted=True)
        for description in what:
            failures.add(description, "its removal was interrupted")
    if step:
        context.ui.end(step, "failed" if failures.billing or failures.free else "done")
    return failures


class _RegionTeardown:
    def __init__(
        self, context: CommandContext, region: str, targets: TeardownTargets, failures: TeardownFailures
    ) -> None:
        self.context = context
        self.region = region
        self.targets = targets
        self.failures = failures
        self.cancelled: set[str] = set()
        self.uncancelled: dict[str, AwsError] = {}
        self.ending: set[str] = set()
        self.stuck: set[str] = set()
        self.doubt_seconds = DOUBT_SECONDS

    def begin(self) -> None:
        self._end(self.targets.instances, self.targets.resources)

    def finish(self) -> None:
        self._wait_until_terminated()
        self._sweep()

    def _end(self, targets: Iterable[InstanceRef], things: Iterable[Resource]) -> None:
        """Requests go first: a persistent one would replace its terminated instance."""
        here = [instance for instance in targets if instance.region == self.region]
        new = {
            name for instance in here if instance.is_new for name in (instance.instance_id, instance.spot_request_id)
        }
        requests = {thing.resource_id for thing in things if (thing.kind, thing.region) == (SPOT_REQUEST, self.region)}
        requests |= {instance.spot_request_id for instance in here if instance.spot_request_id}
        requests -= self.cancelled | self.uncancelled.keys()
        self.uncancelled |= self._send(spot.cancel, requests, new)
        self.cancelled |= requests - self.uncancelled.keys()

        persistent = [instance for instance in here if not instance.is_one_time]
        held = {instance.instance_id for instance in persistent if instance.spot_request_id in self.uncancelled}
        running = self._send(instances.stop, held, new)
        for instance_id in held:
            instead = "" if instance_id in running else ", so it was stopped instead"
            self._give_up_on([instance_id], f"its spot request would replace it{instead}")
        others = {instance.instance_id for instance in here} - held
        refused = self._send(instances.terminate, others, new)
        for instance_id, error in list(refused.items()):
            if is_denial(error) and replacement.power_off(self.context, self.region, instance_id):
                del refused[instance_id]
        self.ending |= others - refused.keys()
        for instance_id, error in refused.items():
            self._give_up_on([instance_id], error)

    def _send(
        self, call: Callable[[Cloud, str, Sequence[str]], None], ids: Collection[str], new: Collection[str | None]
    ) -> dict[str, AwsError]:
        """Returns the failures."""

        def failures(batch: Sequence[str]) -> Iterator[tuple[str, AwsError]]:
            send = partial(call, self.context.cloud, self.region, batch)
            is_new = len(batch) == 1 and batch[0] in new
            try:
                retry_transient(self.context.clock, send) if batch[1:] else self._persist(send, is_new=is_new)
            except AwsError as error:
                is_gone = isinstance(error, Gone) or (error.kind is Kind.NOT_FOUND and not is_new)
                if batch[1:] and error.kind is not Kind.CREDENTIALS and not error.is_transient:
                    # One bad id fails the whole batch.
                    yield from failures(batch[: len(batch) // 2])
                    yield from failures(batch[len(batch) // 2 :])
                elif not is_gone and not (call is spot.cancel and error.aws_code == "IncorrectSpotRequestState"):
                    yield from ((resource_id, error) for resource_id in batch)

        return {resource_id: error for batch in batches(sorted(ids)) for resource_id, error in failures(batch)}

    def _persist(self, call: Callable[[], None], *, is_new: bool) -> None:
        """For a call on one resource. Once a denial has proved true, the next is believed at once."""
        clock = self.context.clock
        try:
            (once_visible if is_new else doubting_denial)(
                clock, partial(retry_transient, clock, call), self.doubt_seconds
            )
        except AwsError as error:
            if is_denial(error):
                self.doubt_seconds = 0
            raise

    def _give_up_on(self, instance_ids: Collection[str], why: AwsError | str) -> None:
        for instance_id in sorted(instance_ids):
            self.stuck.add(instance_id)
            self.failures.add(f"instance {instance_id} in {self.region}", why)

    def _wait_until_terminated(self) -> None:
        waiting, why = self.ending - self.stuck, "it is still shutting down"
        for _ in self.context.clock.poll(STATE_CHANGE_SECONDS):
            try:
                states = instances.states(self.context.cloud, self.region, sorted(waiting))
            except AwsError as error:
                if error.is_transient:
                    continue
                why = f"AWS agreed to terminate it, but that could not be confirmed. {error.message}"
                break
            waiting = {instance_id for instance_id, state in states.items() if state != "terminated"}
            if not waiting:
                return
        self._give_up_on(waiting, why)

    def _look(self) -> inventory.Inventory:
        try:
            found = inventory.list_resources(self.context, [self.region], whole=True)
        except AwsError as error:
            return inventory.Inventory(unread={self.region: error})
        found = found.only(lambda thing: thing.launch_id in self.targets.launch_ids)
        if spared := {thing for thing in found.resources if thing.kept and self.targets.spares(thing)}:
            spared |= {thing for thing in found.resources if thing.kind == "security-group"}
            found.resources[:] = [thing for thing in found.resources if thing not in spared]
        return found

    def _unlisted_instances(self, found: inventory.Inventory) -> list[InstanceRef]:
        """Replacements, also one that so far only its request knows of."""
        now, listed = self.context.clock.now(), {instance.instance_id for instance in found.instances}
        unlisted = [
            InstanceRef(
                request.instance_id, self.region, request.resource.resource_id, False, _is_recent(request.changed, now)
            )
            for request in found.requests
            if request.instance_id and request.has_running_instance and request.instance_id not in listed
        ]
        known = self.ending | self.stuck
        return [
            instance
            for instance in (*(InstanceRef.of(live, now) for live in found.live), *unlisted)
            if instance.instance_id not in known
        ]

    def _sweep(self) -> None:
        """Looks again until nothing is left, or nothing more can be done."""
        # Interfaces and most disks go with their instance. Groups do not, and may be too new for tags to find.
        listed = [resource for resource in self.targets.resources if resource.region == self.region]
        known = {resource for resource in listed if resource.outlasts_instance}
        # A kept disk can be a target without the rest of its launch.
        alone = [resource for resource in listed if resource.launch_id not in self.targets.launch_ids]
        known |= {replace(resource, is_attached=False) for resource in alone if resource.kept}
        ended = [node for node in self.targets.instances if node.instance_id in self.ending - self.stuck]
        known |= {node.root_disk for node in ended if node.root_disk and not self.targets.spares(node.root_disk)}
        deleted: set[Resource] = set()
        refused: dict[Resource, AwsError] = {}
        lost_answers = 0
        for _ in self.context.clock.poll(_RELEASE_SECONDS):
            found, acted_on = self._look(), len(self.cancelled) + len(self.ending)
            self._end(self._unlisted_instances(found), found.resources)
            # A request can launch between the look and its cancelling.
            look_again = len(self.cancelled) + len(self.ending) > acted_on
            if look_again:
                self._wait_until_terminated()
            left = {resource for resource in found.resources if resource.kind != SPOT_REQUEST} | known
            for resource in left - deleted - refused.keys():
                if not resource.is_attached:
                    self._delete(resource, deleted, refused)
            left -= deleted
            if any(error.is_transient for error in found.unread.values()):
                lost_answers += 1
                look_again |= lost_answers < _LOST_ANSWERS
            # What a surviving instance holds will not come free.
            if not look_again and (self.stuck or found.unread or not left - refused.keys()):
                break
        self._record_remaining(found, left, refused)

    def _record_remaining(
        self, found: inventory.Inventory, left: set[Resource], refused: dict[Resource, AwsError]
    ) -> None:
        ended = {request.resource.resource_id for request in found.requests if not request.is_live}
        for request_id in sorted(self.uncancelled.keys() - ended):
            self.failures.add(f"spot request {request_id} in {self.region}", self.uncancelled[request_id])
        for resource in sorted(left, key=str):
            self.failures.add(str(resource), refused.get(resource, "it is still in use"), bills=resource.can_bill)
        for error in found.unread.values():
            self.failures.add_unread(self.region, error, bills=self.targets.could_bill)

    def _delete(self, resource: Resource, deleted: set[Resource], refused: dict[Resource, AwsError]) -> None:
        is_new = self.targets.just_made and resource in self.targets.resources
        try:
            self._persist(partial(resources.delete, self.context.cloud, resource), is_new=is_new)
        except AwsError as error:
            if error.kind is Kind.IN_USE:
                return
            if error.kind is not Kind.NOT_FOUND:
                refused[resource] = error
                return
        deleted.add(resource)
