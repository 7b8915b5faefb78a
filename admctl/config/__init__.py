"""The configuration file: its schema, its match rules, and advice on it."""

from admctl.config.schema import (
    DAEMON_LEARNERS,
    DEFAULT_FILE,
    LEARNERS,
    MAX_CAPACITY,
    MAX_CLASSES,
    MAX_NAME_LENGTH,
    MAX_POOLS,
    SIMULATOR_LEARNERS,
    ClassConfig,
    Config,
    Name,
    PoolConfig,
    Section,
    TlsConfig,
    check_owner,
    load,
)

__all__ = [
    "DAEMON_LEARNERS",
    "DEFAULT_FILE",
    "LEARNERS",
    "MAX_CAPACITY",
    "MAX_CLASSES",
    "MAX_NAME_LENGTH",
    "MAX_POOLS",
    "SIMULATOR_LEARNERS",
    "ClassConfig",
    "Config",
    "Name",
    "PoolConfig",
    "Section",
    "TlsConfig",
    "check_owner",
    "load",
]
