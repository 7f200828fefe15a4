"""The guard and its connections, around an application that does nothing."""

import asyncio
import socket
from contextlib import AsyncExitStack, suppress
from functools import partial
from types import SimpleNamespace

import pytest
import uvicorn
from starlette.responses import Response

from armor_async.service import guard
from armor_async.service.connections import protocol

BODY = 1000
KEY = "Authorization: Bearer key\r\n"


def head(line, *headers, length=0):
    common = f"Host: localhost\r\nContent-Type: application/json\r\nContent-Length: {length}\r\n"
    return f"{line} HTTP/1.1\r\n{common}{''.join(headers)}\r\n".encode()


async def status(reader):
    """None if the service hung up."""
    async with asyncio.timeout(20):
        with suppress(ConnectionError, asyncio.IncompleteReadError):
            return int((await reader.readuntil(b"\r\n\r\n")).split()[1])
    return None


@pytest.fixture
async def door(monkeypatch):
    """`await door(...)` starts a server, and returns a function that connects to it and sends bytes."""
    monkeypatch.setattr(guard, "_LEAST_BYTES_HELD", 0)
    async with AsyncExitStack() as stack:

        async def start(most=100, seconds=60):
            arrived, release = asyncio.Semaphore(0), asyncio.Event()

            async def app(scope, receive, send):
                if scope["path"].endswith("/slow"):
                    arrived.release()
                    await release.wait()
                await Response()(scope, receive, send)

            guarded = guard.Guard(app, "key", BODY, SimpleNamespace(on_reply=lambda *_: None))
            http = protocol(partial(guard.admits, token="key"), most, seconds)
            config = uvicorn.Config(guarded, http=http, lifespan="off", ws="none", log_config=None)
            config.timeout_keep_alive = 60
            server = uvicorn.Server(config)
            listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            task = asyncio.create_task(server.serve([listener]))
            stack.push_async_callback(asyncio.wait, [task])
            stack.callback(setattr, server, "should_exit", True)
            stack.callback(release.set)

            async def connect(data=b""):
                reader, writer = await asyncio.open_connection(*listener.getsockname())
                stack.callback(writer.close)
                writer.write(data)
                return reader, writer

            async def ask(line="POST /v1/score"):
                return await status((await connect(head(line, KEY, length=BODY) + b" " * BODY))[0])

            return SimpleNamespace(connect=connect, ask=ask, arrived=arrived, release=release)

        yield start


async def test_open_requests_hold_a_bounded_number_of_bytes(door):
    service = await door()
    held = [asyncio.create_task(service.ask("POST /slow")) for _ in range(16)]
    for _ in held:
        await service.arrived.acquire()
    assert await service.ask() == 429
    service.release.set()
    assert set(await asyncio.gather(*held)) == {await service.ask()} == {200}


@pytest.mark.parametrize(("line", "reply"), [("GET /health", 200), ("POST /v1/score", 401), ("POST /health", 401)])
async def test_unfinished_uploads_without_the_token_take_no_room(door, line, reply):
    service = await door()
    for _ in range(20):
        reader, _ = await service.connect(head(line, length=BODY) + b" " * (BODY - 1))
        assert await status(reader) == reply
    assert await service.ask() == 200


@pytest.mark.parametrize("sent", [b"", b"GET /health HTTP/1.1\r\nHo", head("POST /v1/score", length=BODY)])
async def test_a_stalled_connection_is_closed_unless_it_has_shown_the_token(door, sent):
    service = await door(seconds=0.5)
    client, writer = await service.connect(head("POST /v1/score", KEY, length=2) + b"{")
    stalled, _ = await service.connect(sent)
    assert await status(stalled) is None or await status(stalled) is None
    writer.write(b"}")
    assert await status(client) == 200


async def test_a_crowd_without_the_token_displaces_only_its_own(door):
    service = await door(most=5)
    client = asyncio.create_task(service.ask("POST /slow"))
    await service.arrived.acquire()
    crowd = [(await service.connect())[0] for _ in range(20)]
    assert [await status(reader) for reader in crowd[:15]] == [None] * 15
    assert await service.ask() == 200
    service.release.set()
    assert await client == 200


async def test_endless_headers_are_cut_off(door):
    reader, _ = await (await door()).connect(b"GET /health HTTP/1.1\r\nX: " + b"x" * 100_000)
    assert await status(reader) is None


async def test_a_large_upload_with_the_wrong_token_learns_why(door):
    reader, writer = await (await door()).connect(head("POST /v1/score", length=2**22) + b" " * 2**22)
    await writer.drain()
    assert await status(reader) == 401


async def test_few_of_the_pages_files_are_open_at_once(door):
    service = await door()
    for _ in range(16):
        await service.connect(head("GET /docs/files/slow"))
        await service.arrived.acquire()
    assert (await service.ask("GET /docs/files/a.js"), await service.ask("GET /health")) == (429, 200)
