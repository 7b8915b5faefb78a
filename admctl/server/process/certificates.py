"""The server's certificates, which can be replaced while it runs."""

import grpc

from admctl.server.process.settings import TlsFiles
from admctl.server.process.watch import Watch
from admctl.tls import read_identity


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
        identity = read_identity(*self._files)
        self._current = grpc.ssl_server_certificate_configuration(
            [(identity.key, identity.cert)], identity.ca
        )

    def _for_next_handshake(self) -> grpc.ServerCertificateConfiguration:
        return self._current
