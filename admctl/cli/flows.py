from typing import TYPE_CHECKING, Annotated

from typer import Option

from admctl.cli import holders, options, terminal
from admctl.core import wording
from admctl.core.errors import BadRequest

if TYPE_CHECKING:
    from admctl.v1.admission_pb2 import ListFlowsRequest, LiveFlow
    from admctl.v1.admission_pb2_grpc import AdmissionStub

_HEADERS = (
    "Source",
    "Destination",
    "Protocol",
    "Class",
    "Owner",
    "Tenant",
    "Id",
    "Slots",
    "Age",
    "Idle",
)


@options.with_connection
def flows(
    connection: options.ConnectionOptions,
    source: options.Source = "",
    destination: options.Destination = "",
    protocol: options.Protocol = "",
    id_: options.FlowId = 0,
    flow_key: options.FlowKey = "",
    traffic_class: options.TrafficClass = "",
    tenant: options.Tenant = "",
    owner: options.Owner = "",
    idle: Annotated[
        float, Option(min=0, metavar="SECONDS", help="Not heard of for at least so long.")
    ] = 0,
    most: Annotated[
        int | None,
        Option(
            min=0,
            max=2**32 - 1,
            metavar="N",
            help="List at most so many; 0 is all. [default: 100, or 20 with --top]",
        ),
    ] = None,
    top: Annotated[
        holders.Grouping | None, Option(help="Add them up, and list who holds the most slots.")
    ] = None,
    free: Annotated[bool, Option("--free", help="Free the slots of all that match.")] = False,
    all_: Annotated[bool, Option("--all", help="Let --free go with no filter.")] = False,
    pool: options.Pool = "",
    as_json: terminal.AsJson = False,
) -> None:
    """List live flows, say who holds the most, or free stuck ones. Each filter given must match."""
    from admctl.cli.connection import connect
    from admctl.cli.endpoints import parse_flow
    from admctl.v1 import admission_pb2 as pb

    if free and (top or most is not None):
        raise BadRequest(
            "--free frees every flow that matches, so it does not take --most or --top."
        )
    wanted = pb.FlowFilter(
        tenant=tenant,
        owner=owner,
        traffic_class=traffic_class,
        idle_seconds=idle,
        flow=parse_flow(source, destination, protocol, id_, flow_key),
    )
    with connect(connection) as daemon:
        if top:
            by, most = f"GROUPING_{top.name}", 20 if most is None else most
            request = pb.ListHoldersRequest(pool=pool, filter=wanted, by=by, most=most)
            holders.show(daemon.ListHolders(request), top, as_json)
            return
        if not free:
            most = 100 if most is None and not all_ else most
            _list(daemon, pb.ListFlowsRequest(pool=pool, filter=wanted, most=most), as_json)
            return
        freed = daemon.FreeFlows(pb.FreeFlowsRequest(pool=pool, filter=wanted, all=all_)).freed
    if as_json:
        terminal.print_json({"freed": freed})
    else:
        terminal.say(f"Freed {wording.count(freed, 'flow')}.")


def _list(daemon: "AdmissionStub", request: "ListFlowsRequest", as_json: bool) -> None:
    from admctl.net.proto_json import to_dict

    found: list[LiveFlow] = []
    with terminal.progress("Listing", None):
        for page in daemon.ListFlows(request):
            found.extend(page.flows)
    if as_json:
        terminal.print_json({"matched": page.matched, "flows": [to_dict(each) for each in found]})
        return
    if found:
        found.sort(key=lambda each: -each.idle_seconds)
        terminal.print_columns(_HEADERS, map(_row, found), left=range(6))
    shown = f"; {len(found):,} shown (--most 0 lists all)" if len(found) < page.matched else ""
    terminal.say(f"{wording.count(page.matched, 'flow')}{shown}.")


def _row(live: "LiveFlow") -> tuple[str, ...]:
    from admctl.cli.endpoints import endpoint, protocol_name

    flow = live.flow
    return (
        endpoint(flow.src_ip, flow.src_port),
        endpoint(flow.dst_ip, flow.dst_port),
        protocol_name(flow.protocol),
        live.traffic_class,
        live.owner,
        live.tenant,
        str(flow.id or ""),
        f"{live.size:,}",
        wording.duration(live.age_seconds),
        wording.duration(live.idle_seconds),
    )
