"""What each flow collector calls its columns. A new format is one more row."""

import re
from collections.abc import Iterable
from typing import NamedTuple

FIELDS = (
    *("start", "duration", "end", "class"),
    *("src_ip", "dst_ip", "src_port", "dst_port", "protocol", "dscp", "tos"),
)


class Format(NamedTuple):
    name: str
    names: tuple[str, ...]  # for each of FIELDS, its columns; the first with a value counts
    time_unit_us: int = 1_000_000  # of a start or an end that is a number
    since_1970: bool = False  # such a number is a date
    one_way: bool = False  # it writes a record for each direction
    unset: tuple[str, ...] = ()  # what it writes for no value
    omits_zero_duration: bool = False
    remarks: str = "false"  # SQL: the rows that are not flows

    def columns(self, header: Iterable[str]) -> dict[str, list[str]]:
        """For each field that a file has, the columns that hold it."""
        header = list(header)
        found = {
            field: [
                column
                for name in names.split()
                for column in header
                if _bare(column) == _bare(name)
            ]
            for field, names in zip(FIELDS, self.names, strict=True)
        }
        return {field: columns for field, columns in found.items() if columns}


def _row(text: str) -> tuple[str, ...]:
    return tuple(text.split("|"))


# The three lines that nfdump closes with: a title, column names and totals.
_NFDUMP_SUMMARY = """
    lower(start) IN ('summary', 'flows')
    OR rowid IN (SELECT rowid + 1 FROM cells WHERE lower(start) = 'flows')
"""
_ZEEK_COMMENTS = "start SIMILAR TO '#(.*separator|.*_field|path|open|fields|types|close).*'"

FORMATS = (
    Format(
        "plain",
        _row(
            "start start_time | duration | end end_time | class traffic_class"
            "| src_ip | dst_ip | src_port | dst_port | protocol proto | dscp | tos"
        ),
    ),
    Format(
        "nfdump",
        _row("ts | td | te | | sa | da | sp | dp | pr | | stos"),
        since_1970=True,
        one_way=True,
        remarks=_NFDUMP_SUMMARY,
    ),
    Format(
        "nfdump",
        _row(
            "firstSeen | duration | lastSeen |"
            "| srcAddr | dstAddr | srcPort | dstPort | proto | | srcTos tos"
        ),
        time_unit_us=1000,
        since_1970=True,
        one_way=True,
        remarks=_NFDUMP_SUMMARY,
    ),
    Format(
        "nfdump",
        _row(
            "first t_first | | last t_last |"
            "| src4_addr src6_addr | dst4_addr dst6_addr | src_port | dst_port | proto | | src_tos"
        ),
        since_1970=True,
        one_way=True,
    ),
    Format(
        "pmacct",
        _row(
            "timestamp_start | | timestamp_end | | src_ip ip_src | dst_ip ip_dst"
            "| src_port port_src | dst_port port_dst | protocol ip_proto | | tos"
        ),
        since_1970=True,
        one_way=True,
    ),
    Format(
        "Zeek",
        _row(
            "ts | duration | || id.orig_h | id.resp_h | id.orig_p | id.resp_p | ip_proto proto | |"
        ),
        unset=("-", "unknown_transport"),
        omits_zero_duration=True,
        remarks=_ZEEK_COMMENTS,
    ),
)


def format_of(header: Iterable[str]) -> Format | None:
    """The format that accounts for most of these columns."""
    header = list(header)
    found = [(each, each.columns(header).keys()) for each in FORMATS]
    timed = [pair for pair in found if "start" in pair[1] and {"duration", "end"} & pair[1]]
    return max(timed, key=lambda pair: len(pair[1]))[0] if timed else None


def _bare(name: str) -> str:
    """`Start Time (s)` and `start_time` are one name."""
    return re.sub(r"[(\[](s|secs?|seconds)[)\]]|[\W_]", "", name.casefold())
