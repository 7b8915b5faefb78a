"""The options shared by commands that call a daemon."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from typer import Argument, Option

from admctl.net.addresses import DEFAULT_TARGET

Command = Callable[..., None]


class ConnectionOptions(NamedTuple):
    """How to reach a daemon. `with_connection` makes each field an option."""

    target: Annotated[
        str,
        Option(
            envvar="ADMCTL_TARGET", metavar="ADDRESS", help="The daemon's HOST:PORT or unix:PATH."
        ),
    ] = DEFAULT_TARGET
    ca: Annotated[
        Path | None,
        Option(envvar="ADMCTL_CA", help="For mutual TLS: who signed the daemon's certificate."),
    ] = None
    cert: Annotated[
        Path | None, Option(envvar="ADMCTL_CERT", help="For mutual TLS: our certificate.")
    ] = None
    key: Annotated[Path | None, Option(envvar="ADMCTL_KEY", help="For mutual TLS: our key.")] = None


def option_group(parameter: str, options: Callable[..., object]) -> Callable[[Command], Command]:
    """A decorator that gives a command a named tuple's fields as options, in one parameter.

    A command that defines one of them for itself keeps it, and its value is the tuple's too.
    """
    shared = inspect.signature(options).parameters

    def decorate(command: Command) -> Command:
        own = dict(inspect.signature(command).parameters)
        del own[parameter]

        @wraps(command)
        def gathered(**given: Any) -> None:
            together = options(*(given[name] for name in shared))
            command(**{parameter: together}, **{name: given[name] for name in own})

        parameters = [*own.values(), *(each for name, each in shared.items() if name not in own)]
        gathered.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        gathered.__annotations__ = {each.name: each.annotation for each in parameters}
        return gathered

    return decorate


with_connection = option_group("connection", ConnectionOptions)

Pool = Annotated[
    str, Option(metavar="NAME", help="The pool. [default: the first]", show_default=False)
]
Source = Annotated[str, Argument(help="ADDRESS, ADDRESS:PORT or [IPV6]:PORT.", show_default=False)]
Destination = Annotated[str, Argument(help="In the same form.", show_default=False)]
Protocol = Annotated[
    str, Option(metavar="NAME", help="tcp, udp... or a number.", show_default=False)
]
FlowId = Annotated[
    int,
    Option(
        "--id",
        min=0,
        max=2**64 - 1,
        metavar="N",
        help="Tells apart flows that share a 5-tuple.",
        show_default=False,
    ),
]
FlowKey = Annotated[
    str,
    Option(metavar="TEXT", help="Names the flow, as a SIP Call-ID does.", show_default=False),
]
Tenant = Annotated[
    str,
    Option(metavar="NAME", help="Whose flow it is, in place of its address.", show_default=False),
]
TrafficClass = Annotated[
    str, Option("--class", metavar="NAME", help="A class's name.", show_default=False)
]
Owner = Annotated[
    str, Option(metavar="NAME", help="The gateway that carries the flow.", show_default=False)
]
Reason = Annotated[str, Option(metavar="TEXT", help="A note for the history.", show_default=False)]
