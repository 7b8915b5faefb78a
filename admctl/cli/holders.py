"""`admctl flows --top`: who holds the slots."""

from enum import StrEnum
from typing import TYPE_CHECKING

from admctl.cli import terminal
from admctl.core import wording

if TYPE_CHECKING:
    from admctl.v1.admission_pb2 import Holder, ListHoldersResponse


class Grouping(StrEnum):
    SOURCE = "source"
    CLASS = "class"
    OWNER = "owner"


def show(reply: "ListHoldersResponse", by: Grouping, as_json: bool) -> None:
    from admctl.net.proto_json import to_dict

    if as_json:
        terminal.print_json(to_dict(reply))
        return
    if reply.holders:
        headers = (by.capitalize(), "Slots", "Flows", "Share", "Oldest")
        terminal.print_columns(headers, map(_row, reply.holders), left=(0,))
    hidden = reply.holder_count - len(reply.holders)
    terminal.say(
        f"{reply.slots:,} of {wording.count(reply.capacity, 'slot')} in "
        f"{wording.count(reply.flows, 'flow')}"
        + (f"; {hidden:,} more not shown." if hidden else ".")
    )


def _row(holder: "Holder") -> tuple[str, ...]:
    return (
        f"tenant {holder.name}" if holder.is_tenant else holder.name or "(none)",
        f"{holder.slots:,}",
        f"{holder.flows:,}",
        wording.percent(holder.share),
        wording.duration(holder.oldest_seconds),
    )
