from typing import TYPE_CHECKING

from admctl import terminal
from admctl.commands import options
from admctl.events import MICROSECONDS

if TYPE_CHECKING:
    from admctl.v1.admission_pb2 import ClassStatus, GetStatusResponse

_HEADERS = ("Class", "Limit", "Live", "Admitted", "Rejected", "Blocked", "Arrivals/s", "Mean hold")


@options.with_connection
def status(
    connection: options.Connection,
    pool: options.Pool = "",
    as_json: terminal.AsJson = False,
) -> None:
    """Show a pool's limits and counts, and what its learner last did."""
    from admctl.commands.connection import TIMEOUT_SECONDS, connect
    from admctl.plain import plain
    from admctl.v1.admission_pb2 import GetStatusRequest

    with connect(connection) as daemon:
        reply = daemon.GetStatus(GetStatusRequest(pool=pool), timeout=TIMEOUT_SECONDS)
    if as_json:
        limits = {each.name: each.limit for each in reply.classes}
        terminal.print_json(plain(reply) | {"limits": limits})
        return
    terminal.say(
        f"Pool {reply.pool}: {reply.occupancy:,} of {reply.capacity:,} slots in use, "
        f"leases of {terminal.duration(reply.lease_seconds)}, {reply.clock} clock."
    )
    terminal.say()
    terminal.show(terminal.table(_HEADERS, map(_row, reply.classes)))
    terminal.say()
    for sentence in [*_learning(reply), *_remarks(reply)]:
        terminal.say(sentence)


def _row(each: "ClassStatus") -> tuple[object, ...]:
    asked, rate = each.admitted + each.rejected, each.arrival_rate
    rate_text = f"{rate:,.0f}" if rate >= 100 else f"{rate:.3g}"
    return (
        each.name,
        each.limit,
        each.live,
        each.admitted,
        each.rejected,
        f"{each.rejected / asked:.1%}" if asked else "-",
        rate_text if each.HasField("arrival_rate") else "-",
        terminal.duration(each.mean_hold_seconds) if each.HasField("mean_hold_seconds") else "-",
    )


def _learning(reply: "GetStatusResponse") -> list[str]:
    learner, change = reply.learner, reply.learner.last_change
    state = "frozen" if learner.frozen else terminal.count(learner.steps, "step")
    sentences = [f"Learner {learner.name} ({state}): {learner.reason}"]
    if change.reason != learner.reason:
        ago = terminal.duration((reply.time_us - change.time_us) / MICROSECONDS)
        sentences.append(f"Last change, {ago} ago: {change.reason}")
    if learner.HasField("gain"):
        sentences.append(f"Estimated gain over no control: {learner.gain:+.1%}.")
    return sentences


def _remarks(reply: "GetStatusResponse") -> list[str]:
    remarks = []
    if reply.shadow:
        remarks.append("Shadow mode is on: flows counted as rejected were let through.")
    if reply.expired:
        remarks.append(f"{terminal.count(reply.expired, 'lease')} ran out with no release.")
    if others := [name for name in reply.pools if name != reply.pool]:
        remarks.append(f"Other pools (--pool): {', '.join(others)}.")
    return remarks + [f"Problem: {problem}" for problem in reply.problems]
