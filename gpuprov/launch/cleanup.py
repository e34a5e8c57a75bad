"""Taking back a launch that failed or was interrupted."""

from gpuprov.aws.failures import AwsError
from gpuprov.core import journal
from gpuprov.core.cluster import Cluster
from gpuprov.core.errors import GpuprovError, Interrupted, MachineError, StillBilling
from gpuprov.core.model import SPOT, Resource
from gpuprov.gpu.findings import GpuProblem
from gpuprov.launch.attempt import CreatedResources
from gpuprov.machines import inventory
from gpuprov.machines.context import CommandContext
from gpuprov.machines.final_cost import FinalCount
from gpuprov.machines.teardown import TeardownTargets, tear_down
from gpuprov.machines.teardown_failures import TeardownFailures
from gpuprov.ssh import openssh

# A machine whose owner has walked away must not wait all weekend for an answer.
_ANSWER_SECONDS = 5 * 60


def undo(
    context: CommandContext, created: CreatedResources, cause: BaseException, *, keep: bool, quietly: bool = False
) -> BaseException:
    """Remove or keep the machine, and return `cause` with what became of it. Raise StillBilling if removal fails."""
    if not created.regions:
        return cause
    name = created.tags.name
    if isinstance(cause, GpuprovError) and created.is_running and (keep or _user_keeps(context, name, cause)):
        journal.drop(context.settings, context.account_id, name)
        fix = f"`gpuprov ssh {name}` logs in, the same `up` retries, and `gpuprov down {name}` removes it."
        kept = cause.extended(f"{name} is kept, and is billing.", fix)
        if isinstance(cause, Interrupted):
            # The exit status of an interruption promises that nothing is left.
            raise StillBilling(kept.message, kept.fix) from None
        return kept
    failures = _remove(context, created, quietly=quietly)
    if created.unanswered_in:
        why = "AWS never answered the launch request, and a new instance can take minutes to show"
        failures.add(f"possibly an instance in {created.unanswered_in}", why)
    if failures.billing:
        problem = cause.message if isinstance(cause, GpuprovError) else repr(cause)
        raise failures.still_billing(f"`gpuprov down {name}`", after=problem) from cause
    for leftover in failures.free:
        context.ui.warn(f"Left behind, at no cost: {leftover}\n`gpuprov down {name}` removes it.")
    if failures.free:
        return cause
    journal.drop(context.settings, context.account_id, name)
    if created.instances and isinstance(cause, GpuprovError):
        return cause.extended(f"{name} was removed; nothing of it is left.")
    return cause


def remove_failed_attempts(context: CommandContext, created: CreatedResources, cluster: Cluster) -> None:
    """Remove what was created for the candidates that had no room."""
    if len(created.tried) == 1:
        return
    last = created.tried[-1]
    used = (last.subnet.vpc_id, last.region if last.needs_placement_group else None)
    unused = [group for place, group in created.groups.items() if place not in used]
    elsewhere = created.regions - {cluster.region}
    could_bill = any(candidate.market == SPOT for candidate in created.tried)
    targets = [TeardownTargets(elsewhere, [created.tags.launch_id], (), unused, just_made=True, could_bill=could_bill)]
    if could_bill:
        unused += _other_requests(context, cluster)
    if any(resource.region == cluster.region for resource in unused):
        # No launch id: that would take the new machine too.
        targets.append(TeardownTargets([cluster.region], (), (), unused, just_made=True, could_bill=False))
    for failures in [tear_down(context, target) for target in targets]:
        for leftover in (*failures.billing, *failures.free):
            context.ui.warn(f"Left until `gpuprov down {cluster.name}`: {leftover}")
    created.regions = {cluster.region}
    created.groups = {place: group for place, group in created.groups.items() if place in used}


def _other_requests(context: CommandContext, cluster: Cluster) -> list[Resource]:
    """AWS is not known to leave one open after a refusal, but it would launch a second machine."""
    try:
        requests = inventory.list_resources(context, [cluster.region]).resources
    except AwsError:
        return []
    own = {instance.spot_request_id for instance in cluster.instances}
    return [
        resource for resource in requests if resource.launch_id == cluster.launch_id and resource.resource_id not in own
    ]


def _user_keeps(context: CommandContext, name: str, cause: GpuprovError) -> bool:
    if context.ui.assumes_yes or not isinstance(cause, MachineError | GpuProblem):
        return False
    question = f"{cause.message}\nRemove {name}? If you keep it, it keeps billing."
    try:
        return context.ui.ask(question, default=True, seconds=_ANSWER_SECONDS) is False
    except KeyboardInterrupt:
        return False


def _remove(context: CommandContext, created: CreatedResources, *, quietly: bool) -> TeardownFailures:
    name, launched = created.tags.name, created.instances
    targets = TeardownTargets(
        regions=created.regions,
        launch_ids=[created.tags.launch_id],
        instances=launched,
        resources=created.groups.values(),
        just_made=True,
        could_bill=bool(launched),
    )
    count = FinalCount(context, created.launched, over_ssh=False, after=created.recording)
    failures = count.tear_down(None if quietly else "clean up", targets, [name])
    count.result()
    entry = openssh.read_entry(context.settings, name)
    if (not entry or entry.instance_id in [instance.instance_id for instance in launched]) and not failures.billing:
        openssh.remove_entry(context.settings, name)
    return failures
