"""The server's certificates, which can be replaced while it runs."""

import ssl

import grpc

from admctl.core.errors import ConfigError
from admctl.net.tls import read_identity, require_in_date
from admctl.server.process.settings import TlsFiles
from admctl.server.process.watch import Watch


class Certificates:
    def __init__(self, files: TlsFiles) -> None:
        self.watch = Watch(files)
        self._files = files
        self.reload()
        self.credentials = grpc.dynamic_ssl_server_credentials(
            self._current, self._for_next_handshake, require_client_authentication=True
        )

    def reload(self) -> None:
        """New connections get what the files now hold. If that is unusable, nothing changes."""
        self._identity = identity = read_identity(*self._files)
        self._contexts = {protocol: self._new_context(protocol) for protocol in ("h2", "http/1.1")}
        self._current = grpc.ssl_server_certificate_configuration(
            [(identity.key, identity.cert)], identity.ca
        )

    def require_in_date(self) -> None:
        """Check the certificates in use, whatever the files now hold."""
        require_in_date(self._identity, self._files.ca, self._files.cert)

    def context(self, protocol: str) -> ssl.SSLContext:
        return self._contexts[protocol]

    def _new_context(self, protocol: str) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.verify_mode = ssl.CERT_REQUIRED
        context.options |= ssl.OP_NO_RENEGOTIATION
        context.set_alpn_protocols([protocol])
        try:
            context.load_verify_locations(self._files.ca)
            context.load_cert_chain(self._files.cert, self._files.key, password="")
        except OSError:
            raise ConfigError("The certificates changed while they were being read.") from None
        return context

    def _for_next_handshake(self) -> grpc.ServerCertificateConfiguration:
        return self._current
