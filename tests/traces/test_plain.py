import gzip
import json

import duckdb
import pytest

from admctl.config import ClassConfig
from admsim.traces import TraceError, read_trace
from tests.traces.pools import NAMED, pool_of

CSV = "start,duration,class\n10,2.5,voice\n11.25,0,bulk\n12,60,voice\n"
FLOWS = [(0, 2.5, "voice"), (1.25, 0, "bulk"), (2, 60, "voice")]
RECORDS = [{"start": start, "duration": hold, "class": name} for start, hold, name in FLOWS]
JSON_LINES = "\n".join(map(json.dumps, RECORDS))

SAVED_AS = {
    "clean": CSV,
    "excel": "\ufeff" + CSV.replace("\n", "\r\n"),
    "mixed line ends": CSV.replace("\n", "\r", 1).replace("bulk\n", "bulk\r\n"),
    "tabs": CSV.replace(",", "\t"),
    "decimal commas": CSV.replace(",", ";").replace(".", ","),
    "capitals and spaces": CSV.upper().replace(",", " , "),
    "quotes": "\n".join('"' + line.replace(",", '","') + '"' for line in CSV.split()),
    "title": 'The "busy hour, by start\n\n' + CSV,
    "blank rows": CSV.replace("bulk\n", "bulk\n\n  \n,,\n,,,,,\n"),
    "other columns": "note,class,Duration (s),Start Time\n"
    '"a,\nb",voice,2.5,10\n,bulk,0,11.25\n\xe9,voice,00:01:00,1.2e1',
    "gzip": gzip.compress(CSV.encode(), mtime=0),
    "ends": "start,end,class\n10,12.5,voice\n11.25,11.25,bulk\n12,72,voice",
    "either": "start,end,duration,class\n10,,2.5,voice\n11.25,11.25,,bulk\n12,72,,voice",
    "ends alone": "end,duration,class\n12.5,2.5,voice\n11.25,0,bulk\n72,60,voice",
    "units in names": "startMs,Duration (μs),class\n1e4,25e5,voice\n11250,0,bulk\n12e3,6e7,voice",
    "two units": "start,duration_ms,duration,class\n0,1,2.5,voice\n1.25,1,0,bulk\n2,1,60,voice",
    "spaces": "From start to end\n" + CSV.replace(",", " "),
    "spaces and another column": CSV.replace(",", " ").replace("\n", " x\n"),
    "two of excel's files joined": CSV.replace("bulk\n", "bulk\n\ufeffstart,duration,class\n"),
    "two files joined": CSV.replace("bulk\n", "bulk\nstart,duration,class\n"),
    "a row of units": "start,duration,class\n(s),ms,\n10,2500,voice\n11.25,0,bulk\n12,6e4,voice",
    "durations with units": CSV.replace(",2.5,", ",2s500ms,").replace(",60,", ",1m0s,"),
    "json lines": JSON_LINES,
    "json from windows": "\ufeff" + JSON_LINES.upper().replace("\n", "\r\n\r\n"),
    "json array": json.dumps(RECORDS, indent=2),
}


@pytest.mark.parametrize("way", SAVED_AS)
def test_a_file_saved_another_way_gives_the_same_flows(read, way):
    assert read(SAVED_AS[way]) == FLOWS
    assert read.notes == ()


@pytest.mark.parametrize("start", ["start", "TIMESTAMP '2024-01-31' + to_seconds(start)"])
def test_parquet_is_read_with_numbers_or_with_timestamps(read, tmp_path, start):
    (tmp_path / "plain.csv").write_text(CSV)
    rows = duckdb.connect().read_csv(str(tmp_path / "plain.csv"))
    rows.select(f"{start} AS start, duration, class").write_parquet(str(tmp_path / "made"))
    assert read((tmp_path / "made").read_bytes()) == FLOWS


@pytest.mark.parametrize(("interval", "seconds"), [("2 days", 172_800), ("1 day 1 s", 86_401)])
def test_a_parquet_interval_may_be_of_whole_days(read, tmp_path, interval, seconds):
    row = duckdb.sql(f"SELECT 0 AS start, '{interval}'::INTERVAL AS duration, 'bulk' AS class")
    row.write_parquet(str(tmp_path / "made"))
    assert read((tmp_path / "made").read_bytes()) == [(0, seconds, "bulk")]


@pytest.mark.parametrize("row", ["Total,62.5", ",62.5,", ",,Grand total", "(3 rows)"])
def test_a_last_row_of_totals_is_left_out(read, row):
    assert read(CSV + row) == FLOWS
    assert read.notes == ("Left out the last row, which has totals.",)


@pytest.mark.parametrize("start", ["-1", "Jan 5 2024 10:00"])
def test_a_last_row_with_a_time_is_a_flow_whatever_else_it_says(read, start):
    assert len(read("start,duration,class,path\n" + f"{start},1,bulk,/sum\n" * 2)) == 2


def test_rows_of_dashes_that_pass_for_units_are_counted(read):
    assert read(CSV.replace("class\n", "class\n-,-,\n") + "-,-,bulk") == FLOWS
    assert read.notes == ("Left out 2 rows with a dash for a time.",)


def test_flows_are_sorted_and_equal_starts_keep_the_files_order(read):
    rows = "".join(f"{5 - hold % 2},{hold},bulk\n" for hold in range(100))
    holds = [hold for _, hold, _ in read("start,duration,class\n" + rows)]
    assert holds == [*range(1, 100, 2), *range(0, 100, 2)]


def test_seconds_since_1970_keep_their_microseconds(read):
    flows = read("start,duration,class\n1700000000.000001,1e-6,bulk\n1700000000.000004,1,bulk")
    assert flows == [(0, 1e-6, "bulk"), (3e-6, 1, "bulk")]


@pytest.mark.parametrize(
    "dates",
    [
        ("2024-01-31T23:00:00Z", "2024-02-01T03:00:00+02:00"),
        ("31/01/2024 23:00", "01/02/2024 01:00"),
        ("1/31/2024 11:00:00 PM", "2/1/2024 1:00:00 AM"),
        ("31 Jan 2024 23:00:00.5", "1 Feb 2024 01:00:00.5"),
        ("20240131230000", "20240201010000"),
        ("20240131T230000Z", "20240201T010000Z"),
        ("1/31/24 23:00", "2/1/24 01:00"),
        ("30/01/24 23:00", "31/01/24 01:00"),  # and not the years 2030 and 2031
        ("01/02/2024 10:00", "01/02/2024 12:00"),  # either way, one day
    ],
)
def test_dates_may_be_spelt_in_many_ways(read, dates):
    assert read("start,end,class\n{},{},bulk".format(*dates)) == [(0, 7200, "bulk")]


def test_dates_that_read_two_ways_are_refused_until_the_order_is_stated(read, refusal):
    trace = "start,duration,class\n01/02/2024 10:00,1,bulk\n02/02/2024 10:00,1,bulk"
    assert "line 2: start '01/02/2024 10:00' may have the day or the month first" in refusal(trace)
    assert read(trace, units="start=day-first")[1][0] == 86_400
    assert read(trace, units="start=month-first")[1][0] == 31 * 86_400


@pytest.mark.parametrize("first", [20240131, 2024013109, 202401310930])
def test_a_date_written_as_one_number_is_not_taken_for_seconds(read, refusal, first):
    trace = f"start,duration,class\n{first},1,bulk\n{first - 1},1,bulk\n"
    assert f"line 2: start '{first}' looks like a date" in refusal(trace)
    assert read(trace, units="start=ms")[1][0] == 0.001


def test_seconds_are_no_date_unless_all_of_them_look_like_one(read):
    assert read("start,duration,class\n20240131,1,bulk\n20240132,1,bulk")[1][0] == 1


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("soon,1,bulk,", "start 'soon' is not a number"),
        (",,,total", "start has no value"),
        ("1700000000000,1,bulk,", "is too large: state its unit, as in --unit start=ms"),
        ("1,1e18,bulk,", "is over 30 years: state its unit, as in --unit duration=ms"),
        ("1,,bulk,", "duration has no value"),
        ("1,nan,bulk,", "duration 'nan' is not a number"),
        ("1,-2,bulk,", "duration '-2' is negative"),
        ("1,2,vioce,", "no class 'vioce'; the nearest is 'voice'"),
        ("1,2,,", "class has no value"),
        ("1,2", "does not have the table's 4 cells"),
        ("1,5,2,bulk,x", "does not have the table's 4 cells"),
        ("1," * 30, "more cells than the header"),
        ('1,2,bulk,"open', "a quote is left open"),
        ('"1,2,bulk,', "a quote is left open"),
    ],
)
def test_a_bad_row_is_named_by_its_line_and_cause(refusal, row, cause):
    above = 'Title\nstart,duration,class,note\n\n0,1,bulk,"two\nlines"\n,,,\n'
    message = refusal(f"{above}{row}\n3,1,bulk,\n")
    assert "trace.csv, line 7: " in message
    assert cause in message


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "has no flows"),
        ("start,duration,class\n,,\n", "has no flows"),
        ("begin,length,class\n1,2,bulk", "with --column start=NAME --column duration=NAME"),
        ("start,duration,Start,class\n1,2,3,bulk", "two columns named 'start'"),
        ("start,duration\n1,2", "names no class"),
        ("start,end,class\n5,4,bulk", "line 2: end '4' is before the start"),
        ("start;duration;class\n1,5;1;bulk\n1.234;1;bulk", "line 3: start '1.234'"),
        ("start;duration;class\n0.5;1;bulk\n1,5;1;bulk", "such as 1234,5 (this file has decimal"),
        ("start;duration;class\n1;0.5;bulk\n2;1,5;bulk", "such as 1234,5 (this file has decimal"),
        ("start;duration;class\n1;20;bulk\n2;1.370;bulk", "line 3: duration '1.370' may have a"),
        ("start  duration\n0      1\n10     2", "do not line up with its header"),
        ("start,duration,x\n0,1,7\nstart,x,duration\n5,7,1", "line 3: start 'start' is not"),
        ("start;duration;class\n998;1;bulk\n1.002;1;bulk", "line 3: start '1.002' may have a"),
        ("start;duration;class;size_slots\n1;1;bulk;2.000", "line 2: size_slots: '2.000' may"),
        ("start,end\n0,1700000000", "line 2: end '1700000000' is over 30 years after"),
        ("start,duration\n2024-01-31 09:00,1\n1970-01-01 00:00,1", "line 3: start '1970-01-01"),
        ("[]", "has no flows"),
        (f"{json.dumps(RECORDS)}\n" * 2, "line 2: not valid JSON"),
        (CSV.encode("utf-16"), "save it as UTF-8"),
        (gzip.compress(CSV.encode(), mtime=0)[:-9], "Cannot read"),
        (b"PAR1 and no more", "Cannot read"),
        (JSON_LINES + '\n\n{"start": 1, "dur', "line 5: not valid JSON"),
        (JSON_LINES + '\n\n{"start": 1, "class": "bulk"}', "line 5: duration has no value"),
    ],
)
def test_an_unusable_file_is_refused_with_the_cause(refusal, content, cause):
    assert cause in refusal(content)


def test_a_bad_row_is_found_below_a_very_long_cell(refusal):
    content = f"start,duration,class,note\n0,1,bulk,{'x' * 200_000}\n1,-2,bulk,\n"
    assert "line 3: duration '-2' is negative" in refusal(content)


def test_a_missing_file_is_refused(tmp_path):
    with pytest.raises(TraceError, match="No such file"):
        read_trace(tmp_path / "*.csv", NAMED)


@pytest.mark.parametrize("name", ["*.csv", "[o]ther.csv", 'it\'s "x"; --.gz'])
def test_a_file_name_is_only_a_name(read, tmp_path, name):
    (tmp_path / "other.csv").write_text("start,duration,class\n1,1,bulk")
    assert read(CSV, name=name) == FLOWS


def test_class_names_are_only_text(read):
    names = ["o'brien", "=sum", "Gold", "gold", "caf\xe9"]
    written = ["o'brien", "'=sum", "Gold", "gold", "CAFE\u0301"]
    rows = "".join(f"0,1,{name}\n" for name in written)
    flows = read("start,duration,class\n" + rows, pool_of(*map(ClassConfig, names)))
    assert [name for _, _, name in flows] == names
