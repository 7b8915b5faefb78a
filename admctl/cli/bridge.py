import socket
import sys
from typing import TYPE_CHECKING, Annotated

from typer import Option

from admctl.cli import terminal
from admctl.cli.options import ConnectionOptions, Pool, with_connection
from admctl.net import addresses

if TYPE_CHECKING:
    from admctl.bridges.netfilter.rules import Rules
    from admctl.client.link import Route

app = terminal.new_app("Put a gateway that cannot call the daemon under admission control.")


@app.command()
@with_connection
def netfilter(
    connection: ConnectionOptions,
    pool: Pool = "",
    print_rules: Annotated[
        bool, Option("--print-rules", help="Print the firewall rules that it needs, and exit.")
    ] = False,
    print_removal: Annotated[
        bool, Option("--print-removal", help="Print the commands that remove them, and exit.")
    ] = False,
    interface: Annotated[
        str | None, Option(help="For the rules: guard only connections that leave by this one.")
    ] = None,
    queue: Annotated[int, Option(min=0, max=65535, help="The first class's NFQUEUE.")] = 0,
    mark_shift: Annotated[
        int, Option(min=0, max=25, help="The lowest of the 7 connection-mark bits it may use.")
    ] = 24,
    fail_open: Annotated[
        bool, Option("--fail-open/--fail-closed", help="Pass or drop what cannot be decided.")
    ] = True,
    timeout_seconds: Annotated[
        float, Option(min=0.001, max=60, help="How long a packet may wait for the daemon.")
    ] = 1.0,
    owner: Annotated[
        str | None, Option(help="This router's name to the daemon. By default HOSTNAME/QUEUE.")
    ] = None,
    http: Annotated[
        str | None, Option(metavar="ADDRESS", help="HOST:PORT for the bridge's own metrics.")
    ] = None,
    as_json: Annotated[
        bool, Option("--json", help="Log JSON, or print the rules as JSON.")
    ] = False,
) -> None:
    """Guard the connections that this Linux machine forwards. It needs the rules that it prints."""
    from admctl.bridges.netfilter.rules import Rules
    from admctl.client.leader import Targets
    from admctl.client.link import Route

    rules = Rules(queue, mark_shift, fail_open, interface)
    if print_rules or print_removal:
        script = rules.removal_script() if print_removal else rules.script()
        if as_json:
            terminal.print_json({"script": script})
        else:
            print(script)
        return
    owner = owner or f"{socket.gethostname()}/{queue}"
    _run(Route(Targets(*connection), pool, owner, timeout_seconds), rules, http, as_json)


def _run(route: "Route", rules: "Rules", http: str | None, as_json: bool) -> None:
    import uvloop

    from admctl.bridges.netfilter import bridge, checks, metrics
    from admctl.server import logs

    with logs.to_stderr(as_json or not sys.stderr.isatty()):
        checks.check_kernel()
        checks.check_firewall(rules)
        running = bridge.Bridge(route, rules)
        if http:
            metrics.serve(running, addresses.parse_tcp(http, "--http"))
        uvloop.run(running.run())
