"""The server's certificates, which can be replaced while it runs."""

import grpc

from admctl.server.process.settings import TlsFiles
from admctl.server.process.watch import Watch
from admctl.tls import read_identity, require_in_date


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
        self._current = grpc.ssl_server_certificate_configuration(
            [(identity.key, identity.cert)], identity.ca
        )

    def require_in_date(self) -> None:
        """Of those in use, whatever the files now hold."""
        require_in_date(self._identity, self._files.ca, self._files.cert)

    def _for_next_handshake(self) -> grpc.ServerCertificateConfiguration:
        return self._current
