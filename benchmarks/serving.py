"""`armor serve` in a process of its own, and a step's requests as trainers send them."""

import asyncio
import json
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import uvloop

_START_SECONDS = 120


class Served(NamedTuple):
    url: str
    process: subprocess.Popen
    log: Path


@contextmanager
def serving(out: Path, *arguments: object) -> Iterator[Served]:
    """On a free port of 127.0.0.1. Its log is kept beside `out`."""
    log = out.with_suffix(".log")
    command = [sys.executable, "-m", "armor_async", "serve", f"--out={out}", "--port=0", *map(str, arguments)]
    with log.open("w") as file, subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=file) as process:
        try:
            yield Served(_url_in(log, process), process, log)
        finally:
            process.kill()


def _url_in(log: Path, process: subprocess.Popen) -> str:
    due = time.monotonic() + _START_SECONDS
    while process.poll() is None and time.monotonic() < due:
        for line in log.read_text().splitlines():
            if '"listening"' in line:
                return json.loads(line)["url"]
        time.sleep(0.02)
    raise RuntimeError(f"armor serve did not start:\n{log.read_text()}")


def post_all(url: str, bodies: list[dict]) -> list[dict]:
    """All at once and each on a new connection, as OpenRLHF does. Bare sockets leave the cores to the service."""
    parts = urlsplit(url)

    async def post(body: dict) -> dict:
        content = json.dumps(body).encode()
        reader, writer = await asyncio.open_connection(parts.hostname, parts.port)
        head = f"POST {parts.path} HTTP/1.1\r\nHost: {parts.netloc}\r\nConnection: close\r\n"
        writer.write(
            f"{head}Content-Type: application/json\r\nContent-Length: {len(content)}\r\n\r\n".encode() + content
        )
        reply = await reader.read()
        writer.close()
        return json.loads(reply.partition(b"\r\n\r\n")[2])

    async def post_each() -> list[dict]:
        return await asyncio.gather(*map(post, bodies))

    return uvloop.run(post_each())
