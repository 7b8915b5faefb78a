"""The options shared by commands that call a daemon."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

DEFAULT_TARGET = "127.0.0.1:50051"

Target = Annotated[
    str,
    Option(envvar="ADMCTL_TARGET", metavar="ADDRESS", help="The daemon's HOST:PORT or unix:PATH."),
]
Pool = Annotated[
    str, Option(metavar="NAME", help="The pool. [default: the first]", show_default=False)
]
Ca = Annotated[
    Path | None,
    Option(envvar="ADMCTL_CA", help="For mutual TLS: who signed the daemon's certificate."),
]
Cert = Annotated[Path | None, Option(envvar="ADMCTL_CERT", help="For mutual TLS: our certificate.")]
Key = Annotated[Path | None, Option(envvar="ADMCTL_KEY", help="For mutual TLS: our key.")]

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
TrafficClass = Annotated[
    str, Option("--class", metavar="NAME", help="A class's name.", show_default=False)
]
Owner = Annotated[
    str, Option(metavar="NAME", help="The gateway that carries the flow.", show_default=False)
]
