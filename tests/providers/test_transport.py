"""The real transport, against small servers on loopback."""

import asyncio
import gzip
import json
import re
import resource
import socket
from contextlib import AsyncExitStack, suppress

import httpx
import pytest

from armor_async.errors import ConfigError
from armor_async.models.call import Status
from armor_async.models.providers import Sampling
from armor_async.models.providers.transport import MAX_REPLY_BYTES, FastTransport
from tests.providers.support import TEXT, call, chat, endpoint

BODY = json.dumps(chat()).encode()


def http(body=BODY, status=200, headers=""):
    return f"HTTP/1.1 {status} X\r\ncontent-length: {len(body)}\r\nconnection: close\r\n{headers}\r\n".encode() + body


@pytest.fixture
async def serve():
    """Start a server that gives `replies` in turn. Returns its address and the heads of the requests it gets."""

    async def start(*replies, tls=None, tunnel_tls=None):
        heads = []

        async def answer(reader, writer):
            with suppress(OSError, asyncio.IncompleteReadError):
                heads.append(head := await reader.readuntil(b"\r\n\r\n"))
                if tunnel_tls:  # acts as the proxy and then as the server behind it
                    writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
                    await writer.start_tls(tunnel_tls)
                    head = await reader.readuntil(b"\r\n\r\n")
                length = re.search(rb"content-length: (\d+)", head.lower())
                await reader.readexactly(int(length[1]) if length else 0)
                writer.write(replies[(len(heads) - 1) % len(replies)])
                await writer.drain()
            writer.close()

        server = await asyncio.start_server(answer, "127.0.0.1", 0, ssl=tls)
        stack.callback(server.close)
        return f"127.0.0.1:{server.sockets[0].getsockname()[1]}", heads

    async with AsyncExitStack() as stack:
        yield start


async def send(url, **env):
    model = endpoint(f"compatible:m@{url}", env=env)
    try:
        return await model.send(call(), Sampling())
    finally:
        await model.aclose()


@pytest.mark.parametrize(
    ("reply", "status"),
    [
        (http(), Status.OK),
        (http(b" " * 3_000_000 + BODY), Status.OK),
        (http(gzip.compress(BODY), headers="content-encoding: gzip\r\n"), Status.OK),
        (http(b""), Status.SERVER_ERROR),
        (http(b"{}", 429, "x-note: é\r\n"), Status.RATE_LIMITED),
        (b"", Status.DROPPED),
        (http()[:-10], Status.DROPPED),
        (http(b" " * MAX_REPLY_BYTES + BODY), Status.DROPPED),
        (http(gzip.compress(b" " * MAX_REPLY_BYTES + BODY), headers="content-encoding: gzip\r\n"), Status.DROPPED),
    ],
    ids=["plain", "large", "gzip", "empty", "odd header", "closed", "torn", "too large", "too large unpacked"],
)
async def test_replies(serve, reply, status):
    address, _ = await serve(reply)
    assert (await send(f"http://{address}")).status is status


async def test_limits_follow_the_headers(serve):
    address, _ = await serve(*[http(headers=f"x-ratelimit-limit-requests: {limit}\r\n") for limit in (60, 60, 90)])
    model = endpoint(f"compatible:m@http://{address}")
    first, same, changed = [(await model.send(call(), Sampling())).limits for _ in range(3)]
    assert first == same
    assert (first, changed) == ({"requests": 60}, {"requests": 90})


async def test_an_error_brings_its_hints(serve):
    headers = "Retry-After: 2\r\nanthropic-ratelimit-output-tokens-remaining: 0\r\n"
    address, _ = await serve(http(b"{}", 429, headers))
    attempt = await send(f"http://{address}")
    assert (attempt.retry_after, attempt.exceeded) == (2, "output_tokens")


async def test_a_redirect_is_not_followed(serve):
    other, heads = await serve(http())
    address, _ = await serve(http(b"", 307, f"location: http://{other}/\r\n"))
    assert (await send(f"http://{address}")).status is Status.MISCONFIGURED
    assert not heads


async def test_nobody_listening():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        assert (await send(f"http://127.0.0.1:{unused.getsockname()[1]}")).status is Status.UNREACHABLE


async def test_no_file_descriptors_left(serve):
    address, _ = await serve(http())
    model = endpoint(f"compatible:m@http://{address}")
    await model.send(call(), Sampling())
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (0, limits[1]))
    try:
        starved = await model.send(call(), Sampling())
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert starved.status is Status.UNREACHABLE
    assert (await model.send(call(), Sampling())).text == TEXT


@pytest.mark.parametrize(("exempt", "proxied"), [("", 1), ("a.test", 1), ("a.test, 127.0.0.0/8", 0), ("*", 0)])
async def test_proxy_variables(serve, exempt, proxied):
    (address, direct), (proxy, through) = await serve(http()), await serve(http())
    assert (await send(f"http://{address}", HTTP_PROXY=proxy, NO_PROXY=exempt)).text == TEXT
    assert (len(through), len(direct)) == (proxied, 1 - proxied)


async def test_https_is_tunnelled_and_the_proxy_sees_no_key(serve, tls):
    (address, _), (proxy, heads) = await serve(b""), await serve(http(), tunnel_tls=tls[0])
    env = {"HTTPS_PROXY": f"http://me:pw@{proxy}", "SSL_CERT_FILE": tls[1], "COMPATIBLE_API_KEY": "secret"}
    assert (await send(f"https://{address}", **env)).text == TEXT
    assert heads[0].startswith(f"CONNECT {address}".encode())
    assert b"Basic bWU6cHc=" in heads[0]
    assert b"secret" not in heads[0]


async def test_a_proxy_that_wants_a_password(serve):
    proxy, _ = await serve(http(b"", 407))
    assert (await send(f"https://{proxy}", HTTPS_PROXY=proxy)).status is Status.MISCONFIGURED


async def test_certificates(serve, tls, tmp_path, monkeypatch):
    address, _ = await serve(http(), tls=tls[0])
    untrusted = await send(f"https://{address}")
    assert untrusted.status is Status.MISCONFIGURED
    assert "SSL_CERT_FILE" in untrusted.detail
    for variable in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"):
        assert (await send(f"https://{address}", **{variable: tls[1]})).text == TEXT
    with pytest.raises(ConfigError, match="SSL_CERT_FILE"):
        await send(f"https://{address}", SSL_CERT_FILE=str(tmp_path / "missing"))
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path))
    assert (await send(f"https://{address}")).text == TEXT


async def test_it_serves_as_the_transport_of_an_httpx_client(serve):
    extra = "Set-Cookie: a=1\r\nSet-Cookie: b=2\r\nX-Odd: é\r\nX-Anything: z\r\ncontent-encoding: gzip\r\n"
    address, heads = await serve(http(gzip.compress(BODY), 201, extra))

    async def chunks():
        yield b"ab"
        yield b"c"

    url = httpx.URL(f"http://{address}")
    async with httpx.AsyncClient(transport=FastTransport(url, {}, 30), base_url=url, trust_env=False) as client:
        reply = await client.get("/models?a=b", headers={"x-mine": "1"})
        await client.put("/file", content=chunks())
    assert (reply.status_code, reply.content, dict(reply.cookies)) == (201, BODY, {"a": "1", "b": "2"})
    assert reply.headers["x-anything"] == reply.headers.get("X-Anything") == "z"
    assert re.match(rb"GET /models\?a=b .*x-mine: 1", heads[0], re.DOTALL | re.IGNORECASE)
    assert re.match(rb"PUT /file .*content-length: 3", heads[1], re.DOTALL | re.IGNORECASE)


async def test_a_request_may_have_its_own_timeout():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = httpx.URL(f"http://127.0.0.1:{silent.getsockname()[1]}")
        async with httpx.AsyncClient(transport=FastTransport(url, {}, 600), trust_env=False) as client:
            with pytest.raises(httpx.ReadTimeout):
                await asyncio.wait_for(client.get(url, timeout=0.05), 20)
