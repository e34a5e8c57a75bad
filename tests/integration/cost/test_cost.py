"""Time passes here by AWS's records alone, so no machine boots, and no GPU's work is known."""

import csv
import json
import signal
import sys
from datetime import datetime, timezone

import pytest

from tests.support.user import wait_for

RUNNING, DISK = 1.006 + 0.005, 140 * 0.08 / 730
HOURLY = RUNNING + DISK


def launch(user, name="g5", *options):
    return user.up("g5", "--name", name, "--no-wait", *options)["instance_id"]


def hours_pass(cloud, hours):
    cloud.control("time-passes", {"hours": hours})


def rows(user, *options):
    return {row["name"]: row for row in user("cost", *options, "--json").json["rows"]}


def about(usd):
    return pytest.approx(usd, abs=0.03)


@pytest.mark.quick
def test_a_teams_total_stays_when_a_machine_is_removed(user, colleague, second_laptop, cloud):
    launch(user, "mine", "--set", "tags.team=vision")
    launch(colleague, "theirs")
    hours_pass(cloud, 10)
    assert user("cost", "--team", "--json").json["total_usd"] == about(20 * HOURLY)
    assert "mine cost about $10.2" in user("down", "mine", "--yes").out
    cloud.forget_instances()
    hours_pass(cloud, 5)

    report = colleague("cost", "--team", "--by", "owner", "--json").json
    assert (report["total_usd"], report["idle_usd"]) == (about(25 * HOURLY), 0)
    assert [(row["name"], round(row["gpu_hours"])) for row in report["rows"]] == [("colleague", 15), ("sandbox", 10)]
    [row] = rows(second_laptop).values()
    assert (row["name"], row["usd"], row["is_gone"], row["is_incomplete"]) == ("mine", about(10 * HOURLY), True, False)
    assert rows(user, "--since", "7h", "--by", "tag:team")["vision"]["usd"] == about(2 * HOURLY)
    [line] = csv.DictReader(user("cost", "--csv").out.splitlines())
    assert (line["name"], float(line["usd"])) == ("mine", row["usd"])
    assert {call["params"]["Tier"] for call in cloud.calls("PutParameter")} == {"Standard"}


def test_a_stopped_machines_disk_has_its_regions_price_and_is_the_cost_to_avoid(user, cloud):
    launch(user, "g5", "--region", "eu-west-1", "--disk", "1000")
    user("stop", "--yes")
    hours_pass(cloud, 365)
    assert user("ls", "--json").json[0]["estimated_usd"] == about(44)
    text = user("cost").out
    assert "g5 has been stopped for 15d, and its disk bills $88.00 a month" in text
    assert text.endswith("\n  gpuprov down g5\n")
    assert user("down", "--yes", "--json").json["costs"][0]["estimated_usd"] == about(44)


def test_spot_is_counted_by_the_prices_of_the_time_that_it_ran(user, cloud):
    launch(user, "g5", "--spot")
    hours_pass(cloud, 10)
    cloud.set(spot_history={"g5.xlarge": [[50, 9], [30, 0.2], [4, 0.7]]})
    usd = about(6 * 0.2 + 4 * 0.7 + 10 * (0.005 + DISK))
    assert (user("ls", "--json").json[0]["estimated_usd"], user("status", "--json").json["estimated_usd"]) == (usd, usd)
    user("down", "--yes")
    assert rows(user)["g5"]["usd"] == usd


def test_stops_lose_no_run(user, cloud):
    instance_id = launch(user)
    for _ in range(2):
        hours_pass(cloud, 3)
        user("stop", "--yes")
        hours_pass(cloud, 20)
        cloud.change_state("start_instances", instance_id, "running")
    hours_pass(cloud, 1)
    cloud.fail("GetMetricStatistics", "AccessDenied", status=403)
    assert rows(user)["g5"]["usd"] == about(7 * RUNNING + 47 * DISK)


def test_a_named_volume_is_counted_once_and_also_after_it_is_deleted(user, cloud):
    launch(user, "g5", "--set=volumes=[{name: datasets, size: 730GB, mount: /data}]")
    assert {record["kind"] for record in cloud.history().values()} == {"machine", "volume"}
    hours_pass(cloud, 10)
    user("down", "--yes")
    hours_pass(cloud, 90)
    assert user("cost", "--json").json["avoidable"]["usd"] > 7
    user("volume", "delete", "datasets", "--yes")
    hours_pass(cloud, 100)
    assert {name: row["usd"] for name, row in rows(user).items()} == {"g5": about(10 * HOURLY), "datasets": about(8)}


@pytest.mark.parametrize("is_forgotten", [False, True])
def test_a_machine_that_was_terminated_elsewhere_is_there_and_incomplete(user, cloud, is_forgotten):
    instance_id = launch(user)
    hours_pass(cloud, 10)
    cloud.change_state("terminate_instances", instance_id, "terminated")
    if is_forgotten:
        cloud.forget_instances()
        hours_pass(cloud, 28 * 24)
        cloud.fail("GetMetricStatistics", "Throttling", times=2)
        assert rows(user)["g5"]["is_incomplete"]
    for _ in range(2):
        row = rows(user)["g5"]
        assert (row["usd"], row["is_incomplete"]) == (pytest.approx(10 * HOURLY, abs=0.12), True)
        assert round(row["gpu_hours"]) == 10
    assert "gone, incomplete" in user("cost").out


@pytest.mark.parametrize("has_metrics", [True, False])
def test_a_run_between_two_looks_is_counted_or_else_marked(user, cloud, has_metrics):
    instance_id = launch(user, "g5", "--spot")
    hours_pass(cloud, 10)
    cloud.change_state("stop_instances", instance_id, "stopped")
    hours_pass(cloud, 5)
    cloud.change_state("start_instances", instance_id, "running")
    cloud.set(spot_history={"g5.xlarge": [[50, 0.195], [10, 0.795]]})
    if not has_metrics:
        cloud.fail("GetMetricStatistics", "AccessDenied", status=403)
    [listed] = user("ls", "--json").json
    assert listed["estimated_usd"] == pytest.approx(5 * has_metrics + 15 * DISK, abs=0.1)
    assert listed["has_uncounted_run"] == rows(user)["g5"]["is_incomplete"] != has_metrics


@pytest.mark.parametrize("is_forgotten", [False, True])
def test_a_machine_that_outlives_a_failed_down_goes_on_being_counted(user, cloud, is_forgotten):
    instance_id = launch(user)
    cloud.fail("TerminateInstances", "UnauthorizedOperation", status=403)
    user("down", "--yes", status=7)
    cloud.set(faults=[])
    hours_pass(cloud, 48)
    cloud.change_state("terminate_instances", instance_id, "terminated")
    if is_forgotten:
        cloud.forget_instances()
    assert rows(user)["g5"]["usd"] == pytest.approx(48 * HOURLY, abs=0.12)


def test_a_machine_that_outlives_an_interrupted_down_goes_on_being_counted(user, cloud):
    instance_id = launch(user)
    cloud.fail("TerminateInstances", "UnauthorizedOperation", status=403, delay=10)
    removing = user.begin("down", "--yes")
    wait_for(lambda: cloud.control("faults")[0]["struck"])
    removing.terminate()
    assert "its removal was interrupted" in removing.end().err
    cloud.set(faults=[])
    hours_pass(cloud, 48)
    cloud.change_state("terminate_instances", instance_id, "terminated")
    cloud.forget_instances()
    assert rows(user)["g5"]["usd"] == pytest.approx(48 * HOURLY, abs=0.12)


def test_a_throttled_call_in_a_teardown_changes_no_figure(user, cloud):
    launch(user, "g5", "--spot")
    hours_pass(cloud, 10)
    actions = ("DescribeSpotPriceHistory", "GetParameters", "PutParameter")
    faults = [{"action": action, "code": "Throttling", "times": 1} for action in actions]
    cloud.set(spot_history={"g5.xlarge": [[50, 0.995]]}, faults=faults)
    assert user("down", "--yes", "--json").json["costs"][0]["estimated_usd"] == about(10 + 10 * DISK)


def test_ctrl_c_while_the_history_is_written_starts_nothing(user, cloud):
    cloud.change_state("stop_instances", launch(user), "stopped")
    cloud.set(faults=[{"action": "PutParameter", "delay": 10}])
    starting = user.start("start", "--yes")
    wait_for(lambda: cloud.control("faults")[0]["struck"])
    starting.send_signal(signal.SIGINT)
    starting.communicate()
    assert (starting.returncode, cloud.calls("StartInstances")) == (130, [])


def test_a_groups_nodes_add_up_and_share_no_folder_by_rule(user, cloud):
    launch(user, "g5", "--nodes", "8")
    hours_pass(cloud, 1)
    user("down", "--yes")
    assert rows(user)["g5"]["usd"] == pytest.approx(8 * HOURLY, abs=0.1)
    assert len({name.rpartition("/")[0] for name in cloud.history()}) > 4


def test_a_replacement_carries_the_count_and_no_hour_or_disk_is_counted_twice(user, cloud):
    cloud.set(spot_prices={"g5.xlarge": 0.495})
    instance_id = launch(user, "g5", "--spot")
    hours_pass(cloud, 10)
    cloud.change_state("terminate_instances", instance_id, "terminated")
    hours_pass(cloud, 2)
    assert user("ls", "--json").json[0]["estimated_usd"] == about(12 * (0.5 + DISK))
    # The first instance's disk is kept.
    assert rows(user)["g5"]["usd"] == about(12 * (0.5 + DISK) + 2 * DISK)
    user("down", "g5", "--yes")
    cloud.forget_instances()
    hours_pass(cloud, 30)
    assert rows(user)["g5"]["usd"] == about(12 * (0.5 + DISK) + 2 * DISK)


@pytest.mark.parametrize("fault", [{"code": "AccessDeniedException"}, {"delay": 40}])
def test_a_history_that_fails_or_hangs_does_not_hold_a_teardown_up(user, cloud, fault):
    launch(user)
    hours_pass(cloud, 2)
    cloud.set(faults=[{"action": "*Parameter*", **fault}])
    result = user("down", "--yes")
    assert "g5 cost about $2.0" in result.out
    assert cloud.leftovers() == []
    assert rows(user)["g5"]["usd"] == about(2 * HOURLY)


def test_without_the_history_cost_shows_what_exists_and_says_that_it_is_not_whole(user, cloud):
    cloud.fail("*Parameter?*", "AccessDeniedException")
    launch(user)
    hours_pass(cloud, 2)
    result = user("cost", "--json", status=5)
    assert (result.json["total_usd"], result.json["is_whole"]) == (about(2 * HOURLY), False)
    assert "gpuprov iam-policy" in result.err


def test_a_launch_expires_old_records_and_leaves_those_of_a_later_release(user, cloud):
    launch(user)
    user("down", "--yes")
    [(name, record)] = cloud.history().items()
    ssm, old = cloud.client("ssm"), json.dumps({**record, "created": "2020-01-01T00:00:00Z"})
    ssm.put_parameter(Name=f"{name}-later", Value='{"format":2}', Type="String")
    assert "upgrade" in user("cost").err
    for number in range(256):
        ssm.put_parameter(Name=f"/gpuprov/history/{number:02x}/i-old", Value=old, Type="String")
    launch(user, "next")
    left = cloud.history()
    assert (sum(key.endswith("i-old") for key in left), name in left, f"{name}-later" in left) == (255, True, True)


def test_billed_puts_awss_figure_beside_ours_and_is_the_only_call_that_costs(user, cloud):
    launch(user)
    user("cost")
    assert not cloud.calls("GetCostAndUsage")
    assert "update-cost-allocation-tags-status" in user("cost", "--billed").err

    today = datetime.now(timezone.utc).date().isoformat()
    owners = {"sandbox": 12.5, "colleague": 100}
    billed = [{"day": today, "usd": owners[o], "tags": {"gpuprov:owner": o, "gpuprov:name": "g5"}} for o in owners]
    cloud.set(billed=[*billed, {"day": today, "usd": 999, "tags": {}}])
    result = user("cost", "--billed", "--json")
    assert (result.json["rows"][0]["billed_usd"], "AWS charges $0.01" in result.err) == (12.5, True)
    assert user("cost", "--billed", "--team", "--json").json["billed_usd"] == 112.5

    cloud.fail("GetCostAndUsage", "AccessDeniedException")
    assert "iam-policy --billed" in user("cost", "--billed").err


def test_the_python_api_agrees_with_the_command(user, cloud):
    launch(user)
    hours_pass(cloud, 3)
    source = "import gpuprov, datetime as d; r = gpuprov.cost(since=d.timedelta(hours=2), by='type')"
    name, usd = user.run(sys.executable, "-c", f"{source}; print(r.rows[0].name, r.total_usd)").out.split()
    assert (name, float(usd)) == ("g5.xlarge", about(2 * HOURLY))
