import csv
import io
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuprov.cli.views.cost import cost_csv, cost_text
from gpuprov.core.errors import UsageError
from gpuprov.workflows.cost.advice import Advisor
from gpuprov.workflows.cost.query import parse_query
from gpuprov.workflows.cost.report import CostReport, Totals
from tests.support.instances import NOW
from tests.support.records import DAY, HOUR, START, record_of, span_of

TODAY = NOW + timedelta(days=10)
END = START + 10 * DAY


def query_of(since="30d", by="machine"):
    return parse_query(since, by, TODAY, team=True, billed=False, regions=())


def report_of(*records, holders=(), **asked):
    totals, query = Totals(query_of(**asked)), query_of(**asked)
    advisor = Advisor(int(query.since.timestamp()), "me", holders=dict(holders))
    for record in records:
        totals.add(record)
        advisor.note_use(record)
        advisor.consider(record)
    return CostReport(query.since, query.until, query.by, totals.rows(), tuple(totals.days()), advisor.largest())


def test_only_the_part_of_a_run_within_the_period_counts_and_each_day_has_its_share():
    report = report_of(record_of(span_of(START + 12 * HOUR, 48, [0.25, 0.25])), since="2026-01-02")
    assert (report.total_usd, report.idle_usd, report.gpu_hours) == pytest.approx((36, 27, 72))
    assert [day.usd for day in report.days[:3]] == pytest.approx([24, 12, 0])


@pytest.mark.parametrize(
    ("by", "rows"),
    [
        ("machine", [("a", 6), ("b", 3), ("a", 2)]),
        ("Owner", [("me", 9), ("ada", 2)]),
        ("type", [("g5.xlarge", 7), ("g6.xlarge", 4)]),
        ("tag:Team", [("vision", 8), ("(none)", 3)]),
    ],
)
def test_the_rows_of_each_grouping(by, rows):
    resized = span_of(START, 2), span_of(START + DAY, 4, instance_type="g6.xlarge")
    records = [
        record_of(*resized, name="a", tags={"Team": "vision"}),
        record_of(name="a", owner="ada", tags={"Team": "vision"}),
        record_of(span_of(START, 3), name="b", tags={"team": "other key"}),
    ]
    assert [(row.name, row.usd) for row in report_of(*records, by=by).rows] == rows


@given(st.lists(st.tuples(st.integers(0, 200), st.integers(1, 40)), min_size=1, max_size=6), st.integers(1, 300))
def test_the_days_add_up_to_the_rows(runs, hours):
    records = [record_of(span_of(START + at * HOUR, length), storage=((START, 0.1),)) for at, length in runs]
    report = report_of(*records, since=f"{hours}h")
    assert sum(day.usd for day in report.days) == pytest.approx(report.total_usd)
    assert sum(day.idle_usd for day in report.days) == pytest.approx(report.idle_usd)


@pytest.mark.parametrize("since", ["", "soon", "-3d", "2026-13-01", "2030-01-01", "1900-01-01", "9" * 400 + "d"])
def test_a_bad_period_is_refused(since):
    with pytest.raises(UsageError):
        query_of(since=since)


@pytest.mark.parametrize("by", ["", "owners", "tag", "tag:", "tag:aws:x"])
def test_a_bad_grouping_is_refused(by):
    with pytest.raises(UsageError):
        query_of(by=by)


def test_three_idle_gpus_of_four_are_avoided_with_a_smaller_type():
    found = report_of(record_of(span_of(START, 10, [0.9, 0.001, 0, 0], 6, "g5.12xlarge"))).avoidable
    assert (found.usd, found.command) == (pytest.approx(45), "gpuprov up g5.4xlarge")
    assert found.summary.startswith("3 of the 4 GPUs of box did no work")


def test_a_forgotten_disk_counts_from_the_stop_and_names_its_owner():
    stopped = record_of(span_of(START, 24, [1]), owner="ada l", is_over=False, until=END, storage=((START, 0.1),))
    found = report_of(stopped, record_of(name="other")).avoidable
    assert (found.usd, found.command) == (pytest.approx(21.6), "gpuprov down box --owner 'ada l'")


def test_a_volume_counts_as_avoidable_only_since_a_machine_last_used_it():
    user = record_of(span_of(START + 8 * DAY, 24, [1]), uses=("vol-1",))
    kept = {"spans": (), "is_over": False, "until": END, "storage": ((START, 0.1),)}
    found = report_of(user, record_of(kind="volume", resource_id="vol-1", name="data", **kept)).avoidable
    assert (found.usd, found.command) == (pytest.approx(2.4), "gpuprov volume delete vol-1")


def test_advice_that_removes_a_volumes_machine_too_says_so():
    kept = {"spans": (), "is_over": False, "until": END, "storage": ((START, 0.1),)}
    found = report_of(record_of(kind="volume", resource_id="vol-1", **kept), holders={"vol-1": "box"}).avoidable
    assert found.command == "gpuprov down box && gpuprov volume delete vol-1"
    assert "that on the disk of box" in found.summary


def test_a_machine_that_only_worked_has_nothing_to_avoid():
    assert report_of(record_of(span_of(START, 5, [1]), storage=((START, 0.1),))).avoidable is None


@pytest.mark.parametrize(("encoding", "bar"), [("utf-8", "█" * 20 + "░" * 20), ("ascii", "#" * 20 + "." * 20)])
def test_the_text_has_a_bar_for_each_day_and_ends_with_the_command(encoding, bar):
    lines = cost_text(report_of(record_of()), encoding, team=False).encode(encoding).decode().splitlines()
    assert [line.split()[-1] for line in lines if line.startswith("2026-01-")] == [bar, *["$0.00"] * 10]
    assert lines[-1].startswith("  gpuprov run --up g5.xlarge")


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "\r\n=1", " =1", '"=1', "a;=1", "\uff1d1"])
def test_no_csv_cell_can_become_a_formula(name):
    text = cost_csv(report_of(record_of(tags={"k": name}), by="tag:k"), is_simulated=False)
    for delimiter in ",;\t":
        _, row = csv.reader(io.StringIO(text), delimiter=delimiter)
        assert not any(cell.strip(' "').startswith(tuple("=+-@\uff1d")) for cell in row)


def test_csv_keeps_ordinary_text_and_numbers():
    text = cost_csv(report_of(record_of(tags={"k": 'é, "x"-1'}), by="tag:k"), is_simulated=False)
    [row] = csv.DictReader(io.StringIO(text))
    assert [row[key] for key in ("name", "usd", "gpu_hours", "idle_usd")] == ['é, "x"-1', "2.0", "2.0", "1.0"]
