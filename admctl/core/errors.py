"""Failures that are the user's to fix. Their text is a sentence, shown as it is."""

from itertools import pairwise
from traceback import walk_tb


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


def reraise_if_from_signal(error: BaseException) -> None:
    """For an `except` in the client: what an application's signal handler raises is not ours.

    A handler's frame is known by its argument, which is the frame that it interrupted. One that
    deletes its arguments is still known by the usual exception, a `TimeoutError` with no errno.
    """
    if isinstance(error, TimeoutError) and error.errno is None:
        raise error
    for (interrupted, _), (frame, _) in pairwise(walk_tb(error.__traceback__)):
        for value in frame.f_locals.values():
            if any(each is interrupted for each in (value if type(value) is tuple else [value])):
                raise error
