"""Certificates for mutual TLS, as both ends read them."""

import ssl
from pathlib import Path
from typing import NamedTuple

import grpc

from admctl.errors import ConfigError


class Identity(NamedTuple):
    """PEM bytes: who may sign the other end's certificate, and this end's own."""

    ca: bytes
    cert: bytes
    key: bytes


def read_identity(ca: Path, cert: Path, key: Path) -> Identity:
    """gRPC would take broken files and fail each handshake, so they are tried out first."""
    try:
        identity = Identity(ca.read_bytes(), cert.read_bytes(), key.read_bytes())
    except OSError as error:
        raise ConfigError(f"Cannot read {error.filename}: {error.strerror}.") from None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_verify_locations(ca)
    except OSError:
        raise ConfigError(f"{ca} holds no PEM certificate.") from None
    try:
        context.load_cert_chain(cert, key, password="")
    except OSError:
        raise ConfigError(
            f"{cert} and {key} are not a PEM certificate and its own unencrypted key."
        ) from None
    return identity


def channel_credentials(
    ca: Path | None, cert: Path | None, key: Path | None
) -> grpc.ChannelCredentials | None:
    """A client's credentials; with no files, None."""
    if ca and cert and key:
        identity = read_identity(ca, cert, key)
        return grpc.ssl_channel_credentials(identity.ca, identity.key, identity.cert)
    if ca or cert or key:
        raise ConfigError("Mutual TLS needs all of --ca, --cert and --key.")
    return None
