"""What a row of the table of formats holds, and the row of the plain trace."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

Gateway = Literal["http", "sip", "router", ""]


class Format(NamedTuple):
    """In the SQL here, each field is a column of text, which is NULL where a cell is unset.

    A format may name fields of its own, such as `kind`, for its SQL to use.
    """

    name: str
    names: Mapping[str, str]  # for each field, its columns; the first with a value counts
    gateway: Gateway = ""  # the kind of gateway whose traffic it records

    # How it is recognised.
    marks: str = ""  # columns that are peculiar to it: "a b | c" is both a and b, or else c
    only_json: bool = False
    headers: tuple[str, ...] = ()  # the columns of files that have no header, shortest first
    signature: Mapping[str, str] = {}  # by column, patterns that a row of such a file matches
    pieces: tuple[tuple[int, str], ...] = ()  # of a text log: see `text_logs`
    cut_at: str = '"'  # what separates those pieces
    clients_own: tuple[tuple[int, str], ...] = ()  # pieces that may hold quotes, and what follows

    # How its cells are read.
    units: Mapping[str, str] = {}  # of the times that are not in seconds
    duration_unit: str = ""  # SQL over all rows, where the unit varies; NULL if it is in doubt
    is_generic: bool = False  # anything may have written it, so seconds are only a guess
    since_1970: bool = False  # a numeric start is Unix time
    unset: tuple[str, ...] = ()  # what it writes for no value
    repair: tuple[str, str] | None = None  # a pattern for its broken quoting, and the replacement
    derived: Mapping[str, str] = {}  # by field, SQL for its value from the fields as written
    comments: str = "false"  # SQL: the rows that are not records
    others: tuple[str, str] = ("false", "")  # SQL for the records that are no flows, and why not
    interim: str = ""  # SQL: the `last` record with the same derived `stream` replaces this one
    omits_zero_duration: bool = False
    may_hold_dscp_as_tos: bool = False
    ipip: int = 4  # the protocol that it calls ipip

    # What its users are told.
    merging_joins: str = ""  # the records that it writes for one flow, in words
    caution: tuple[str, str] = ("false", "")  # SQL over all rows, and what to say if it holds
    hints: Mapping[str, str] = {}  # by field, what to do if it is missing or cannot be read

    def speaks_of(self, field: str) -> bool:
        """Whether a field of its own is still needed once the others are derived."""
        later = (self.duration_unit, self.others[0], self.interim, self.caution[0])
        return any(field in sql for sql in later) or field == "stream"


OTHER_KINDS = "of other kinds"


def names(text: str) -> dict[str, str]:
    """From "start: ts first | end: last"."""
    pairs = (part.split(":") for part in text.split("|"))
    return {field.strip(): columns for field, columns in pairs}


PLAIN = Format(
    "a plain trace",
    names(
        "start: start start_time timestamp_start | end: end end_time timestamp_end"
        "| duration: duration | class: class traffic_class | size: size_slots | tenant: tenant"
        "| src_ip: src_ip | dst_ip: dst_ip | src_port: src_port | dst_port: dst_port"
        "| protocol: protocol proto | dscp: dscp | tos: tos | path: path number"
    ),
    is_generic=True,
)
