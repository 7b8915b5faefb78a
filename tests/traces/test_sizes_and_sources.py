import pytest

from admctl.config import ClassConfig
from admsim.run import simulate
from admsim.traces import Stated, read_trace
from tests.traces.pools import NAMED, pool_of


@pytest.fixture
def trace_of(tmp_path):
    def trace_of(content, pool=NAMED, *columns):
        (tmp_path / "trace.csv").write_text(content)
        return read_trace(tmp_path / "trace.csv", pool, stated=Stated.parse(columns, ()))

    return trace_of


@pytest.mark.parametrize(("name", "columns"), [("size_slots", ()), ("cores", ("size=cores",))])
def test_a_size_stays_with_its_flow_and_an_empty_one_is_the_classs(trace_of, name, columns):
    trace = trace_of(f"start,duration,class,{name}\n2,1,bulk,8.0\n1,1,bulk,\n", NAMED, *columns)
    assert trace.flows.slots([1, 3]).tolist() == [3, 8]
    assert trace.summary.endswith("sizes up to 8 slots.")


def test_a_column_named_size_is_not_taken_for_slots(trace_of):
    assert trace_of("start,duration,class,size\n0,1,bulk,1500\n").flows.size is None


@pytest.mark.parametrize("size", ["0.5", "-1", "1e10", "big"])
def test_a_size_that_is_no_number_of_slots_is_refused(refusal, size):
    message = refusal(f"start,duration,class,size_slots\n0,1,bulk,{size}")
    assert f"line 2: size_slots: '{size}' is not a whole number of slots" in message


def test_a_source_is_the_tenant_or_else_the_addresss_prefix(trace_of):
    pool = pool_of(ClassConfig("all", max_per_source=1), source_prefixes=(24, 64))
    admitted = {
        "acme,10.0.0.1": True,
        "acme,10.0.9.1": False,
        ",10.0.0.1": True,
        ",10.0.0.2": False,
        ",10.0.1.1": True,
        ",2001:db8::1": True,
        ",2001:db8::2": False,
        ",": True,
        " ,": True,
    }
    trace = trace_of(
        "start,duration,tenant,src_ip\n" + "".join(f"0,1,{e}\n" for e in admitted), pool
    )
    assert simulate(pool, trace.flows).admitted_flows.tolist() == list(admitted.values())
