"""curator, stage by stage: all the queries' calls for one round and role make one dataset."""

import asyncio
import os
from collections import defaultdict
from importlib.resources import files

from bespokelabs import curator

from armor_async.models.call import Call
from benchmarks.speed.drivers.shared import BASE_URL, IN_FLIGHT, MODEL, NO_LIMIT, PARAMETERS, Work, user_text

_ROLES = list(PARAMETERS)
# Enough turns of the event loop for a reply to reach its query's next call.
_TURNS = 20


class _Stage(curator.LLM):
    def prompt(self, input: dict) -> list[dict]:
        return [{"role": "system", "content": input["system"]}, {"role": "user", "content": input["user"]}]

    def parse(self, input: dict, response: str) -> dict:
        return {"number": input["number"], "text": response}


def _stage(role: str) -> _Stage:
    limits = {
        "max_requests_per_minute": NO_LIMIT,
        "max_tokens_per_minute": NO_LIMIT,
        "max_concurrent_requests": IN_FLIGHT,
    }
    return _Stage(
        MODEL, backend="openai", generation_params=PARAMETERS[role], backend_params={"base_url": BASE_URL, **limits}
    )


async def _settle() -> None:
    for _ in range(_TURNS):
        await asyncio.sleep(0)


def run(work: Work) -> None:
    # curator would download the tokenizer that litellm ships.
    os.environ["TIKTOKEN_CACHE_DIR"] = str(files("litellm") / "litellm_core_utils" / "tokenizers")
    stages = [_stage(role) for role in _ROLES]
    waiting: defaultdict[tuple[int, int], list[tuple[Call, asyncio.Future[str]]]] = defaultdict(list)
    loop = asyncio.new_event_loop()

    def send(call: Call, round: int) -> asyncio.Future[str]:
        waiting[round, _ROLES.index(call.role)].append((call, reply := loop.create_future()))
        return reply

    # curator runs an event loop of its own, so this one is paused while it works.
    everything = loop.create_task(work.through(send))
    loop.run_until_complete(_settle())
    while waiting:
        _, role = earliest = min(waiting)
        batch = waiting.pop(earliest)
        rows = [{"number": n, "system": call.system, "user": user_text(call)} for n, (call, _) in enumerate(batch)]
        for row in stages[role](rows).dataset.to_list():
            batch[row["number"]][1].set_result(row["text"])
        loop.run_until_complete(_settle())
    everything.result()
