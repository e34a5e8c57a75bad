"""Root disks that outlast their instance, `fetch`, and the jobs that `down` and `stop` name."""

import json

import pytest

from gpuprov.core import cost_format
from tests.support.cloud import tags
from tests.support.user import wait_for

machine = pytest.mark.machine

ONE_TIME = ("--set", "spot={enabled: yes, persistent: no}")


def launch(user, *arguments):
    return user.up("g5", *ONE_TIME, "--no-wait", *arguments)


def reclaim(cloud, **which):
    cloud.control("reclaim", which)
    cloud.settle()


def volumes(cloud):
    return {volume["VolumeId"] for volume in cloud.ec2.describe_volumes()["Volumes"]}


def kept_after_reclaim(user, cloud, *arguments):
    before = volumes(cloud)
    launch(user, *arguments)
    reclaim(cloud)
    [volume_id] = volumes(cloud) - before
    return volume_id


@pytest.mark.quick
def test_a_reclaim_keeps_the_disk_and_every_command_knows_it(user, cloud, second_laptop, colleague):
    running = launch(user)
    [keys] = map(set, user("ls", "--json").json)
    reclaim(cloud)
    [volume_id] = volumes(cloud)
    status = user("status", "g5", "--json").json
    assert (status["ended"]["reason"], status["kept_disks"][0]["volume_id"]) == ("spot-reclaim", volume_id)

    cloud.forget_instances()
    cloud.control("time-passes", {"hours": 73})
    [listed] = second_laptop("ls", "--json").json
    assert keys <= set(listed)
    assert (listed["state"], listed["zone"], listed["volume_id"]) == ("kept-disk", running["zone"], volume_id)
    assert (listed["disk_gb"], listed["disk_monthly_usd"], listed["estimated_usd"]) == (140, 11.2, 1.12)
    assert "$11.20 a month). `gpuprov fetch g5`" in second_laptop("ls").out
    assert "$11.20" in colleague("ls", "--team").out.splitlines()[-1 - bool(listed["simulated"])]
    assert "gpuprov fetch g5" in second_laptop("status").out
    assert "gpuprov fetch g5" in second_laptop.fails("start", "g5", status=2)["fix"]

    audit = user("gc", "--yes", "--json").json
    assert (audit["deleted"], [row["state"] for row in audit["billing"]]) == ([], ["kept"])
    colleague("down", "--all", "--yes")
    assert "kept disk, 140 GB" in second_laptop("down", status=2).err
    second_laptop("down", "--yes")
    assert cloud.leftovers() == []


@pytest.mark.parametrize("words", [["g5"], ["--all"], ["--spot"], ["VOLUME"]])
def test_down_removes_a_kept_disk(user, cloud, words):
    volume_id = kept_after_reclaim(user, cloud)
    user("down", *(word.replace("VOLUME", volume_id) for word in words), "--yes")
    assert cloud.leftovers() == []


def test_a_new_machine_of_the_name_never_takes_the_kept_disk(user, cloud):
    volume_id = kept_after_reclaim(user, cloud)
    cloud.set(late_failures=["Client.InvalidSnapshot.NotFound"])
    assert user("up", "g5", *ONE_TIME, "--no-wait", "--yes", status=None).status
    assert volumes(cloud) == {volume_id}

    launch(user)
    assert f"gpuprov fetch {volume_id}" in user("ls").out
    removed = user("down", "g5", "--yes").out
    assert f"gpuprov down {volume_id}" in removed
    assert "Nothing of it is left" not in removed
    assert (volumes(cloud), len(cloud.groups())) == ({volume_id}, 1)
    user("down", "g5", "--yes")
    assert cloud.leftovers() == []


def test_a_group_keeps_the_disk_of_a_lost_node(user, cloud):
    members = user.up("g5", "--spot", "--nodes", "3", "--no-wait")["members"]
    for member in members[1:]:
        reclaim(cloud, instance_id=member["instance_id"])
    first, _ = (row["volume_id"] for row in user("ls", "--json").json if row["state"] == "kept-disk")
    user("down", first, "--yes")
    assert (cloud.alive(), len(volumes(cloud))) == ([members[0]["instance_id"]], 2)
    user("down", "g5", "--yes")
    assert cloud.leftovers() == []


def test_persistent_spot_keeps_its_disk_when_aws_terminates_it(user, cloud):
    request_id = user.up("g5", "--spot", "--no-wait")["spot_request_id"]
    reclaim(cloud)
    assert user.fails("fetch", "--yes", status=4)["code"] == "spot-reclaimed"
    cloud.ec2.cancel_spot_instance_requests(SpotInstanceRequestIds=[request_id])
    cloud.settle()
    assert [row["state"] for row in user("ls", "--json").json] == ["kept-disk"]


def test_a_capacity_block_keeps_its_disk_and_on_demand_does_not(user, cloud):
    block = {"capacityReservationId": "cr-0abc1234", "instanceType": "g5.xlarge", "availabilityZone": "us-east-1a"}
    cloud.set(reservations=[{**block, "reservationType": "capacity-block"}])
    for name, arguments in (("block", ["--reservation", "cr-0abc1234"]), ("plain", [])):
        instance_id = user.up("g5", "--name", name, "--no-wait", *arguments)["instance_id"]
        cloud.change_state("terminate_instances", instance_id, "terminated")
    assert [(row["name"], row["state"]) for row in user("ls", "--json").json] == [("block", "kept-disk")]


def test_up_makes_a_machine_of_an_earlier_release_keep_its_disk(user, cloud):
    instance_id = launch(user)["instance_id"]
    mapping = {"DeviceName": "/dev/sda1", "Ebs": {"DeleteOnTermination": True}}
    cloud.ec2.modify_instance_attribute(InstanceId=instance_id, BlockDeviceMappings=[mapping])
    new_tags = [{"Key": f"gpuprov:{key}"} for key in ("kept", "network", "login")]
    cloud.ec2.delete_tags(Resources=list(volumes(cloud)), Tags=new_tags)
    launch(user)
    reclaim(cloud)
    assert [(row["state"], row["login"]) for row in user("ls", "--json").json] == [("kept-disk", "ubuntu")]


def test_the_new_owner_of_a_machine_removes_its_disk_too(user, cloud, colleague):
    instance_id = launch(user)["instance_id"]
    cloud.ec2.create_tags(Resources=[instance_id], Tags=[{"Key": "gpuprov:owner", "Value": "colleague"}])
    colleague("down", "g5", "--yes")
    assert volumes(cloud) == set()


def test_down_goes_ahead_when_the_jobs_cannot_be_read(user, cloud):
    launch(user)
    assert "The jobs of g5 could not be read" in user("down", "--yes").err
    assert cloud.leftovers() == []


JOB = """
mkdir -p out/.git .venv ~/ckpt ~/.cache /data ~/links
echo model >out/model.pt; echo head >out/.git/HEAD; touch .venv/pyvenv.cfg ~/.cache/big
echo nine >~/ckpt/e9.pt; ln -s ~/ckpt/e9.pt best.pt; ln -s model.pt out/last.pt; ln -s /etc etc; ln -s . loop
echo data >/data/table.csv; ln -s /data table; echo notes >~/notes.txt; echo trained
mkdir .git; echo own >.git/HEAD; mkdir -p plots /opt/run; echo opt >/opt/run/x; echo loss >plots/loss.txt
"""


@machine
def test_fetch_brings_the_files_of_a_kept_disk_and_leaves_only_the_disk(user, cloud, second_laptop):
    user.up("g5", *ONE_TIME, "--set", "tags={team: vision}")
    user.write("train.py", "first")
    user("run", "--", JOB)
    reclaim(cloud)
    before = sorted(cloud.leftovers())
    assert user.fails("fetch", status=2)["code"] == "needs-confirmation"

    user.write("train.py", "edited since")
    user.write("plots", "a file")
    user.write("out/model.pt", "last week's")
    cloud.set(required_tags=["team"], sold_out=["on-demand t3.medium *"])
    assert "`gpuprov down g5` removes the disk" in user("fetch", "--yes").out
    expected = {
        "train.py": "edited since",
        "out/model.pt": "model\n",
        "out/model.pt.~1~": "last week's",
        "out/last.pt": "model\n",
        "out/.git/HEAD": "head\n",
        "plots.~1~": "a file",
        "plots/loss.txt": "loss\n",
        "gpuprov-results/g5/home/ubuntu/projects/work/.git/HEAD": "own\n",
        "gpuprov-results/g5/opt/run/x": "opt\n",
        "best.pt": "nine\n",
        "table/table.csv": "data\n",
        "gpuprov-results/g5/home/ubuntu/notes.txt": "notes\n",
        "gpuprov-results/g5/job-output/1.log": "trained\n",
    }
    assert {name: (user.work / name).read_text() for name in expected} == expected
    assert not any((user.work / name).exists() for name in (".venv", "etc", "gpuprov-results/g5/home/ubuntu/.cache"))
    assert sorted(cloud.leftovers()) == before
    helper = cloud.calls("RunInstances")[-1]["params"]
    assert helper["InstanceInitiatedShutdownBehavior"] == "terminate"
    assert "gpuprov-guard.service" in cloud.user_data()["runcmd"][0]

    cloud.set(caller_address="127.0.0.99")
    wanted = ("--path", "**/mod*.pt", "--path", "/data/*.csv", "--path", "nothing*")
    assert "matches nothing*." in second_laptop.fails("fetch", "g5", *wanted, "--yes", status=1)["message"]
    files = {str(path.relative_to(second_laptop.work)) for path in second_laptop.work.rglob("*.*") if path.is_file()}
    assert files >= {"out/model.pt", "gpuprov-results/g5/data/table.csv"}
    assert "train.py" not in files
    user("down", "g5", "--yes")
    assert cloud.leftovers() == []


@machine
def test_fetch_reads_each_node_of_a_spot_group(user, cloud):
    members = user.up("g5", "--spot", "--nodes", "2")["members"]
    user("run", "--", "echo $RANK >rank")
    reclaim(cloud, instance_id=members[1]["instance_id"])
    user("fetch", "--yes")
    assert [(user.work / name).read_text() for name in ("rank", "gpuprov-node-1/rank")] == ["0\n", "1\n"]
    assert cloud.alive() == [members[0]["instance_id"]]


@machine
@pytest.mark.parametrize("ending", ["terminate", "kill"])
def test_a_fetch_that_is_cut_short_loses_no_disk(user, cloud, ending):
    volume_id = kept_after_reclaim(user, cloud)
    cloud.ec2.delete_security_group(GroupId=cloud.groups()[0]["GroupId"])
    cloud.fail("AttachVolume", None, delay=3, after_effect=True)
    fetching = user.begin("fetch", "--yes")
    wait_for(lambda: cloud.calls("AttachVolume"))
    getattr(fetching, ending)()
    fetching.end()
    if ending == "terminate":
        assert cloud.leftovers() == [volume_id]
    else:
        [helper] = cloud.live()
        assert {row["name"] for row in user("ls", "--json").json} == {"g5", tags(helper)["Name"]}
        assert user.fails("fetch", "g5", "--yes", status=2)["code"] == "disk-in-use"
    user("down", "g5", "--yes")
    assert cloud.leftovers() == []


@machine
def test_a_helper_that_cannot_be_removed_goes_on_being_counted(user, cloud):
    kept_after_reclaim(user, cloud)
    refused = {"code": "UnauthorizedOperation", "status": 403}
    cloud.set(faults=[{"action": action, **refused} for action in ("AttachVolume", "TerminateInstances")])
    user("fetch", "--yes", status=7)
    [helper] = cloud.live()
    [record] = [record for name, record in cloud.history().items() if helper["InstanceId"] in name]
    assert not cost_format.decoded(json.dumps(record), "us-east-1").is_over


@machine
def test_down_and_stop_name_jobs_and_fetch_stops_a_stopped_machine_again(user, cloud):
    user.up("g5")
    user("run", "--", "echo model >model.pt")
    user("run", "--detach", "--", "sleep 1000")
    asked = user("down", status=2).err
    assert "Job 2 is running on g5: sleep 1000" in asked
    assert "Job 1 on g5 has results that were not fetched" in asked
    assert "Job 2 is running on g5: sleep 1000" in user("stop", status=2).err

    user("stop", "--yes")
    assert user.fails("fetch", status=2)["code"] == "needs-confirmation"
    assert user.fails("fetch", "--path", "nothing", "--path", "*.pt", "--yes", status=1)["code"] == "no-such-path"
    assert (user.work / "model.pt").read_text() == "model\n"
    assert list(cloud.control("states").values()) == ["stopped"]


@machine
def test_a_run_with_down_removes_its_own_disk_and_no_other(user, cloud):
    volume_id = kept_after_reclaim(user, cloud)
    user("run", "--up", "g5", "--spot", "--name", "g5", "--down", "--yes", "--", "true")
    assert (cloud.alive(), volumes(cloud)) == ([], {volume_id})

    # The replacement that a persistent request launches has the launch id of the first machine.
    first = user.up("g5", "--spot", "--name", "box")["instance_id"]
    kept = volumes(cloud)
    cloud.change_state("terminate_instances", first, "terminated")
    user.up("g5", "--spot", "--name", "box")
    assert "A disk of box is kept" in user("run", "box", "--down", "--yes", "--", "true").err
    assert (cloud.alive(), volumes(cloud)) == ([], kept)
