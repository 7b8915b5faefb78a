"""Real web servers to put behind a proxy. Both answer the same paths, each in its own way."""

import asyncio
import random
import socket
import sys
from contextlib import contextmanager, suppress

from tests import needs
from tests.bridges.gateways import DEPLOY
from tests.daemon import wait_until
from tests.deploy.tools import running
from tests.ports import free_port

LARGE = random.Random(0).randbytes(3_000_000)

_NGINX = """
    load_module /usr/lib/nginx/modules/ndk_http_module.so;
    load_module /usr/lib/nginx/modules/ngx_http_lua_module.so;
    daemon off; master_process off; pid backend.pid; error_log backend.log;
    events {{ worker_connections 8192; }}
    http {{ server {{
        listen 127.0.0.1:{port} backlog=4096; root .; access_log off; keepalive_requests 1000000;
        location /small {{ return 200 "hello"; }}
        location /empty {{ return 204; }}
        location /error {{ return 500; }}
        location /silent {{ return 444; }}
        location /peer {{ return 200 $remote_port; }}
        location /echo {{
            client_body_buffer_size 1m;
            content_by_lua_block {{ ngx.req.read_body() ngx.print(ngx.req.get_body_data()) }}
        }}
        location /chunks {{ content_by_lua_block {{ ngx.say(1) ngx.flush() ngx.say(2) }} }}
        location /unframed {{
            chunked_transfer_encoding off;
            content_by_lua_block {{ ngx.say(1) ngx.flush() ngx.say(2) }}
        }}
        location /cut {{
            content_by_lua_block {{ ngx.say(1) ngx.flush(true) ngx.sleep(0.2) ngx.exit(ngx.ERROR) }}
        }}
        location /endless {{
            content_by_lua_block {{ while ngx.say(1) and ngx.flush(true) do ngx.sleep(0.05) end }}
        }}
    }} }}
"""


@contextmanager
def nginx(folder):
    port = free_port()
    (folder / "large").write_bytes(LARGE)
    (config := folder / "backend.conf").write_text(_NGINX.format(port=port))
    with running(needs.program("nginx"), "-p", folder, "-c", config):
        yield _once_listening(port)


@contextmanager
def uvicorn(_):
    port = free_port()
    options = ["--port", port, "--log-level", "critical", "--lifespan", "off"]
    with running(sys.executable, "-m", "uvicorn", f"{__name__}:app", *options, cwd=DEPLOY.parent):
        yield _once_listening(port)


def _once_listening(port):
    def is_listening():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    wait_until(is_listening)
    return port


async def app(scope, receive, send):
    if scope["type"] == "websocket":
        await receive()
        await send({"type": "websocket.accept"})
        while (message := await receive())["type"] == "websocket.receive":
            await send(message | {"type": "websocket.send"})
        return

    async def begin(status=200, *headers):
        await send({"type": "http.response.start", "status": status, "headers": headers})

    async def write(body, more_body=True):
        await send({"type": "http.response.body", "body": body, "more_body": more_body})

    request = [await receive()]
    while request[-1].get("more_body"):
        request.append(await receive())
    whole = {
        "/small": b"hello",
        "/large": LARGE,
        "/echo": b"".join(each.get("body", b"") for each in request),
        "/peer": b"%d" % scope["client"][1],
    }
    match scope["path"]:
        case path if path in whole:
            await begin(200, (b"content-length", b"%d" % len(whole[path])))
            await write(whole[path], False)
        case "/empty":
            await begin(204)
            await write(b"", False)
        case "/chunks" | "/cut" as path:
            await begin()
            await write(b"1\n")
            await asyncio.sleep(0.2)
            if path == "/chunks":
                await write(b"2\n", False)
        case "/endless":
            await begin()
            hang_up = asyncio.ensure_future(receive())
            while not (await asyncio.wait([hang_up], timeout=0.05))[0]:
                await write(b"1\n")
        case _:
            raise LookupError
