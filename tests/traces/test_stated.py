"""Tables in no known format, read through --column and --unit."""

import json

import pytest
from typer.testing import CliRunner

from admctl.core.errors import BadRequest
from admsim.cli import app
from admsim.traces import Stated

CALLS = "Queue,Call began,Talk\nvoice,1000,90\nbulk,3000,30\n"
NAMES = "start=Call began,duration=talk,class=Queue"
FLOWS = [(0, 90, "voice"), (2000, 30, "bulk")]


def test_an_unknown_table_is_refused_with_the_options_that_read_it(read, refusal):
    message = refusal("Calls by queue, March\n" + CALLS)
    assert "--column start=NAME --column duration=NAME" in message
    assert message.endswith("Its columns are 'Queue', 'Call began', 'Talk'.")
    assert read(CALLS, columns=NAMES) == FLOWS


def test_units_are_stated_for_each_time(read):
    flows = read(CALLS, columns=NAMES, units="start=ms duration=minutes")
    assert flows == [(0, 5400, "voice"), (2, 1800, "bulk")]
    assert read.summary == (
        "Read trace.csv as a plain trace, with durations in min: "
        "2 flows over 2 s, mean duration 1 h."
    )


def test_an_end_is_in_the_unit_of_the_start(read):
    assert read("start,end,class\n1000,3500,bulk", units="start=ms") == [(0, 2.5, "bulk")]


def test_a_stated_end_sets_the_duration_aside(read):
    assert read("start,duration,hangup,class\n1,9,3,bulk", columns="end=hangup") == [(0, 2, "bulk")]


def test_a_table_with_no_header_is_read_by_column_numbers(read):
    numbers = "start=2,duration=3,class=1"
    assert read(CALLS.partition("\n")[2], columns=numbers) == FLOWS
    assert read(CALLS, columns=numbers) == FLOWS


@pytest.mark.parametrize("day", ["2024-01-31", "31/01/2024", "20240131"])
def test_a_date_and_a_time_may_be_in_two_columns(read, refusal, day):
    table = f"start,time,duration,class\n{day},09:00:00,1,bulk\n{day},09:00:05,1,bulk\n"
    assert "add --column start=DATE+TIME" in refusal(table)
    assert read(table, columns="start=start+time") == [(0, 1, "bulk"), (5, 1, "bulk")]


def test_a_key_inside_another_is_named_with_a_dot(read):
    record = json.dumps({"at": 5, "took": {"total_ms": 250}, "user": {"tier": "voice"}})
    columns = "start=at,duration=took.total_ms,class=user.tier"
    assert read(record, columns=columns) == [(0, 0.25, "voice")]


def test_stated_columns_do_not_bring_a_collectors_units(read):
    table = "when,secs,Source IP,Destination IP,Source Port,tier\n0,7,10.0.0.1,10.0.0.2,1,bulk"
    assert read(table, columns="start=when,duration=secs,class=tier") == [(0, 7, "bulk")]


@pytest.mark.parametrize("columns", ["start=Begun,duration=Talk", f"{NAMES},size=Begun"])
def test_a_column_that_is_not_there_is_named(refusal, columns):
    assert "has no column 'Begun'. Its columns are 'Queue'," in refusal(CALLS, columns=columns)


@pytest.mark.parametrize(
    ("columns", "units", "cause"),
    [
        (["Begin"], [], "as in --column start=Begin"),
        (["strat=Begin"], [], "the nearest is 'start'"),
        ([], ["ms"], "as in --unit duration=ms"),
        ([], ["duration=weeks"], "not a unit for duration: use ns, us"),
    ],
)
def test_a_malformed_statement_is_refused(columns, units, cause):
    with pytest.raises(BadRequest, match=cause):
        Stated.parse(columns, units)


def test_a_command_says_what_it_read_apart_from_its_json(tmp_path):
    (tmp_path / "calls.csv").write_text(CALLS)
    (tmp_path / "pool.toml").write_text('[[pool]]\nname="p"\ncapacity=1\nclass=[{name="all"}]')
    options = ["--trace", str(tmp_path / "calls.csv"), "--unit", "start=ms", "--json"]
    options += ["--column", "start=Call began", "--column", "duration=Talk"]
    result = CliRunner().invoke(app, ["run", str(tmp_path / "pool.toml"), *options])
    assert json.loads(result.stdout)["admitted"] == 1
    assert "2 flows over 2 s, mean duration 1 min." in result.stderr


def test_a_damaged_first_row_of_numbered_columns_does_not_pass_for_a_title(refusal):
    message = refusal("5,,bulk\n6,2,bulk\n", columns="start=1,duration=2,class=3")
    assert "line 1: column 2 has no value" in message


def test_joined_files_may_have_their_times_in_two_columns(read):
    table = "day,time,duration,class\n2024-01-31,09:00:00,1,bulk\n"
    assert read(table * 2, columns="start=day+time") == [(0, 1, "bulk")] * 2


def test_a_date_whose_time_is_missing_is_not_midnight(refusal):
    table = "day,time,duration,class\n2024-01-31,09:00:00,1,bulk\n2024-01-31,,1,bulk\n"
    assert "line 3: day+time has no value" in refusal(table, columns="start=day+time")


def test_a_stated_key_may_first_come_late(read):
    record = json.dumps({"start": 0, "duration": 1, "class": "bulk"}) + "\n"
    log = record * 20_000 + record.replace("}", ', "queued": 0.25}')
    assert read(log, columns="wait=queued")[-1] == (0, 0.75, "bulk")
