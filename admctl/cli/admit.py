from typing import TYPE_CHECKING, Annotated

from typer import Option

from admctl.cli import options, terminal
from admctl.config.names import dscp_number
from admctl.core import wording
from admctl.events import Cause, Outcome

if TYPE_CHECKING:
    from admctl.v1.admission_pb2 import AdmitRequest, AdmitResponse
    from admctl.v1.admission_pb2_grpc import AdmissionStub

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
    wait_seconds: Annotated[
        float,
        Option(
            "--wait",
            "--wait-seconds",
            min=0,
            metavar="SECONDS",
            help="Wait so long for a slot, or for its class's max_wait_seconds if that is less.",
            show_default=False,
        ),
    ] = 0,
    tenant: options.Tenant = "",
    owner: options.Owner = "",
    pool: options.Pool = "",
    as_json: terminal.AsJson = False,
) -> None:
    """Ask for slots for one flow."""
    from admctl.cli.connection import TIMEOUT_SECONDS, open_channel
    from admctl.cli.endpoints import parse_flow
    from admctl.cli.held_call import admit_waiting
    from admctl.net.proto_json import to_dict
    from admctl.v1.admission_pb2 import AdmitRequest
    from admctl.v1.admission_pb2_grpc import AdmissionStub

    request = AdmitRequest(
        pool=pool,
        flow=parse_flow(source, destination, protocol, id_, flow_key),
        dscp=dscp_number(dscp),
        traffic_class=traffic_class,
        size=size,
        tenant=tenant,
        owner=owner,
        wait_seconds=wait_seconds,
    )
    with open_channel(connection) as leader:
        daemon = AdmissionStub(leader)
        if wait_seconds:
            reply = admit_waiting(leader, request)
        else:
            reply = daemon.Admit(request, timeout=TIMEOUT_SECONDS)
        if as_json:
            terminal.print_json(to_dict(reply))
        else:
            terminal.say(_sentence(reply, _reason(daemon, request, reply)))


def _reason(daemon: "AdmissionStub", request: "AdmitRequest", reply: "AdmitResponse") -> str:
    """A flow that fits its limit is refused by that name too, if it would overtake waiting ones."""
    from admctl.cli.connection import TIMEOUT_SECONDS
    from admctl.v1.admission_pb2 import GetStatusRequest

    if Cause(reply.cause) is Cause.LIMIT and reply.occupancy < reply.limit:
        status = daemon.GetStatus(GetStatusRequest(pool=request.pool), timeout=TIMEOUT_SECONDS)
        sizes = {each.name: each.size for each in status.classes}
        size = request.size or sizes.get(reply.traffic_class, 1)
        if status.wait_bucket_seconds and reply.occupancy + size <= reply.limit:
            return ", as flows are waiting ahead of it"
    return _REASONS[Cause(reply.cause)]


def _sentence(reply: "AdmitResponse", reason: str) -> str:
    holds_slot = Outcome(reply.outcome) in (Outcome.ADMITTED, Outcome.RENEWED)
    lease = f", lease {wording.duration(reply.lease_seconds)}" if holds_slot else ""
    waited = (
        f" after waiting {wording.duration(seconds)}" if (seconds := reply.waited_seconds) else ""
    )
    return (
        f"{_VERDICTS[Outcome(reply.outcome)]}{waited}{reason}: class {reply.traffic_class}, "
        f"occupancy {reply.occupancy:,}, limit {reply.limit:,}{lease}."
    )
