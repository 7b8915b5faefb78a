"""The status page: static files that draw /status.json and /timeline.json."""

from collections.abc import Mapping
from functools import partial
from importlib.resources import files
from pathlib import PurePath

import msgspec

from admctl.errors import BadRequest
from admctl.server.fronts.http import Response, Route
from admctl.server.fronts.page.timeline import timeline
from admctl.server.pools.registry import Pools

_CONTENT_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_FOREVER_SECONDS = 10**13


def routes(pools: Pools) -> dict[str, Route]:
    table: dict[str, Route] = {"/timeline.json": partial(_timeline, pools)}
    for file in files(__name__).iterdir():
        if content_type := _CONTENT_TYPES.get(PurePath(file.name).suffix):
            response = Response(file.read_bytes(), f"{content_type}; charset=utf-8")
            table[f"/{file.name}".removesuffix("index.html")] = partial(_always, response)
    return table


def _always(response: Response, _: Mapping[str, str]) -> Response:
    return response


def _timeline(pools: Pools, query: Mapping[str, str]) -> Response:
    seconds = query.get("seconds")
    if seconds and not (seconds.isdecimal() and len(seconds) < 10):
        raise BadRequest("`seconds` must be a whole number.")
    live = pools.named(query.get("pool", ""))
    sampled = timeline(live.pool, int(seconds or _FOREVER_SECONDS))
    return Response(msgspec.json.encode(sampled), "application/json")
