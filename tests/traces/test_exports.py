"""Four flows, as each collector would write them: a call, a page, an IPv6 lookup and a ping."""

import random

import pytest

from admctl.config import ClassConfig
from tests.traces.pools import MATCHED, pool_of

NFDUMP_OLD_CSV = """\
ts,te,td,sa,da,sp,dp,pr,flg,fwd,stos,ipkt
2024-03-01 09:00:01,2024-03-01 09:00:01,0.250,192.0.2.1,192.0.2.9,40000,443,TCP,...AP.SF,0,0,9
2024-03-01 09:00:02,2024-03-01 09:00:02,0.000,2001:db8::1,2001:db8::2,5353,53,UDP,........,0,0,1
2024-03-01 09:00:03,2024-03-01 09:00:04,1.000,192.0.2.1,192.0.2.9,0,771,ICMP,........,0,0,2
2024-03-01 09:00:00,2024-03-01 09:01:30,90.000,192.0.2.1,192.0.2.9,5004,5004,UDP,........,0,184,4500
Summary
flows,bytes,packets,avg_bps,avg_pps,avg_bpp
4,900000,4512,80000,50,199
"""
NFDUMP_CSV = """\
firstSeen,duration,proto,srcAddr,srcPort,dstAddr,dstPort,packets,bytes,flows
2024-03-01 09:00:01.000,0.250,6,192.0.2.1,40000,192.0.2.9,443,9,900,1
2024-03-01 09:00:02.000,0.000,17,2001:db8::1,5353,2001:db8::2,53,1,80,1
2024-03-01 09:00:03.000,1.000,1,192.0.2.1,0,192.0.2.9,3.3,2,168,1
2024-03-01 09:00:00.000,90.000,17,192.0.2.1,5004,192.0.2.9,5004,4500,900000,1
"""
NFDUMP_FAST_CSV = """\
cnt,af,firstSeen,lastSeen,proto,srcAddr,srcPort,dstAddr,dstPort,srcTos,packets
1,2,1709283601000,1709283601250,6,192.0.2.1,40000,192.0.2.9,443,0,9
2,10,1709283602000,1709283602000,17,2001:db8::1,5353,2001:db8::2,53,0,1
3,2,1709283603000,1709283604000,1,192.0.2.1,0,192.0.2.9,771,0,2
4,2,1709283600000,1709283690000,17,192.0.2.1,5004,192.0.2.9,5004,184,4500
"""
NFDUMP_JSON = """[
{"first": "2024-03-01T09:00:01.000", "last": "2024-03-01T09:00:01.250", "proto": 6, "src_tos": 0,
 "src_port": 40000, "dst_port": 443, "src4_addr": "192.0.2.1", "dst4_addr": "192.0.2.9"},
{"first": "2024-03-01T09:00:02.000", "last": "2024-03-01T09:00:02.000", "proto": 17, "src_tos": 0,
 "src_port": 5353, "dst_port": 53, "src6_addr": "2001:db8::1", "dst6_addr": "2001:db8::2"},
{"first": "2024-03-01T09:00:03.000", "last": "2024-03-01T09:00:04.000", "proto": 1, "src_tos": 0,
 "icmp_type": 3, "icmp_code": 3, "src4_addr": "192.0.2.1", "dst4_addr": "192.0.2.9"},
{"first": "2024-03-01T09:00:00.000", "last": "2024-03-01T09:01:30.000", "proto": 17, "src_tos": 184,
 "src_port": 5004, "dst_port": 5004, "src4_addr": "192.0.2.1", "dst4_addr": "192.0.2.9"}]
"""
PMACCT = """\
CLASS,SRC_IP,DST_IP,SRC_PORT,DST_PORT,PROTOCOL,TOS,TIMESTAMP_START,TIMESTAMP_END
TLS,192.0.2.1,192.0.2.9,40000,443,tcp,0,2024-03-01 09:00:01.000000,2024-03-01 09:00:01.250000
DNS,2001:db8::1,2001:db8::2,5353,53,udp,0,2024-03-01 09:00:02.000000,2024-03-01 09:00:02.000000
ICMP,192.0.2.1,192.0.2.9,0,0,icmp,0,2024-03-01 09:00:03.000000,2024-03-01 09:00:04.000000
RTP,192.0.2.1,192.0.2.9,5004,5004,udp,185,2024-03-01 09:00:00.000000,2024-03-01 09:01:30.000000
"""
ZEEK_LOG = """\
#separator|\\x09
#unset_field -
#fields ts uid id.orig_h id.orig_p id.resp_h id.resp_p proto service duration
#types time string addr port addr port enum string interval
1709283601.000000 Ca 192.0.2.1 40000 192.0.2.9 443 tcp ssl 0.250000
1709283602.000000 Cb 2001:db8::1 5353 2001:db8::2 53 udp dns -
1709283603.000000 Cc 192.0.2.1 3 192.0.2.9 3 icmp - 1.000000
1709283600.000000 Cd 192.0.2.1 5004 192.0.2.9 5004 udp - 90.000000
#close 2024-03-01-10-00-00
""".replace(" ", "\t").replace("|", " ")
ZEEK_JSON = """\
{"ts":1709283602.0,"id.orig_h":"2001:db8::1","id.resp_p":53,"proto":"udp"}
{"ts":1709283601.0,"id.orig_h":"192.0.2.1","id.resp_p":443,"proto":"tcp","duration":0.25}
{"ts":1709283603.0,"id.orig_h":"192.0.2.1","id.resp_p":3,"proto":"icmp","duration":1.0}
{"ts":1709283600.0,"id.orig_h":"192.0.2.1","id.resp_p":5004,"ip_proto":17,"duration":90.0}
"""
OTHERS = [(1, 0.25, "web"), (2, 0, "lab"), (3, 1, "bulk")]
TUPLES = "start,duration,src_ip,src_port,dst_ip,dst_port,protocol\n"
BY_PORT = pool_of(ClassConfig("web", dst_ports=(443,)), ClassConfig("bulk"))


@pytest.mark.parametrize("export", [NFDUMP_OLD_CSV, NFDUMP_FAST_CSV, NFDUMP_JSON, PMACCT])
def test_an_export_is_classed_by_the_pools_rules(read, export):
    assert read(export, MATCHED) == [(0, 90, "voice"), *OTHERS]


@pytest.mark.parametrize("export", [NFDUMP_CSV, ZEEK_LOG, ZEEK_JSON])
def test_an_export_without_tos_says_which_class_it_cannot_match(read, export):
    assert read(export, MATCHED) == [(0, 90, "bulk"), *OTHERS]
    assert "No flow can match class 'voice': the trace has no dscp." in read.notes


def test_a_missing_field_is_not_taken_for_zero(read):
    pool = pool_of(ClassConfig("plain", dscp=(0,)), *BY_PORT.classes)
    assert [name for _, _, name in read(NFDUMP_CSV, pool)] == ["bulk", "web", "bulk", "bulk"]


def test_an_export_with_nothing_to_match_on_is_refused(refusal):
    message = refusal(NFDUMP_CSV, pool_of(MATCHED.classes[0], ClassConfig("bulk")))
    assert "has no dscp" in message
    assert "-o csv-fast" in message


def test_zeek_logs_may_be_joined_and_their_unset_durations_are_counted(read):
    assert len(read(ZEEK_LOG * 2, BY_PORT)) == 8
    assert read.notes == ("2 of 8 records have no duration, and count as 0 s.",)


@pytest.mark.parametrize(
    ("export", "cause"),
    [
        (NFDUMP_OLD_CSV + "and,more,,,,,,,,,,\n", "line 9: ts 'and'"),
        (ZEEK_LOG.replace("1709283603.000000", "#REF!"), "line 7: ts '#REF!'"),
        (PMACCT.replace("2001:db8::1", "2001:db8::g"), "line 3: SRC_IP: '2001:db8::g' is not an"),
        (PMACCT.replace(",185,", ",256,"), "line 5: TOS: '256' is not a ToS byte"),
        (NFDUMP_CSV.replace(",443,", ",70000,"), "line 2: dstPort: '70000' is not a port"),
        ("ts,td,dp\n45352.375,1,443", "line 2: ts '45352.375' is not a date"),
    ],
)
def test_a_bad_record_is_named_in_the_exports_own_words(refusal, export, cause):
    assert cause in refusal(export, MATCHED)


def test_a_named_class_overrides_the_rules(read):
    trace = "start,duration,class,dscp\n0,1,bulk,EF\n1,1,,EF\n2,1,,4.6E+01\n3,1,,0"
    assert [name for _, _, name in read(trace, MATCHED)] == ["bulk", "voice", "voice", "bulk"]


def test_merging_joins_directions_and_timeout_splits(read):
    trace = TUPLES + (
        "0,60,10.0.0.9,443,10.0.0.1,40000,tcp\n"  # the reply is listed first
        "0,59,10.0.0.1,40000,10.0.0.9,443,tcp\n"
        "65,35,10.0.0.1,40000,10.0.0.9,443,tcp\n"
        "1,1,10.0.0.1,40000,10.0.0.9,443,udp\n"
        "106,1,10.0.0.1,40000,10.0.0.9,443,tcp\n"
    )
    assert len(read(trace, BY_PORT)) == 5
    assert read(trace, BY_PORT, merge=5) == [(0, 100, "web"), (1, 1, "web"), (106, 1, "web")]
    assert read.notes == ("Merged 5 records into 3 flows.",)


def test_merging_agrees_with_a_plain_model(read):
    draw = random.Random(1)
    ends = [f"10.0.0.{host},{port}" for host in (1, 2) for port in (1, 2)]
    records = [(draw.randrange(900), draw.randrange(20), *draw.sample(ends, 2)) for _ in range(300)]
    spans, latest = [], {}
    for start, hold, *pair in sorted(records):
        span = latest.get(frozenset(pair))
        if span is None or start > span[1] + 3:
            span = latest[frozenset(pair)] = [start, start]
            spans.append(span)
        span[1] = max(span[1], start + hold)
    trace = TUPLES + "".join("{},{},{},{},6\n".format(*record) for record in records)
    merged = sorted((start, hold) for start, hold, _ in read(trace, BY_PORT, merge=3))
    assert merged == sorted((start - spans[0][0], end - start) for start, end in spans)


def test_merging_needs_the_five_tuple(refusal):
    assert "to merge by" in refusal("start,duration,class\n0,1,bulk", merge=1)
