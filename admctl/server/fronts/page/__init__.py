"""The status page: static files that draw /status.json and /timeline.json."""

from collections.abc import Mapping
from functools import partial
from http import HTTPStatus
from importlib.resources import files
from pathlib import PurePath

import msgspec

from admctl.core.errors import BadRequest, Unavailable
from admctl.server.calls.status import describe, describe_standby
from admctl.server.fronts.http import Response
from admctl.server.fronts.page.timeline import timeline
from admctl.server.fronts.status_port import Route
from admctl.server.pools.registry import Pools

_CONTENT_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_FOREVER_SECONDS = 10**13


def routes(pools: Pools) -> dict[str, Route]:
    table: dict[str, Route] = {
        "/status.json": partial(_status, pools),
        "/timeline.json": partial(_timeline, pools),
    }
    for file in files(__name__).iterdir():
        if content_type := _CONTENT_TYPES.get(PurePath(file.name).suffix):
            response = Response(file.read_bytes(), f"{content_type}; charset=utf-8")
            table[f"/{file.name}".removesuffix("index.html")] = partial(_always, response)
    return table


def _always(response: Response, _: Mapping[str, str]) -> Response:
    return response


def _status(pools: Pools, query: Mapping[str, str]) -> Response:
    try:
        live = pools.named(query.get("pool", ""))
    except Unavailable:
        return _json(describe_standby(pools), HTTPStatus.SERVICE_UNAVAILABLE)
    return _json(describe(pools, live, _whole_number(query, "last", 0)))


def _timeline(pools: Pools, query: Mapping[str, str]) -> Response:
    live = pools.named(query.get("pool", ""))
    return _json(timeline(live.pool, _whole_number(query, "seconds", _FOREVER_SECONDS)))


def _whole_number(query: Mapping[str, str], key: str, default: int) -> int:
    text = query.get(key)
    if text and not (text.isdecimal() and len(text) < 10):
        raise BadRequest(f"`{key}` must be a whole number.")
    return int(text or default)


def _json(value: object, status: HTTPStatus = HTTPStatus.OK) -> Response:
    return Response(msgspec.json.encode(value), "application/json", status)
