"""The configuration file and the command line merged. Unsafe addresses are refused."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from admctl import config
from admctl.core.errors import ConfigError
from admctl.net import addresses
from admctl.net.addresses import Address, TcpAddress, UnixAddress
from admctl.server.standby.settings import Cluster, read_cluster
from admctl.store.folder import default_folder


class TlsFiles(NamedTuple):
    ca: Path
    cert: Path
    key: Path


class Settings(NamedTuple):
    pools: tuple[config.PoolConfig, ...]
    listen: Address
    http: TcpAddress
    tls: TlsFiles | None
    api: Address | None = None
    http_names: tuple[str, ...] = ()
    cluster: Cluster | None = None


@dataclass(frozen=True)
class Options:
    """What the command line says. It wins over the file, at each reload too."""

    file: Path = config.DEFAULT_FILE
    listen: str | None = None
    http: str | None = None
    api: str | None = None
    clock: str = "wall"
    state_dir: Path | None = None
    no_state: bool = False
    insecure: bool = False
    public_http: bool = False
    public_socket: bool = False
    transport: str = "ngh2"
    standby: bool = False

    def load(self) -> Settings:
        given = config.load(self.file)
        self._require_daemon_learners(given)
        listen = addresses.parse(self.listen or given.listen, self._source("listen", self.listen))
        http = addresses.parse_tcp(self.http or given.http, self._source("http", self.http))
        insecure = self.insecure or given.insecure
        api_text = self.api or given.api
        api = addresses.parse(api_text, self._source("api", self.api)) if api_text else None
        for address in (listen, api):
            if address and not (given.tls or insecure or address.is_local()):
                raise ConfigError(
                    f"Anyone who can reach {address} could take or free every slot. Add a [tls] "
                    "table with cert, key and client_ca, or opt out with insecure = true or "
                    "--insecure."
                )
        if not (self.public_http or given.public_http or insecure or http.is_local()):
            raise ConfigError(
                f"Anyone who can reach {http} could read the metrics and the status page. To "
                "allow that, set public_http = true or pass --public-http."
            )
        tls = self._tls_files(given.tls)
        cluster = read_cluster(given.cluster, listen, tls, self.file) if given.cluster else None
        return Settings(given.pools, listen, http, tls, api, given.http_names, cluster)

    def state_folder(self, listen: Address) -> Path | None:
        """By default each port or socket has its own. Port 0 is never the same daemon twice."""
        if self.state_dir and self.no_state:
            raise ConfigError("Give either --state-dir or --no-state, not both.")
        if self.state_dir or self.no_state or self.clock == "events":
            return self.state_dir
        if from_systemd := os.environ.get("STATE_DIRECTORY"):
            return Path(from_systemd.partition(":")[0])
        if isinstance(listen, UnixAddress):
            return default_folder() / f"socket-{quote(bytes(listen.path), safe='')}"
        return default_folder() / f"port-{listen.port}" if listen.port else None

    def _source(self, key: str, flag: str | None) -> str:
        return f"--{key}" if flag else f"{self.file}: {key}"

    def _tls_files(self, tls: config.TlsConfig | None) -> TlsFiles | None:
        if not tls:
            return None
        return TlsFiles(*(self.file.parent / name for name in (tls.client_ca, tls.cert, tls.key)))

    def _require_daemon_learners(self, given: config.Config) -> None:
        for pool in given.pools:
            if pool.learner not in config.DAEMON_LEARNERS:
                raise ConfigError(
                    f"{self.file}: pool {pool.name!r}: the learner {pool.learner!r} runs only in "
                    f"the simulator; the daemon has {', '.join(config.DAEMON_LEARNERS)}."
                )
