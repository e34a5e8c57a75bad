"""The largest cost that could have been avoided, and the command that avoids it."""

import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from gpuprov.core.cost_record import KEPT_DISK, MACHINE, CostRecord, Span
from gpuprov.core.limits import duration_text
from gpuprov.core.prices import HOURS_A_MONTH
from gpuprov.core.text import counted, dollars
from gpuprov.gpu.catalog import GpuType, all_types, sizes_of
from gpuprov.workflows.cost.report import Avoidable

_LEAST_USD = 0.005
# `verify` uses every GPU for a moment.
_UNUSED_SHARE = 0.02
_SHORTER_IDLE = 15 * 60


@dataclass
class Advisor:
    """Give it every machine before any disk or image, which is judged by when a machine last used it."""

    since: int
    caller: str
    idle_limits: dict[str, int] = field(default_factory=dict)
    """Of the machines that exist, by instance id."""
    resizable: set[str] = field(default_factory=set)
    holders: dict[str, str] = field(default_factory=dict)
    """By the id of a volume, the name of the machine that it is attached to."""
    _last_used: dict[str, int] = field(default_factory=dict)
    _by_command: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    _largest: dict[str, Avoidable] = field(default_factory=dict)

    def note_use(self, record: CostRecord) -> None:
        self.note_in_use(record.uses, record.spans[-1].end if record.spans else record.created)

    def note_in_use(self, resource_ids: Iterable[str], until: int) -> None:
        for resource_id in resource_ids:
            self._last_used[resource_id] = max(until, self._last_used.get(resource_id, 0))

    def consider(self, record: CostRecord) -> None:
        # The nodes of a group, and the machines of one name, add up.
        for found in (*self._unused_storage(record), *self._idle_gpus(record)):
            self._by_command[found.command] += found.usd
            self._largest[found.command] = max(found, self._largest.get(found.command, found), key=lambda it: it.usd)

    def largest(self) -> Avoidable | None:
        command, usd = max(self._by_command.items(), key=lambda pair: pair[1], default=("", 0))
        return Avoidable(usd, self._largest[command].summary, command) if usd >= _LEAST_USD else None

    def _unused_storage(self, record: CostRecord) -> Iterator[Avoidable]:
        if record.is_over or record.is_running or not record.storage:
            return
        last_run = record.spans[-1].end if record.spans else record.storage[0][0]
        unused_from = max(last_run, self._last_used.get(record.resource_id, 0))
        usd = record.usd_between(max(self.since, unused_from), record.until)
        length = _roughly(record.until - unused_from)
        name, monthly = self._named(record), dollars(record.storage[-1][1] * HOURS_A_MONTH)
        lost = "its data is"
        if record.kind == MACHINE:
            what, command = f"{name} has been stopped for {length}, and its disk", f"down {record.name}"
        elif record.kind == KEPT_DISK:
            what, command = f"{name} ended {length} ago, and its kept disk", f"down {record.resource_id}"
        else:
            what = f"No machine has used the {record.kind} {name} for {length}, and it"
            command = f"{record.kind} delete {record.resource_id}"
            if holder := self.holders.get(record.resource_id):
                command = f"down {holder} && gpuprov {command}"
                lost = f"its data and that on the disk of {holder}, which has it attached, are"
        summary = f"{what} bills {monthly} a month. If {lost} no longer needed"
        if record.kind in (MACHINE, KEPT_DISK) or record.owner == self.caller:
            yield Avoidable(usd, summary, f"gpuprov {command}{self._owner_option(record)}")
        else:
            yield Avoidable(usd, f"{summary}, its owner can run", f"gpuprov {command}")

    def _idle_gpus(self, record: CostRecord) -> Iterator[Avoidable]:
        spans = [span.part(self.since, span.end) for span in record.spans if span.measured and span.end > self.since]
        if not (idle_usd := sum(span.idle_usd for span in spans)):
            return
        name, whose = self._named(record), self._owner_option(record)
        spans = [span for span in spans if span.instance_type == record.instance_type]
        used, gpu_type = _gpus_used(spans), all_types().get(record.instance_type)
        if gpu_type and 0 < used < gpu_type.gpu_count:
            unused = gpu_type.gpu_count - used
            usd = sum(span.usd for span in spans) * unused / gpu_type.gpu_count
            summary = f"{unused} of the {gpu_type.gpu_count} GPUs of {name} did no work"
            if smaller := _smaller(gpu_type, used):
                can_resize = record.resource_id in self.resizable and not whose
                command = f"resize {record.name} --type {smaller.name}" if can_resize else f"up {smaller.name}"
                summary += f". A {smaller.name} has {counted(smaller.gpu_count, 'GPU')}"
                yield Avoidable(usd, summary, f"gpuprov {command}")
            else:
                command = f"gpuprov run {record.name} --torchrun -- train.py"
                yield Avoidable(usd, f"{summary}. To start a process on each", command)
            idle_usd = max(0, idle_usd - usd)
        summary, limit = f"The GPUs of {name} were idle while it ran", self.idle_limits.get(record.resource_id)
        if limit is not None and not 0 < limit <= _SHORTER_IDLE and (record.is_running or not whose):
            verb = "extend" if record.is_running else "start"
            command = f"gpuprov {verb} {record.name} --idle {duration_text(_SHORTER_IDLE)}{whose}"
            yield Avoidable(idle_usd, f"{summary}. To have it stop sooner", command)
        elif record.is_running:
            command = f"gpuprov watch {record.name} --why{whose}"
            yield Avoidable(idle_usd, f"{summary}. To see what a job does instead", command)
        elif record.is_one_shot:
            summary = f"The GPUs of one-shots, such as {name}, were idle during their set-up or their jobs"
            yield Avoidable(idle_usd, f"{summary}. To see what a running job does instead", "gpuprov watch --why")
        else:
            command = f"gpuprov run --up {record.instance_type} --fetch out/ --down -- python train.py"
            summary = f"The GPUs of {record.instance_type} machines, such as {name}, were idle"
            yield Avoidable(idle_usd, f"{summary}. To pay only while a job runs", command)

    def _named(self, record: CostRecord) -> str:
        return record.name if record.owner == self.caller else f"{record.owner}'s {record.name}"

    def _owner_option(self, record: CostRecord) -> str:
        return "" if record.owner == self.caller else f" --owner {shlex.quote(record.owner)}"


def _gpus_used(spans: list[Span]) -> int:
    by_gpu: dict[int, float] = defaultdict(float)
    for span in spans:
        for index, seconds in enumerate(span.worked):
            by_gpu[index] += seconds
    most = max(by_gpu.values(), default=0)
    is_any_used = most > _UNUSED_SHARE * sum(span.measured for span in spans)
    return sum(seconds > _UNUSED_SHARE * most for seconds in by_gpu.values()) if is_any_used else 0


def _smaller(gpu_type: GpuType, gpus: int) -> GpuType | None:
    """The cheapest size with that many GPUs that gives each as many CPUs, or else the cheapest that has the GPUs."""
    vcpus = gpu_type.vcpus * gpus / gpu_type.gpu_count
    sizes = [size for size in sizes_of(gpu_type.family.name) if gpus <= size.gpu_share < gpu_type.gpu_count]
    return min(sizes, key=lambda size: (size.vcpus < vcpus, size.list_usd or 0), default=None)


def _roughly(seconds: int) -> str:
    unit = 86400 if seconds >= 2 * 86400 else 3600 if seconds >= 2 * 3600 else 60
    return duration_text(seconds // unit * unit)
