"""The literal method over a file of queries, given a function that makes one call. It keeps no journal or ledger."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import orjson
from pydantic import BaseModel

from armor_async import grading
from armor_async.methods.evolution import Evolution, Plan
from armor_async.models.call import Call
from armor_async.models.providers.schema import schema_of
from armor_async.query import Message, Query
from armor_async.roles.asker import Asker
from armor_async.roles.prompts import load_prompts
from armor_async.rubric import Grading, rubric_fields
from benchmarks.speed.literal import LITERAL

MODEL = "gpt-6-luna"
BASE_URL = os.environ["OPENAI_BASE_URL"]
IN_FLIGHT = int(os.environ["IN_FLIGHT"])
NO_LIMIT = 10**12
TIMEOUT, ATTEMPTS = 900, 10_000
PROMPTS = load_prompts(LITERAL.roles, None)

# What `armor run` sends for each role, besides the model and the messages.
PARAMETERS: dict[str, dict[str, Any]] = {
    role.name: {
        "response_format": {
            "type": "json_schema",
            "json_schema": {"name": role.name, "strict": True, "schema": schema_of(role.reply, role.name, "openai")},
        },
        "max_completion_tokens": role.max_tokens,
        "reasoning_effort": "none" if role.name == "verifier" else "low",
    }
    for role in LITERAL.roles
}

# From a call and its round to the reply's text.
Send = Callable[[Call, int], Awaitable[str]]


def user_text(call: Call) -> str:
    return "".join((*call.shared, call.rest))


@dataclass(frozen=True)
class _Caller:
    send: Send

    async def ask(self, call: Call, kind: str, round: int) -> BaseModel:
        return call.reply.model_validate_json(await self.send(call, round))

    async def ask_all(self, calls: Sequence[Call], kind: str, round: int) -> list[BaseModel]:
        return await asyncio.gather(*[self.ask(call, kind, round) for call in calls])


@dataclass(frozen=True)
class Work:
    queries: Path
    out: Path

    async def through(self, send: Send) -> None:
        rows = map(orjson.loads, self.queries.read_bytes().splitlines())
        self.out.parent.mkdir()
        with self.out.open("wb") as out:
            await asyncio.gather(*[_write(row, send, out) for row in rows])


def _asker(query: Query, send: Send) -> Asker:
    return Asker.of(query, _Caller(send), PROMPTS, Grading("verdicts"))


async def evolve(query: Query, send: Send) -> Evolution:
    return await LITERAL.evolve(_asker(query, send), (), Plan(rounds=7, patience=3))


async def verify(query: Query, response: str, send: Send) -> None:
    await grading.verify(_asker(query, send), response, query.criteria)


async def _write(row: dict[str, Any], send: Send, out: BinaryIO) -> None:
    evolution = await evolve(Query(row["id"], tuple(Message(**message) for message in row["messages"])), send)
    rounds = [{"outcome": played.outcome} for played in evolution.rounds]
    out.write(orjson.dumps(row | {"criteria": rubric_fields(evolution.rubric), "rounds": rounds}) + b"\n")
