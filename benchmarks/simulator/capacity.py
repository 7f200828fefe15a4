"""How many calls the simulator can serve: python -m benchmarks.simulator.capacity"""

import asyncio
import os
import resource
import time
from itertools import cycle

import orjson
import uvloop

from .catalog import KEYS
from .launcher import Simulator, simulator
from .seeded import prose

CONNECTIONS = 5_000
LATENCY = 0.1
SECONDS = 5


def _verifier_request(number: int) -> bytes:
    blocks = {"task": prose(200, number), "response": prose(300, number), "criterion": prose(25, number)}
    data = "\n".join(f"<{name}-00000000>\n{text}\n</{name}-00000000>" for name, text in blocks.items())
    fields = {"reason": {"type": "string"}, "verdict": {"type": "string", "enum": ["PASS", "FAIL"]}}
    schema = {"name": "verifier", "schema": {"type": "object", "properties": fields}}
    messages = [{"role": "developer", "content": prose(300, "instructions")}, {"role": "user", "content": data}]
    body = orjson.dumps(
        {"model": "gpt-6-luna", "messages": messages, "response_format": {"type": "json_schema", "json_schema": schema}}
    )
    head = f"POST /v1/chat/completions HTTP/1.1\r\nauthorization: Bearer {KEYS['openai']}\r\n"
    return f"{head}content-length: {len(body)}\r\n\r\n".encode() + body


async def _measure(sim: Simulator) -> None:
    requests = cycle([_verifier_request(number) for number in range(20_000)])

    async def call_again_and_again() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", int(sim.url.rpartition(":")[2]))
        try:
            while True:
                writer.write(next(requests))
                await reader.readuntil(b"}}}")  # The end of the usage, which comes last.
        finally:
            writer.close()

    callers = [asyncio.create_task(call_again_and_again()) for _ in range(CONNECTIONS)]
    await asyncio.sleep(1)
    before, start = await asyncio.to_thread(sim.stats), time.monotonic()
    await asyncio.sleep(SECONDS)
    after, seconds = await asyncio.to_thread(sim.stats), time.monotonic() - start
    for caller in callers:
        caller.cancel()
    calls = after["billed_calls"] - before["billed_calls"]
    cpu_ms = (after["cpu_seconds"] - before["cpu_seconds"]) * 1000
    print(f"{calls / seconds:,.0f} calls/s, {cpu_ms / calls:.3f} CPU ms a call, statuses {after['by_status']}")
    print(f"{CONNECTIONS:,} connections, peak of {after['peak_in_flight']:,} calls in flight")


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_NOFILE, (2 * CONNECTIONS, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    client_core, simulator_core, *_ = sorted(os.sched_getaffinity(0))
    with simulator(cpu=simulator_core, latency=LATENCY, rpm=10**9, tpm=10**12) as running:
        os.sched_setaffinity(0, {client_core})
        uvloop.run(_measure(running))
