"""A spot `up` and a `down`, failed at each of their AWS calls in each way, with late visibility and empty pages."""

from collections import Counter
from dataclasses import dataclass
from typing import ClassVar

import pytest

from gpuprov.workflows.up.resolve import UpArguments
from tests.support.in_process import InProcess
from tests.support.user import wait_for

REGIONS = ["us-east-1", "us-west-2"]
# The first region has one zone to try, and no room, so that the launch fails over.
CONDITIONS = {
    "enabled_regions": REGIONS,
    "invisible_seconds": 0.25,
    "tag_policy": True,
    "sold_out": ["* us-east-1?"],
    "spot_prices": {"g5.xlarge": 0.9, "g5.xlarge us-east-1a": 0.3, "g5.xlarge us-west-2a": 0.3},
}
WAYS = {
    "refused": {"code": "UnauthorizedOperation", "status": 403, "times": 1},
    # As often as the SDK sends a call.
    "error": {"code": "InternalError", "status": 500, "times": 4},
    "throttled": {"code": "RequestLimitExceeded", "status": 503, "times": 1},
    "reply lost": {"code": "InternalError", "status": 500, "after_effect": True, "times": 1},
    "expired": {"code": "RequestExpired", "spreads": True},
    "killed": {"delay": 30, "times": 1},
}


@dataclass(frozen=True)
class Scenario:
    command: str
    nodes: int = 1
    waits: bool = False

    @property
    def launch(self):
        nodes = str(self.nodes)
        return UpArguments("g5", spot=True, max_price="0.5", region=tuple(REGIONS), nodes=nodes, wait=self.waits)

    @property
    def command_line(self):
        if self.command == "down":
            return ["down", "g5", "--yes"]
        options = [f"--region={','.join(REGIONS)}", f"--nodes={self.nodes}", *([] if self.waits else ["--no-wait"])]
        return ["up", "g5", "--spot", "--max-price=0.5", "--yes", *options]


class Matrix:
    _calls: ClassVar = {}

    def __init__(self, user, cloud):
        self.user, self.cloud, self.gpuprov = user, cloud, InProcess()

    def prepare(self, scenario):
        self.cloud.reset(machines_boot=scenario.waits)
        self.cloud.set(**CONDITIONS)
        self.user.forget()
        if scenario.command == "down":
            assert self.gpuprov.up(scenario.launch).status == 0
        # Only now, since they double the calls.
        self.cloud.set(empty_pages=True)

    def run(self, scenario):
        return self.gpuprov.down("g5") if scenario.command == "down" else self.gpuprov.up(scenario.launch)

    def kill_at_the_fault(self, scenario):
        process = self.user.begin(*scenario.command_line)
        wait_for(lambda: self.was_struck() or not process.is_alive())
        process.kill()
        return process.end()

    def was_struck(self):
        return bool(self.cloud.control("faults")[0]["struck"])

    def calls_of(self, scenario):
        """Return each call of a run that succeeds: its action, its region, and how many such came before it."""
        if scenario not in self._calls:
            self.prepare(scenario)
            earlier = len(self.cloud.calls())
            assert self.run(scenario).status == 0
            # A second page is part of its call.
            made = [call for call in self.cloud.calls()[earlier:] if "NextToken" not in call["params"]]
            counts = Counter((call["action"], call["region"]) for call in made)
            self._calls[scenario] = [
                (*call, number) for call, count in sorted(counts.items()) for number in range(count)
            ]
        return self._calls[scenario]

    def fail_at(self, scenario, way, call):
        """Return whether the run came to that call, since how often a wait asks depends on timing."""
        action, region, number = call
        self.prepare(scenario)
        self.cloud.set(faults=[{"action": action, "region": region, "skip": number, "first_pages": True, **WAYS[way]}])
        result = self.kill_at_the_fault(scenario) if way == "killed" else self.run(scenario)
        story, was_struck = f"{scenario}, {way} at {call}: exit {result.status}\n{result.err}", self.was_struck()
        assert "Traceback" not in result.err, story

        # This follows at once, while AWS still hides what is new.
        self.cloud.set(faults=[])
        is_up = scenario.command == "up"
        if way == "killed" and is_up and number % 2 == len(action) % 2:
            assert self.run(scenario).status == 0, story
            assert len(self.cloud.alive()) == scenario.nodes, story
        alive = self.cloud.alive()
        assert len(alive) <= scenario.nodes, story
        if result.status == 0:
            assert len(alive) == (scenario.nodes if is_up else 0), story
        elif way != "killed" and is_up and result.status != 7:
            assert not alive, story
        assert self.gpuprov.down().status == 0, story
        self.cloud.set(empty_pages=False)
        assert self.cloud.leftovers(REGIONS) == [], story
        return was_struck


@pytest.fixture
def matrix(user, cloud, monkeypatch):
    for name, value in user.environment.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr("botocore.retries.standard.ExponentialBackoff.delay_amount", lambda *_: 0)
    return Matrix(user, cloud)


def is_change(call):
    return not call[0].startswith(("Describe", "Get"))


@pytest.mark.quick
def test_a_launch_whose_reply_is_lost_leaves_one_machine(matrix):
    assert matrix.fail_at(Scenario("up"), "reply lost", ("RunInstances", "us-west-2", 0))


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("command", ["up", "down"])
def test_every_call(matrix, command, way):
    # For a call that only reads, a lost reply is one failure that the SDK repeats, just as throttling is.
    calls = [call for call in matrix.calls_of(Scenario(command)) if is_change(call) or way != "reply lost"]
    struck = [call for call in calls if matrix.fail_at(Scenario(command), way, call)]
    assert {call for call in calls if call[2] == 0} <= set(struck)


@pytest.mark.machine
@pytest.mark.parametrize("way", WAYS)
def test_the_calls_that_come_once_the_machine_answers(matrix, way):
    whole = Scenario("up", waits=True)
    calls = sorted(set(matrix.calls_of(whole)) - set(matrix.calls_of(Scenario("up"))))
    struck = [call for call in calls if matrix.fail_at(whole, way, call)]
    # The first CreateTags is for the disk, and the second pins the new host key.
    assert ("CreateTags", "us-west-2", 1) in struck


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("command", ["up", "down"])
def test_the_calls_that_make_and_remove_a_group(matrix, command, way):
    group = Scenario(command, nodes=2)
    calls = [call for call in matrix.calls_of(group) if is_change(call) and call[1:] == ("us-west-2", 0)]
    assert any("PlacementGroup" in call[0] for call in calls)
    assert all(matrix.fail_at(group, way, call) for call in calls)


def test_down_waits_for_the_newest_group_of_an_up_that_could_not_clean_up(user, cloud):
    # `up` waits until AWS knows the security group, so only the placement group is still hidden.
    cloud.set(invisible_seconds=4, faults=[{"action": "RunInstances", **WAYS["expired"]}])
    user("up", "g5", "--nodes=2", "--yes", "--no-wait", status=5)
    cloud.set(faults=[])
    user("down", "g5", "--yes")
    assert cloud.leftovers() == []
