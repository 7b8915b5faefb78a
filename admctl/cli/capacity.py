from typing import Annotated

from typer import Argument, Option

from admctl.cli import options, terminal
from admctl.core import wording


@options.with_connection
def capacity(
    connection: options.ConnectionOptions,
    slots: Annotated[
        int | None, Argument(min=1, max=10**9, metavar="[N]", help="The new capacity.")
    ] = None,
    reset: Annotated[
        bool, Option("--reset", help="Go back to what the file, or the backends, give.")
    ] = False,
    reason: options.Reason = "",
    pool: options.Pool = "",
    as_json: terminal.AsJson = False,
) -> None:
    """Show or set a pool's capacity. No live flow is ended, and it survives a restart."""
    from admctl.cli.connection import TIMEOUT_SECONDS, connect
    from admctl.net.proto_json import to_dict
    from admctl.v1 import admission_pb2 as pb

    with connect(connection) as daemon:
        if slots or reset:
            change = pb.SetCapacityRequest(pool=pool, capacity=slots, reset=reset, reason=reason)
            reply = daemon.SetCapacity(change, timeout=TIMEOUT_SECONDS)
        else:
            status = daemon.GetStatus(pb.GetStatusRequest(pool=pool), timeout=TIMEOUT_SECONDS)
            fields = pb.SetCapacityResponse.DESCRIPTOR.fields_by_name
            reply = pb.SetCapacityResponse(**{name: getattr(status, name) for name in fields})
    if as_json:
        terminal.print_json(to_dict(reply))
        return
    terminal.say(
        f"Pool {reply.pool} has {wording.count(reply.capacity, 'slot')}, "
        f"{wording.CAPACITY_SOURCES[reply.capacity_source]}; {reply.occupancy:,} in use."
    )
