"""Reloads changed files. One that cannot be used is reported, and the last good one stays."""

import asyncio

from admctl.core.errors import AdmctlError, ConfigError
from admctl.server import logs
from admctl.server.pools.registry import Pools
from admctl.server.process.certificates import Certificates
from admctl.server.process.settings import Options, Settings
from admctl.server.process.watch import Watch

_FIXED_AT_START = ("listen", "http", "api", "http_names", "tls", "cluster")
_SECONDS_BETWEEN_DATE_CHECKS = 1.0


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
            _report(
                pools, "configuration", f"The reload failed, so the old settings stand. {error}"
            )
            continue
        pools.reloads["applied"] += 1
        pools.problems.pop("configuration", None)
        pools.problems.pop("restart", None)
        logs.info("reloaded", "Reloaded the configuration.")
        moved = [key for key in _FIXED_AT_START if getattr(settings, key) != getattr(at_start, key)]
        if moved:
            _report(pools, "restart", f"The change to {' and '.join(moved)} needs a restart.")


async def keep_certificates_current(certificates: Certificates, pools: Pools) -> None:
    await asyncio.gather(_reload_on_change(certificates, pools), _watch_expiry(certificates, pools))


async def _reload_on_change(certificates: Certificates, pools: Pools) -> None:
    while True:
        await certificates.watch.changed()
        try:
            await asyncio.to_thread(certificates.reload)
        except AdmctlError as error:
            sentence = f"The certificates were not reloaded. {error}"
            if sentence != pools.problems.get("certificates"):
                _report(pools, "certificates", sentence)
        else:
            pools.problems.pop("certificates", None)
            pools.problems.pop("expiry", None)
            logs.info("certificates_reloaded", "Reloaded the certificates.")


async def _watch_expiry(certificates: Certificates, pools: Pools) -> None:
    """With no change of file, a certificate can expire, or a refused one become valid."""
    while True:
        await asyncio.sleep(_SECONDS_BETWEEN_DATE_CHECKS)
        if "certificates" in pools.problems:
            certificates.watch.trigger()
        try:
            certificates.require_in_date()
        except ConfigError as error:
            sentence = f"No gateway can connect, so they may be failing open. {error}"
            if sentence != pools.problems.get("expiry"):
                pools.problems["expiry"] = sentence
                logs.warning("certificate_expired", sentence)
        else:
            pools.problems.pop("expiry", None)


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
