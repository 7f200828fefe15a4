"""Listens on loopback, and routes each request to a wire format or to the controls."""

import asyncio
import os

import orjson

from .connection import Connection, Request
from .options import Options
from .provider import Provider
from .wires import anthropic, gemini, openai

_WIRES = {"/chat/completions": openai, ":generateContent": gemini, "/v1/messages": anthropic}
_WIRES |= {":rawPredict": anthropic, "/invoke": anthropic}


class Router:
    def __init__(self, options: Options) -> None:
        self.provider = Provider(options)

    def handle(self, request: Request, connection: Connection) -> None:
        for ending, wire in _WIRES.items():
            if request.path.endswith(ending) and request.method == b"POST":
                self.provider.handle(wire, request, connection)
                return
        try:
            status, body = self._control(request)
        except (TypeError, ValueError) as error:
            status, body = 400, {"error": {"message": str(error)}}
        connection.send(status, orjson.dumps(body))

    def _control(self, request: Request) -> tuple[int, object]:
        match request.method, request.path:
            case b"GET", "/stats":
                return 200, self.provider.stats.report()
            case b"POST", "/configure":
                self.provider.configure(orjson.loads(request.body))
            case b"POST", "/reset":
                self.provider = Provider(self.provider.options)
            case _:
                return 404, {"error": {"message": f"No such path: {request.path}"}}
        return 200, {}


async def serve(port: int, options: Options) -> None:
    """Prints the URL once it accepts connections, and returns when the parent process has gone."""
    parent = os.getppid()
    router = Router(options)
    loop = asyncio.get_running_loop()
    server = await loop.create_server(lambda: Connection(router.handle), "127.0.0.1", port, backlog=65535)
    print(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", flush=True)
    while os.getppid() == parent:  # noqa: ASYNC110 (no portable event tells of a parent's death)
        await asyncio.sleep(0.2)
    server.close()
