"""nginx in front of the Redis limiter, both on the servers' core."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import redis

from benchmarks.speed.figures import require
from benchmarks.speed.peers import redis_limiter
from benchmarks.speed.processes import scratch_folder, serving, wait_until
from tests.bridges.gateways import replaced
from tests.bridges.proxies import Proxy

_LIMIT = 200_000


class NginxWithRedis(Proxy):
    shipped = "nginx_redis.conf"

    def launch(self) -> None:
        limiter = self.enter_context(redis_limiter.loaded(live=1))
        self._redis = self.enter_context(redis.Redis("127.0.0.1", limiter.server.port))
        values = {
            "REDIS_PORT": limiter.server.port,
            "BACKEND_PORT": self.backend_port,
            "OWN_PORT": self.port,
            "SCRIPT": limiter.script_sha,
            "POOL": redis_limiter.POOL,
            "LIMIT": _LIMIT,
        }
        self.config_file.write_text(
            replaced(Path(__file__).with_name(self.shipped).read_text(), values)
        )
        command: list[object] = [
            "nginx",
            "-p",
            self.folder,
            "-c",
            self.config_file,
            "-g",
            "daemon off;",
        ]
        self.enter_context(serving(command, self.port))

    def require_counted(self, requests: int) -> None:
        wait_until(
            lambda: self._redis.zcard(redis_limiter.POOL) == 1, "every slot to be given back"
        )
        calls = self._redis.info("commandstats")
        agree = calls["cmdstat_evalsha"]["calls"] == calls["cmdstat_zrem"]["calls"] >= requests
        require(agree, f"There were {requests} requests, but Redis counted {calls}.")


@contextmanager
def started() -> Iterator[NginxWithRedis]:
    with scratch_folder() as folder, NginxWithRedis(folder) as peer:
        peer.launch()
        yield peer
