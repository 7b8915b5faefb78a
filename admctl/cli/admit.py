from typing import Annotated

from typer import Option

from admctl.cli import options, terminal
from admctl.config.names import dscp_number
from admctl.core import wording
from admctl.events import Cause, Outcome

_VERDICTS = {
    Outcome.ADMITTED: "Admitted",
    Outcome.RENEWED: "Already admitted, so renewed",
    Outcome.REJECTED_RESERVED: "Rejected",
    Outcome.REJECTED_FULL: "Rejected",
    Outcome.SHADOW_REJECTED: "Let through by shadow mode, with no slot",
}
_REASONS = {
    Cause.NONE: "",
    Cause.FULL: ", as too few slots are free",
    Cause.MAX_SLOTS: ", as its class would be over max_slots",
    Cause.MAX_PER_SOURCE: ", as its source would be over max_per_source",
    Cause.LIMIT: ", as the free slots are kept for other classes",
    Cause.FAIR_SHARE: ", as fair_share keeps the free slots for other sources",
    Cause.MIN_SLOTS: ", as the free slots are promised to other classes by min_slots",
}


@options.with_connection
def admit(
    connection: options.ConnectionOptions,
    source: options.Source = "",
    destination: options.Destination = "",
    protocol: options.Protocol = "",
    id_: options.FlowId = 0,
    flow_key: options.FlowKey = "",
    dscp: Annotated[str, Option(metavar="NAME", help="EF, AF41... or a number.")] = "0",
    traffic_class: options.TrafficClass = "",
    size: Annotated[
        int,
        Option(
            min=0,
            max=2**32 - 1,
            metavar="SLOTS",
            help="The slots that it takes; a live flow is resized. [default: its class's size]",
            show_default=False,
        ),
    ] = 0,
    tenant: options.Tenant = "",
    owner: options.Owner = "",
    pool: options.Pool = "",
    as_json: terminal.AsJson = False,
) -> None:
    """Ask for slots for one flow."""
    from admctl.cli.connection import TIMEOUT_SECONDS, connect
    from admctl.cli.endpoints import parse_flow
    from admctl.net.proto_json import to_dict
    from admctl.v1.admission_pb2 import AdmitRequest

    request = AdmitRequest(
        pool=pool,
        flow=parse_flow(source, destination, protocol, id_, flow_key),
        dscp=dscp_number(dscp),
        traffic_class=traffic_class,
        size=size,
        tenant=tenant,
        owner=owner,
    )
    with connect(connection) as daemon:
        reply = daemon.Admit(request, timeout=TIMEOUT_SECONDS)
    if as_json:
        terminal.print_json(to_dict(reply))
        return
    holds_slot = reply.outcome in (Outcome.ADMITTED, Outcome.RENEWED)
    lease = f", lease {wording.duration(reply.lease_seconds)}" if holds_slot else ""
    terminal.say(
        f"{_VERDICTS[reply.outcome]}{_REASONS[reply.cause]}: class {reply.traffic_class}, "
        f"occupancy {reply.occupancy:,}, limit {reply.limit:,}{lease}."
    )
