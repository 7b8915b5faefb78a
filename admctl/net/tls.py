"""Certificates for mutual TLS, as both ends read them.

A TLS library takes files that can never work, and fails each handshake. A gateway takes that for
an outage and lets every flow through, so the files are checked here first.
"""

import ssl
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from admctl.core.errors import ConfigError

_FEWEST_RSA_BITS = 2048


class Identity(NamedTuple):
    """PEM bytes: who may sign the other end's certificate, and this end's own."""

    ca: bytes
    cert: bytes
    key: bytes


def read_identity(ca: Path, cert: Path, key: Path) -> Identity:
    try:
        identity = Identity(ca.read_bytes(), cert.read_bytes(), key.read_bytes())
    except OSError as error:
        raise ConfigError(f"Cannot read {error.filename}: {error.strerror}.") from None
    if not _has_portable_key(_certificates(identity.cert, cert)[0]):
        raise ConfigError(
            f"{cert} has a kind of key that gRPC's clients cannot use. Use ECDSA on P-256 or "
            f"P-384, or RSA of {_FEWEST_RSA_BITS} bits or more."
        )
    require_in_date(identity, ca, cert)
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(cert, key, password="")
    except OSError:
        raise ConfigError(
            f"{cert} and {key} are not a PEM certificate and its own unencrypted key."
        ) from None
    return identity


def require_in_date(identity: Identity, ca: Path, cert: Path) -> None:
    """The paths are for the error. One CA in date is enough, to allow for rotation."""
    now = datetime.now(UTC)
    own, authorities = _certificates(identity.cert, cert)[0], _certificates(identity.ca, ca)
    for file, choices in ((cert, [own]), (ca, authorities)):
        if any(each.not_valid_before_utc <= now <= each.not_valid_after_utc for each in choices):
            continue
        start, end = choices[-1].not_valid_before_utc, choices[-1].not_valid_after_utc
        if now > end:
            raise ConfigError(f"The certificate in {file} expired at {_shown(end)}.")
        raise ConfigError(f"The certificate in {file} is not valid until {_shown(start)}.")


def _shown(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M:%S} UTC"


def _certificates(pem: bytes, file: Path) -> list[x509.Certificate]:
    try:
        return x509.load_pem_x509_certificates(pem)
    except (ValueError, x509.InvalidVersion):
        raise ConfigError(f"{file} holds no PEM certificate.") from None


def _has_portable_key(certificate: x509.Certificate) -> bool:
    try:
        key = certificate.public_key()
    except (UnsupportedAlgorithm, ValueError):
        return False
    if isinstance(key, rsa.RSAPublicKey):
        is_pss = certificate.public_key_algorithm_oid == x509.PublicKeyAlgorithmOID.RSASSA_PSS
        return key.key_size >= _FEWEST_RSA_BITS and not is_pss
    return isinstance(key, ec.EllipticCurvePublicKey) and isinstance(
        key.curve, ec.SECP256R1 | ec.SECP384R1
    )


def client_context(ca: Path, cert: Path, key: Path) -> ssl.SSLContext:
    read_identity(ca, cert, key)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.set_alpn_protocols(["h2"])
    try:
        context.load_verify_locations(ca)
        context.load_cert_chain(cert, key, password="")
    except OSError:
        raise ConfigError(f"{ca}, {cert} or {key} changed while it was being read.") from None
    return context
