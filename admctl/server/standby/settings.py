"""The [cluster] table, checked and with its files found."""

from pathlib import Path
from typing import NamedTuple

from admctl.config import ClusterConfig
from admctl.core.errors import ConfigError
from admctl.net import addresses
from admctl.net.addresses import Address, TcpAddress

_EVERYWHERE = ("0.0.0.0", "::")


class EtcdEndpoint(NamedTuple):
    scheme: str
    address: TcpAddress

    def __str__(self) -> str:
        return f"{self.scheme}://{self.address}"


class EtcdLogin(NamedTuple):
    user: str
    password_file: Path

    def password(self) -> str:
        """Read for each login, so that it can be changed without a restart."""
        try:
            return self.password_file.read_text("utf-8").rstrip("\r\n")
        except (OSError, UnicodeError) as error:
            why = getattr(error, "strerror", "it is not UTF-8")
            raise ConfigError(
                f"Cannot read etcd_password_file {self.password_file}: {why}."
            ) from None


class Cluster(NamedTuple):
    name: str
    etcd: tuple[EtcdEndpoint, ...]
    etcd_files: tuple[Path | None, ...]  # the authority, the certificate and its key
    etcd_login: EtcdLogin | None
    advertise: Address
    certificate_name: str | None
    tls_files: tuple[Path, Path, Path] | None  # the daemon's own, which it shows to its leader
    page: str = ""  # the address of this daemon's status page, for the others' pages to link to

    def with_page(self, http: Address) -> "Cluster":
        """A page on loopback is of no use to a reader on another host."""
        own = self.advertise
        if isinstance(http, TcpAddress) and isinstance(own, TcpAddress):
            if http.host in _EVERYWHERE:
                http = http._replace(host=own.host)
            elif _is_loopback(http.host) and not _is_loopback(own.host):
                return self
        return self._replace(page=str(http))


def _is_loopback(host: str) -> bool:
    """By its spelling: an advertised name need not resolve here."""
    return host in ("localhost", "::1") or host.startswith("127.")


def read_cluster(
    given: ClusterConfig, listen: Address, tls_files: tuple[Path, Path, Path] | None, file: Path
) -> Cluster:
    where = f"{file}: cluster"
    advertise = addresses.parse(given.advertise or str(listen), f"{where}.advertise")
    if isinstance(advertise, TcpAddress) and (
        advertise.host in _EVERYWHERE or (given.advertise and not advertise.port)
    ):
        raise ConfigError(
            f"{where}: the other daemons cannot call {advertise}. Set `advertise`, or listen on "
            "one address."
        )
    etcd = tuple(_endpoint(url, f"{where}.etcd") for url in given.etcd)
    names = (given.etcd_ca, given.etcd_cert, given.etcd_key)
    if bool(given.etcd_cert) != bool(given.etcd_key):
        raise ConfigError(f"{where}: give both etcd_cert and etcd_key, or neither.")
    if any(names) and any(each.scheme == "http" for each in etcd):
        raise ConfigError(f"{where}: with certificates for etcd, its URLs must begin with https.")
    files = tuple(file.parent / name if name else None for name in names)
    login = _login(given, file)
    return Cluster(given.name, etcd, files, login, advertise, given.certificate_name, tls_files)


def _login(given: ClusterConfig, file: Path) -> EtcdLogin | None:
    if not (given.etcd_user or given.etcd_password_file):
        return None
    if not (given.etcd_user and given.etcd_password_file):
        raise ConfigError(
            f"{file}: cluster: give both etcd_user and etcd_password_file, or neither."
        )
    login = EtcdLogin(given.etcd_user, file.parent / given.etcd_password_file)
    login.password()  # so that a fault is found at the start
    return login


def _endpoint(url: str, key: str) -> EtcdEndpoint:
    scheme, _, rest = url.strip().removesuffix("/").partition("://")
    if scheme not in ("http", "https"):
        raise ConfigError(f"{key} has {url[:200]!r}, which is not http://HOST:PORT or https://...")
    return EtcdEndpoint(scheme, addresses.parse_tcp(rest, key, "HOST:PORT after the //"))
