"""The openai SDK on aiohttp, as its README advises for concurrency."""

import asyncio

import uvloop
from openai import DEFAULT_CONNECTION_LIMITS, AsyncOpenAI, DefaultAioHttpClient

from armor_async.models.call import Call
from benchmarks.speed.drivers.shared import ATTEMPTS, BASE_URL, IN_FLIGHT, MODEL, PARAMETERS, TIMEOUT, Work, user_text


async def drive(work: Work) -> None:
    limits = type(DEFAULT_CONNECTION_LIMITS)(max_connections=IN_FLIGHT, max_keepalive_connections=IN_FLIGHT)
    slots = asyncio.Semaphore(IN_FLIGHT)
    pool = DefaultAioHttpClient(limits=limits)
    async with AsyncOpenAI(base_url=BASE_URL, http_client=pool, timeout=TIMEOUT, max_retries=ATTEMPTS) as client:

        async def send(call: Call, round: int) -> str:
            messages = [{"role": "system", "content": call.system}, {"role": "user", "content": user_text(call)}]
            async with slots:
                # `extra_body` spares the SDK a walk through the schema on each call.
                reply = await client.chat.completions.create(
                    model=MODEL, messages=messages, extra_body=PARAMETERS[call.role]
                )
            return reply.choices[0].message.content

        await work.through(send)


def run(work: Work) -> None:
    uvloop.run(drive(work))
