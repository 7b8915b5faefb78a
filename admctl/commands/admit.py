from typing import Annotated

from typer import Option

from admctl import terminal
from admctl.commands import options
from admctl.config.names import dscp_number
from admctl.events import Outcome

_VERDICTS = {
    Outcome.ADMITTED: "Admitted",
    Outcome.RENEWED: "Already admitted, so renewed",
    Outcome.REJECTED_RESERVED: "Rejected, as the free slots are kept for other classes",
    Outcome.REJECTED_FULL: "Rejected, as no slot is free",
    Outcome.SHADOW_REJECTED: "Let through by shadow mode, with no slot",
}


@options.with_connection
def admit(
    connection: options.Connection,
    source: options.Source = "",
    destination: options.Destination = "",
    protocol: options.Protocol = "",
    id_: options.FlowId = 0,
    dscp: Annotated[str, Option(metavar="NAME", help="EF, AF41... or a number.")] = "0",
    traffic_class: options.TrafficClass = "",
    owner: options.Owner = "",
    pool: options.Pool = "",
    as_json: terminal.AsJson = False,
) -> None:
    """Ask for a slot for one flow."""
    from admctl.commands.connection import TIMEOUT_SECONDS, connect
    from admctl.commands.endpoints import parse_flow
    from admctl.plain import plain
    from admctl.v1.admission_pb2 import AdmitRequest

    request = AdmitRequest(
        pool=pool,
        flow=parse_flow(source, destination, protocol, id_),
        dscp=dscp_number(dscp),
        traffic_class=traffic_class,
        owner=owner,
    )
    with connect(connection) as daemon:
        reply = daemon.Admit(request, timeout=TIMEOUT_SECONDS)
    if as_json:
        terminal.print_json(plain(reply))
        return
    holds_slot = reply.outcome in (Outcome.ADMITTED, Outcome.RENEWED)
    lease = f", lease {terminal.duration(reply.lease_seconds)}" if holds_slot else ""
    terminal.say(
        f"{_VERDICTS[reply.outcome]}: class {reply.traffic_class}, "
        f"occupancy {reply.occupancy:,}, limit {reply.limit:,}{lease}."
    )
