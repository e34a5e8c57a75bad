"""The last count of what a teardown removes. It runs beside the teardown, which never waits for it."""

from collections.abc import Iterable, Sequence
from concurrent.futures import Future, wait
from contextlib import closing, suppress
from dataclasses import replace

from gpuprov.core.clock import Clock
from gpuprov.core.cluster import Cluster, clusters_of
from gpuprov.core.concurrency import in_background
from gpuprov.core.cost_record import CostRecord
from gpuprov.core.errors import GpuprovError
from gpuprov.core.instance import Instance
from gpuprov.core.model import KeptDisk
from gpuprov.core.text import dollars
from gpuprov.machines import costs, counting, guard_client, history
from gpuprov.machines.context import CommandContext
from gpuprov.machines.storage_costs import disk_record
from gpuprov.machines.teardown import TeardownTargets, tear_down_as_step
from gpuprov.machines.teardown_failures import TeardownFailures
from gpuprov.machines.transport import dial_once
from gpuprov.onhost.gpu_counts import GpuCount
from gpuprov.ssh import keys
from gpuprov.ssh.connection import Connection, SshFailure

_ANSWER_SECONDS = 2
_MOST_ASKED = 16


def hear_counts(context: CommandContext, nodes: Sequence[Instance]) -> costs.Heard:
    """Ask those that run, once and briefly. The console has the counts of one that does not answer."""

    def ask(node: Instance) -> Sequence[GpuCount]:
        with suppress(GpuprovError, SshFailure, OSError, ValueError):
            user_key = keys.ensure_user_key(context.settings.key_file)
            link = dial_once(context, node, may_ask=False)
            with closing(Connection(link, node.host_key, node.login, user_key)) as connection:
                return status.gpu_counts if (status := guard_client.ask(connection, node.name, None)) else ()
        return ()

    running = [node for node in nodes if node.state == "running" and context.settings.key_file.exists()]
    asked = {node.instance_id: in_background(ask, node) for node in running[:_MOST_ASKED]}
    wait(asked.values(), _ANSWER_SECONDS)
    return {key: answer.result() for key, answer in asked.items() if answer.done()}


class FinalCount:
    """Make it while the instances still exist, remove them with `tear_down`, and then call `result`."""

    def __init__(
        self,
        context: CommandContext,
        instances: Sequence[Instance],
        *,
        over_ssh: bool = True,
        after: "Future[None] | None" = None,
    ) -> None:
        """`after` is an earlier write of the same records, which must not land last."""

        def look() -> list[costs.Counted]:
            wait([after] if after else [])
            return costs.counted(context, instances, hear_counts(context, instances if over_ssh else ()))

        self._context, self._instances = context, list(instances)
        self._looking = in_background(look)
        self._saving: Future[None] | None = None
        self._disks: list[CostRecord] = []

    def tear_down(
        self, step: str | None, targets: TeardownTargets, what: Iterable[str], disks: Sequence[KeptDisk] = ()
    ) -> TeardownFailures:
        """Do `tear_down_as_step`, and end the records of what it has removed."""
        self._save(disks)
        failures = tear_down_as_step(self._context, step, targets, what)
        self._keep_open(failures)
        return failures

    def _save(self, disks: Sequence[KeptDisk]) -> None:
        now = int(self._context.clock.now().timestamp())
        self._disks = [disk_record(disk, now) for disk in disks]

        def write() -> None:
            found = self._looking.result()
            self._instances = [replace(each.instance, cost=counting.removed(each.record, now)) for each in found]
            records = [counting.removed(each.record, now) for each in found if each.stored.may_write]
            history.save(self._context, [*records, *(replace(disk, is_over=True) for disk in self._disks)])
            if error := next((each.stored.error for each in found if each.stored.error), None):
                raise error

        self._saving = in_background(write)

    def _keep_open(self, failures: TeardownFailures) -> None:
        """Take back the end of each record whose resource may still bill."""
        ending, left = self._saving, " ".join(failures.billing)

        def write() -> None:
            wait([ending] if ending else [])
            records = [*(each.record for each in self._looking.result() if each.stored.may_write), *self._disks]
            still_billing = [record for record in records if failures.is_interrupted or record.resource_id in left]
            history.save(self._context, still_billing)

        if left:
            self._saving = in_background(write)
            self.result()

    def result(self) -> list[Cluster]:
        """Return the machines with their final costs. Where AWS was too slow for that, those go by their tags."""
        if self._saving:
            # The teardown is over, and its outcome must still be told.
            with suppress(KeyboardInterrupt):
                history.finish(self._context, self._saving)
            self._saving = None
        return clusters_of(self._instances)


def final_cost_text(cluster: Cluster) -> str:
    if (usd := cluster.estimated_usd(Clock().now())) is None:
        return f"What {cluster.name} cost is not known."
    text = f"{cluster.name} cost {'over' if cluster.has_uncounted_run else 'about'} {dollars(usd)} in all"
    if cluster.idle_share is None:
        return f"{text}. How much of that was idle is not known."
    return f"{text}, of which {dollars(cluster.idle_usd)} paid for idle GPUs ({cluster.idle_share:.0%} of GPU time)."
