"""Reply types, replies in each wire format, and an endpoint over a fake transport."""

import json
from typing import Literal

import httpx
from pydantic import BaseModel, Field

from armor_async.models.call import Call
from armor_async.models.providers import Endpoint, ModelSpec, Sampling

LUNA, GEMINI, HAIKU = "openai:gpt-6-luna", "gemini:gemini-3.1-flash-lite", "anthropic:claude-haiku-5-5"
SERVER = "compatible:qwen@http://127.0.0.1:8000"
KEY = "secret-key-0123456789"
ENV = {
    **{f"{name}_API_KEY": KEY for name in ("OPENAI", "GEMINI", "ANTHROPIC", "AZURE_OPENAI", "OPENROUTER", "DEEPSEEK")},
    "AZURE_OPENAI_ENDPOINT": "https://acme.openai.azure.com/",
}
TEXT = '{"reason": "It does.", "verdict": "PASS"}'


class Verdict(BaseModel):
    reason: str
    verdict: Literal["PASS", "FAIL"]


class Edit(BaseModel):
    action: Literal["add", "replace", "remove"]
    number: int | None = Field(default=None, ge=1)
    text: str | None = Field(min_length=1)


class Repair(BaseModel):
    title: Literal["edits"]
    first: Edit = Field(description="The edit that matters most.")
    edits: list[Edit] = Field(min_length=2, max_length=8)


def call(**changes):
    fields = {"system": "Judge.", "shared": ("task ", "response "), "rest": "criterion", "max_tokens": 800}
    return Call(**{"role": "verifier", "reply": Verdict, **fields, **changes})


def chat(content=TEXT, finish_reason="stop", refusal=None, **fields):
    message = {"role": "assistant", "content": content, "refusal": refusal}
    choices = [{"index": 0, "message": message, "finish_reason": finish_reason}]
    return {"id": "c", "object": "chat.completion", "created": 0, "model": "m", "choices": choices, **fields}


def endpoint(spec, *, env=ENV, flex=False, **options):
    return Endpoint(ModelSpec.parse(spec), env=env, flex=flex, timeout=30, **options)


def scripted(spec, answer, **options):
    """An endpoint whose server is `answer(body, request)`, giving a reply or (status, message). Also the bodies."""
    bodies = []

    def handle(request):
        bodies.append(json.loads(request.content))
        reply = answer(bodies[-1], request)
        if isinstance(reply, tuple):
            return httpx.Response(reply[0], json={"error": {"message": reply[1]}})
        return httpx.Response(200, json=reply)

    return endpoint(spec, transport=httpx.MockTransport(handle), **options), bodies


async def answered(spec, reply, status=200, headers=None, *, asked=None, **options):
    content = reply if isinstance(reply, bytes) else json.dumps(reply)
    transport = httpx.MockTransport(lambda _: httpx.Response(status, headers=headers, content=content))
    return await endpoint(spec, transport=transport, **options).send(asked or call(), Sampling())


async def request_for(spec, asked=None, sampling=None, **options):
    requests = []
    transport = httpx.MockTransport(lambda request: requests.append(request) or httpx.Response(500))
    await endpoint(spec, transport=transport, **options).send(asked or call(), sampling or Sampling())
    (request,) = requests
    return request


async def body_for(spec, asked=None, sampling=None, **options):
    return json.loads((await request_for(spec, asked, sampling, **options)).content)
