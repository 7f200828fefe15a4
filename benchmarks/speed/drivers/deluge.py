"""lm-deluge: a client for each role, one shared connection pool, and no progress display."""

import aiohttp
import uvloop
from lm_deluge import Conversation, LLMClient, tracker
from lm_deluge.models import registry

from armor_async.models.call import Call
from benchmarks.speed.drivers.shared import (
    ATTEMPTS,
    BASE_URL,
    IN_FLIGHT,
    MODEL,
    NO_LIMIT,
    PARAMETERS,
    TIMEOUT,
    Work,
    user_text,
)


def _client(role: str) -> LLMClient:
    # The schema goes in `extra_body`: `output_schema` would copy it for each call, and drop its name.
    client = LLMClient(
        MODEL,
        max_requests_per_minute=NO_LIMIT,
        max_tokens_per_minute=NO_LIMIT,
        max_concurrent_requests=IN_FLIGHT,
        request_timeout=TIMEOUT,
        max_attempts=ATTEMPTS,
        extra_body=PARAMETERS[role],
    )
    return client.open(show_progress=False)


async def drive(work: Work) -> None:
    tracker.DEFAULT_COOLDOWN_SECONDS = 0  # or each 429 would stop every call for ten seconds
    registry[MODEL].api_base = BASE_URL
    clients = {role: _client(role) for role in PARAMETERS}
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:

        async def send(call: Call, round: int) -> str:
            client = clients[call.role]
            prompt = Conversation().system(call.system).user(user_text(call))
            return (await client.wait_for(client.start_nowait(prompt, http_session=session))).completion

        await work.through(send)


def run(work: Work) -> None:
    uvloop.run(drive(work))
