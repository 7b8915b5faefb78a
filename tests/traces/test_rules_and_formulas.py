"""What the user adds to a log that lacks it: classes, durations and sizes, a pattern."""

import pytest

from admctl.config import ClassConfig
from admctl.core.errors import BadRequest
from admsim.traces import ClassRule, Stated, read_trace
from tests.traces.pools import NAMED, pool_of
from tests.traces.test_formats import lines

PATHS = "start,duration,path\n0,1,/z/pay\n1,1,/z\n2,1,/it's\n3,1,\n"
TOKENS = lines(
    {"timestamp": 0, "input_length": 1000, "output_length": 500, "hash_ids": [0]},
    {"timestamp": 1500, "input_length": 2001, "output_length": 20, "hash_ids": [1]},
)
LOG = "starting\n[1 Mar 24 09h00m00] it's voice took 1500\n[1 Mar 24 09h00m02] it's bulk took 20\n"
PATTERN = r"^\[(?<start>[^]]+)\] (it's|[(]) (?P<class>\w+) took (?P<duration_ms>\d+)"


def test_the_first_matching_rule_gives_the_class_and_the_classes_keep_their_order(read):
    def pool_for(survey):
        assert survey.class_names == ["pay", "browse", "other"]
        return pool_of(*map(ClassConfig, survey.class_names))

    flows = read(PATHS, pool_for, classes=["pay=/z/p*, /it's", "browse=/z", "pay=/z/pay"])
    assert [name for _, _, name in flows] == ["pay", "browse", "pay", "other"]
    assert read.class_rules[0] == ClassRule("pay", ("/z/p", "/it's"))
    assert read.class_rules[-1] == ClassRule("other", ())
    assert read.notes == ("No flow is left to match --class pay=/z/pay.",)


def test_a_last_name_alone_takes_the_rest(read):
    flows = read(PATHS, classes=["bulk=/z", "voice"])
    assert [name for _, _, name in flows] == ["bulk", "bulk", "voice", "voice"]


def test_rules_need_a_path(refusal):
    assert "add --column path=NAME" in refusal("start,duration\n0,1", classes=["bulk=/"])


@pytest.mark.parametrize("rules", [["/api"], ["=/api"], ["rest", "api=/api"]])
def test_a_malformed_rule_is_refused(rules):
    with pytest.raises(BadRequest, match="--class"):
        Stated.parse((), (), rules)


def test_a_duration_and_a_size_are_computed_from_tokens(tmp_path, refusal):
    assert "--column 'duration=0.05 * output_length'" in refusal(TOKENS)
    (tmp_path / "llm").write_text(TOKENS)
    columns = ['duration=max(2, 0.05*"output length")', "size=input_length / 1000"]
    flows = read_trace(
        tmp_path / "llm", pool_of(ClassConfig("all")), None, Stated.parse(columns, ())
    ).flows
    assert flows.start_us.tolist() == [0, 1_500_000]
    assert flows.hold_us.tolist() == [25_000_000, 2_000_000]
    assert flows.size.tolist() == [1, 3]


@pytest.mark.parametrize(
    ("formula", "cause"),
    [("a + b", "line 3: a + b lacks a number"), ("1/a", "'inf' is not"), ("a*c", "no column 'c'")],
)
def test_a_formula_that_fails_names_the_cause(refusal, formula, cause):
    table = "start,a,b,class\n0,0,1,bulk\n1,1,many,bulk\n"
    assert cause in refusal(table, columns=f"duration={formula}")


@pytest.mark.parametrize(
    "formula",
    ["read_text('trace.csv')", "(SELECT 1) * 2", "a * 2; DROP TABLE cells", "a ** 9", "(" * 500],
)
def test_a_formula_is_only_arithmetic(refusal, formula):
    assert "A formula may have" in refusal("start,a,class\n0,1,bulk", columns=f"duration={formula}")


@pytest.mark.parametrize("name", ["Talk (s)", "talk-time", "in/out"])
def test_a_column_whose_name_looks_like_a_formula_is_a_column(read, name):
    assert read(f"start\nstart;{name};class\n0;1;bulk", columns=f"duration={name}")[0][1] == 1


def test_a_pattern_and_a_date_format_read_any_log(read, refusal):
    assert "give a --date-format" in refusal(LOG, pattern=PATTERN)
    flows = read(LOG, NAMED, pattern=PATTERN, date_format="%d %b %y %Hh%Mm%S")
    assert flows == [(0, 1.5, "voice"), (2, 0.02, "bulk")]
    assert read.notes == ("Left out 1 of 3 lines as not in this format, first line 1.",)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"pattern": "(?P<start>.*"}, "not in RE2's syntax"),
        ({"pattern": "(?P<start>.*)"}, "needs groups named"),
        ({"pattern": PATTERN + "'); SELECT ('"}, "not in RE2's syntax"),
        ({"pattern": PATTERN + "s"}, "matches none of the first lines"),
        ({"pattern": PATTERN, "date_format": "%Q"}, "Cannot use --date-format"),
        ({"pattern": PATTERN, "date_format": "{0}'])) --"}, "is not a date in the format"),
    ],
)
def test_a_pattern_or_date_format_is_only_that(refusal, options, cause):
    assert cause in refusal(LOG, **options)


@pytest.mark.parametrize(("formula", "seconds"), [("a/2", 3), ("a-b", 5)])
def test_a_formula_is_not_taken_for_a_column_with_the_same_letters(read, formula, seconds):
    table = "start,a,b,a2,ab,class\n0,6,1,99,99,bulk"
    assert read(table, columns=f"duration={formula}") == [(0, seconds, "bulk")]


def test_an_end_does_not_stand_in_for_a_formula_that_fails(refusal):
    table = "start,end,a,class\n0,9,many,bulk"
    assert "line 2: a*2 lacks a number" in refusal(table, columns="duration=a*2")
