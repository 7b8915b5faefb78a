from admctl.cli import options, terminal
from admctl.events import Outcome


@options.with_connection
def release(
    connection: options.ConnectionOptions,
    source: options.Source = "",
    destination: options.Destination = "",
    protocol: options.Protocol = "",
    id_: options.FlowId = 0,
    flow_key: options.FlowKey = "",
    pool: options.Pool = "",
    as_json: terminal.AsJson = False,
) -> None:
    """Give back one flow's slot."""
    from admctl.cli.connection import TIMEOUT_SECONDS, connect
    from admctl.cli.endpoints import parse_flow
    from admctl.net.proto_json import to_dict
    from admctl.v1.admission_pb2 import ReleaseRequest

    request = ReleaseRequest(
        pool=pool, flow=parse_flow(source, destination, protocol, id_, flow_key)
    )
    with connect(connection) as daemon:
        reply = daemon.Release(request, timeout=TIMEOUT_SECONDS)
    if as_json:
        terminal.print_json(to_dict(reply))
    elif reply.outcome == Outcome.RELEASED:
        terminal.say("Released.")
    else:
        terminal.say("That flow holds no slot, so nothing changed.")
