"""A command's connection to a daemon."""

from collections.abc import Iterator
from contextlib import contextmanager

import grpc

from admctl.addresses import parse_targets
from admctl.commands.options import Connection
from admctl.errors import AdmctlError
from admctl.tls import channel_credentials
from admctl.v1.admission_pb2_grpc import AdmissionStub

TIMEOUT_SECONDS = 30

_REFUSALS = (grpc.StatusCode.INVALID_ARGUMENT, grpc.StatusCode.RESOURCE_EXHAUSTED)
_OPTIONS = [
    ("grpc.enable_http_proxy", 0),  # a web proxy in the environment is not the way to a sidecar
    # A long call has no deadline, so these notice a daemon that has hung.
    ("grpc.keepalive_time_ms", 1000 * TIMEOUT_SECONDS),
    ("grpc.http2.max_pings_without_data", 0),
]


@contextmanager
def open_channel(connection: Connection) -> Iterator[grpc.Channel]:
    """A call that fails inside the block becomes a sentence."""
    target, ca, cert, key = connection
    parse_targets(target)
    if credentials := channel_credentials(ca, cert, key):
        channel = grpc.secure_channel(target, credentials, _OPTIONS)
    else:
        channel = grpc.insecure_channel(target, _OPTIONS)
    try:
        with channel:
            yield channel
    except grpc.RpcError as error:
        raise AdmctlError(_explain(error, target, bool(credentials))) from None


@contextmanager
def connect(connection: Connection) -> Iterator[AdmissionStub]:
    with open_channel(connection) as channel:
        yield AdmissionStub(channel)


def _explain(error: grpc.RpcError, target: str, with_tls: bool) -> str:
    details = (error.details() or "").rstrip(".")
    if error.code() in _REFUSALS:
        return f"{details}."
    if error.code() != grpc.StatusCode.UNAVAILABLE:
        return f"The call to {target} failed: {details}."
    if "refused" in details or "No such file" in details:
        return f"No daemon is listening at {target}. Start `admctl serve`, or give --target."
    cause = details.rpartition("last error: ")[2].removesuffix(": OK")
    hint = (
        "Check that each end's certificate is in date and signed by the other's CA."
        if with_tls
        else "If it uses mutual TLS, give --ca, --cert and --key."
    )
    return f"Cannot reach the daemon at {target}: {cause}. {hint}"
