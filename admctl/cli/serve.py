from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option


class Clock(StrEnum):
    WALL = "wall"
    EVENTS = "events"


class Transport(StrEnum):
    NGH2 = "ngh2"
    GRPCIO = "grpcio"


def serve(
    config: Annotated[
        Path | None, Option(help="A TOML file. Without one: one pool of DSCP classes.")
    ] = None,
    listen: Annotated[
        str | None, Option(metavar="ADDRESS", help="HOST:PORT or unix:PATH for gRPC.")
    ] = None,
    http: Annotated[
        str | None, Option(metavar="ADDRESS", help="HOST:PORT for metrics and the status page.")
    ] = None,
    api: Annotated[
        str | None, Option(metavar="ADDRESS", help="HOST:PORT or unix:PATH for the JSON calls.")
    ] = None,
    state_dir: Annotated[
        Path | None, Option(help="Where flows and learning survive a restart.")
    ] = None,
    no_state: Annotated[bool, Option("--no-state", help="Keep nothing on disk.")] = False,
    standby: Annotated[
        bool,
        Option("--standby", help="Wait for the daemon that has the state folder, and take over."),
    ] = False,
    clock: Annotated[
        Clock, Option(help="With `events`, time is what the events say it is.")
    ] = Clock.WALL,
    insecure: Annotated[bool, Option("--insecure", help="Allow any address, without TLS.")] = False,
    public_http: Annotated[
        bool, Option("--public-http", help="Allow the read-only HTTP port off loopback.")
    ] = False,
    public_socket: Annotated[
        bool, Option("--public-socket", help="Let anyone who can reach a unix socket use it.")
    ] = False,
    transport: Annotated[
        Transport, Option(help="What serves gRPC. `grpcio` is the reference, and far slower.")
    ] = Transport.NGH2,
    as_json: Annotated[
        bool, Option("--json", help="Log JSON, and print the addresses as one JSON object.")
    ] = False,
) -> None:
    """Run the daemon."""
    from admctl.config import DEFAULT_FILE
    from admctl.server.process import start
    from admctl.server.process.settings import Options

    options = Options(
        file=config or DEFAULT_FILE,
        listen=listen,
        http=http,
        api=api,
        clock=clock.value,
        state_dir=state_dir,
        no_state=no_state,
        standby=standby,
        insecure=insecure,
        public_http=public_http,
        public_socket=public_socket,
        transport=transport.value,
    )
    start.serve(options, as_json)
