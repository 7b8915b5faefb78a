"""Takes up changed files. One that cannot be used is reported, and the last good one stays."""

import asyncio

from admctl.errors import AdmctlError, ConfigError
from admctl.server import logs
from admctl.server.pools.registry import Pools
from admctl.server.process.certificates import Certificates
from admctl.server.process.settings import Options, Settings
from admctl.server.process.watch import Watch

_FIXED_AT_START = ("listen", "http", "tls")


async def keep_configuration_current(
    watch: Watch, options: Options, at_start: Settings, pools: Pools
) -> None:
    while True:
        await watch.changed()
        try:
            settings = await asyncio.to_thread(_read_again, options)
            await pools.configure(settings.pools)
        except (AdmctlError, OSError, MemoryError) as error:
            pools.reloads["refused"] += 1
            _report(pools, "configuration", f"The reload failed. {error}")
            continue
        pools.reloads["applied"] += 1
        pools.problems.pop("configuration", None)
        pools.problems.pop("restart", None)
        logs.info("reloaded", "Reloaded the configuration.")
        moved = [key for key in _FIXED_AT_START if getattr(settings, key) != getattr(at_start, key)]
        if moved:
            _report(pools, "restart", f"The change to {' and '.join(moved)} needs a restart.")


async def keep_certificates_current(certificates: Certificates, pools: Pools) -> None:
    while True:
        await certificates.watch.changed()
        try:
            await asyncio.to_thread(certificates.reload)
        except AdmctlError as error:
            _report(pools, "certificates", f"The certificates were not reloaded. {error}")
        else:
            pools.problems.pop("certificates", None)
            logs.info("certificates_reloaded", "Reloaded the certificates.")


def _read_again(options: Options) -> Settings:
    """Reading changes nothing, so no fault in it is a reason to stop deciding."""
    # A pipe will do at the start, but waiting on one here would block reloads and the exit.
    if options.file.is_fifo() or options.file.is_char_device():
        raise ConfigError(f"{options.file} is not a regular file, so it cannot be read again.")
    try:
        return options.load()
    except AdmctlError:
        raise
    except Exception as error:
        raise ConfigError(f"Cannot use {options.file}: {error!r}.") from error


def _report(pools: Pools, topic: str, sentence: str) -> None:
    pools.problems[topic] = sentence
    logs.warning("reload_refused", sentence, topic=topic)
