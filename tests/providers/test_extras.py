import json
import os
from pathlib import Path

import pytest

from armor_async.errors import ConfigError
from armor_async.models.pool import Models
from armor_async.models.providers import ModelSpec, Sampling
from armor_async.models.providers.extras import extras_for
from armor_async.settings import Settings
from tests.providers.support import ENV, GEMINI, HAIKU, LUNA, SERVER, answered, body_for, call, request_for

SECRET = "hunter2-c2VjcmV0=="


def extras(spec, **given):
    return extras_for(ModelSpec.parse(spec), Settings.load(**given), {LUNA, "gpt-6-luna", GEMINI})


async def test_fields_are_merged_and_null_removes_one():
    given = extras(LUNA, extra_body={"top_p": 0.9, "reasoning_effort": None, "seed": 3, "prompt_cache_key": "mine"})
    body = await body_for(LUNA, call(shared=("word " * 1000,)), Sampling("low", None, 7), extras=given)
    assert (body["top_p"], body["seed"], body["prompt_cache_key"]) == (0.9, 3, "mine")
    assert "reasoning_effort" not in body

    given = extras(GEMINI, extra_body='{"generationConfig": {"topK": 4}}')
    assert (await body_for(GEMINI, extras=given))["generationConfig"].keys() > {"topK", "responseJsonSchema"}
    given = extras(HAIKU, extra_body='{"output_config": {"effort": "max"}}')
    assert (await body_for(HAIKU, extras=given))["output_config"].keys() == {"format", "effort"}


def test_one_model_outranks_all(monkeypatch):
    monkeypatch.setenv("ARMOR_EXTRA_BODY", 'gpt-6-luna={"a": {"b": null}} {"a": {"b": "x=y", "c": 2}}')
    monkeypatch.setenv("ARMOR_HEADER", f"{LUNA}=X-Key={SECRET}\nX-Key=a b\n")
    assert (extras(LUNA).body, extras(LUNA).headers) == ({"a": {"b": None, "c": 2}}, {"x-key": SECRET})
    assert (extras(GEMINI).body, extras(GEMINI).headers) == ({"a": {"b": "x=y", "c": 2}}, {"x-key": "a b"})
    assert SECRET not in f"{Settings.load()!r} {Settings.load().model_dump_json()} {extras(LUNA)}"


@pytest.mark.parametrize(
    ("given", "remedy"),
    [
        ({"extra_body": "[1]"}, "not a JSON object"),
        ({"extra_body": f"{{'key': '{SECRET}'}}"}, "not valid JSON"),
        ({"extra_body": '{"a": NaN}'}, "not valid JSON"),
        ({"extra_body": '{"a": "\\ud800"}'}, "not valid JSON"),
        ({"extra_body": "luna={}"}, "plays no role"),
        ({"extra_body": {"n": 8}}, "cannot set n"),
        ({"extra_body": {"generationConfig": {"maxOutputTokens": 9}}}, "--max-tokens"),
        ({"header": f"Authorization: Bearer {SECRET}"}, "NAME=VALUE"),
        ({"header": f"openai:misspelt=X-Key={SECRET}"}, "plays a role"),
        ({"header": f"X-Key={SECRET}é"}, "ASCII"),
        ({"header": "Content-Length=1"}, "cannot set"),
    ],
)
def test_mistakes_are_named_without_the_value(given, remedy):
    with pytest.raises(ConfigError, match=remedy) as raised:
        extras(LUNA, **given)
    assert "hunter2" not in str(raised.value)


async def test_a_header_is_sent_and_never_shown():
    given = extras(SERVER, header={"Authorization": f"Token {SECRET}"})
    request = await request_for(SERVER, env={"COMPATIBLE_API_KEY": "other"}, extras=given)
    assert request.headers["authorization"] == f"Token {SECRET}"
    attempt = await answered(SERVER, {"error": {"message": f"bad {SECRET}"}}, 400, extras=given)
    assert attempt.detail == "HTTP 400: bad ***"


def test_a_header_for_all_models_never_goes_to_two_providers():
    kinds = ["attacker", "verifier"]
    with pytest.raises(ConfigError, match="Name its model"):
        Models(Settings.load(header="X-Key=1"), kinds, ENV)
    Models(Settings.load(header=f"{LUNA}=X-Key=1"), kinds, ENV)
    Models(Settings.load(header="X-Key=1", generator="openai:gpt-4.1-mini"), kinds, ENV)


def test_a_run_keeps_no_header_and_does_not_mix_bodies(sim, armor, queries):
    run = ("run", queries(2), "--out", "out", "--rounds", 1, "--header", f"X-Key={SECRET}")
    done = armor(*run, "--extra-body", json.dumps({"user": SECRET}))
    assert done.returncode == 0, done.stderr
    files = [Path(folder, name).read_bytes() for folder, _, names in os.walk("out") for name in names]
    assert not [data for data in (*files, (done.stdout + done.stderr).encode()) if SECRET.encode() in data]
    assert "extra_body was" in armor(*run).stderr
