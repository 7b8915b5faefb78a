"""Failures that are the user's to fix. Their text is a sentence, shown as it is."""


class AdmctlError(Exception):
    """Commands print these without a traceback."""


class ConfigError(AdmctlError):
    """A configuration or scenario file cannot be used."""


class BadRequest(AdmctlError, ValueError):
    """A request is malformed. Nothing was changed."""


class LimitExceeded(BadRequest):
    """A request is past a stated limit. Nothing was changed."""


class Unavailable(AdmctlError):
    """The daemon cannot decide just now. Nothing was changed, so the request may be repeated."""


class UnknownName(BadRequest):
    """A request names something, such as a class, that does not exist."""


class UnknownPool(UnknownName):
    """A request names a pool that the daemon lacks."""
