"""`admctl flows --top`: who holds the slots."""

from enum import StrEnum
from typing import TYPE_CHECKING

from admctl import terminal

if TYPE_CHECKING:
    from admctl.v1.admission_pb2 import Holder, ListHoldersResponse


class Grouping(StrEnum):
    SOURCE = "source"
    CLASS = "class"
    OWNER = "owner"


def show(reply: "ListHoldersResponse", by: Grouping, as_json: bool) -> None:
    from admctl.plain import plain

    if as_json:
        terminal.print_json(plain(reply))
        return
    if reply.holders:
        headers = (by.capitalize(), "Slots", "Flows", "Share", "Oldest")
        terminal.print_columns(headers, map(_row, reply.holders), left=(0,))
    hidden = reply.holder_count - len(reply.holders)
    terminal.say(
        f"{reply.slots:,} of {terminal.count(reply.capacity, 'slot')} in "
        f"{terminal.count(reply.flows, 'flow')}"
        + (f"; {hidden:,} more not shown." if hidden else ".")
    )


def _row(holder: "Holder") -> tuple[str, ...]:
    return (
        f"tenant {holder.name}" if holder.is_tenant else holder.name or "(none)",
        f"{holder.slots:,}",
        f"{holder.flows:,}",
        terminal.percent(holder.share),
        terminal.duration(holder.oldest_seconds),
    )
