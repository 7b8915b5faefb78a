from typing import TYPE_CHECKING, Annotated

from typer import Argument

from admctl import terminal
from admctl.commands import options

if TYPE_CHECKING:
    from admctl.v1.admission_pb2 import Decision


@options.with_connection
def why(
    connection: options.ConnectionOptions,
    source: Annotated[
        str, Argument(help="A source address, a tenant or a flow's key.", show_default=False)
    ],
    pool: options.Pool = "",
    as_json: terminal.AsJson = False,
) -> None:
    """Explain a source's recent refusals, and say what would happen to it now."""
    from admctl.commands.connection import connect
    from admctl.plain import plain
    from admctl.v1 import admission_pb2 as pb

    with connect(connection) as daemon:
        reply = daemon.Explain(pb.ExplainRequest(pool=pool, source=source))
    if as_json:
        terminal.print_json(plain(reply))
        return
    held = f"{terminal.count(reply.slots, 'slot')} in {terminal.count(reply.flows, 'flow')}"
    terminal.say(f"{source} holds {held}.")
    terminal.say()
    if reply.refusals:
        terminal.say("Its latest refusals:")
        rows = (
            (f"{terminal.duration(each.age_seconds)} ago", _flow(each), *_row(each))
            for each in reply.refusals
        )
        terminal.show(terminal.table(("When", "Flow", "Class", "Answer", "Why"), rows, range(5)))
    else:
        terminal.say("No refusal of it is on record. The latest are kept until a restart.")
    terminal.say()
    terminal.say("A new flow of it, now:")
    terminal.show(terminal.table(("Class", "Answer", "Why"), map(_row, reply.now), range(3)))


def _flow(decision: "Decision") -> str:
    from admctl.commands.endpoints import endpoint

    flow = decision.flow
    ends = endpoint(flow.src_ip, flow.src_port), endpoint(flow.dst_ip, flow.dst_port)
    return (
        " ".join(filter(None, [decision.tenant, " to ".join(filter(None, ends))]))
        or f"id {flow.id}"
    )


def _row(decision: "Decision") -> tuple[str, str, str]:
    from admctl.events import Cause

    answer = f"refused: {Cause(decision.cause).name.lower()}" if decision.cause else "admitted"
    if decision.cause and decision.shadow:
        answer += " (shadow mode lets it through)"
    return decision.traffic_class, answer, decision.reason
