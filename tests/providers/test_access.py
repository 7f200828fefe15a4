import pytest

from armor_async.errors import ConfigError
from armor_async.models.providers import ModelSpec, has_key, key_variables
from tests.providers.support import ENV, GEMINI, HAIKU, KEY, LUNA, SERVER, answered, endpoint, request_for


@pytest.mark.parametrize(
    ("text", "model", "url"),
    [
        ("openai:gpt-6-luna", "gpt-6-luna", None),
        ("compatible:qwen3:8b@http://localhost:11434/v1/", "qwen3:8b", "http://localhost:11434/v1"),
        ("compatible:@cf/meta/llama@https://me:pw@host/v1", "@cf/meta/llama", "https://me:pw@host/v1"),
        ("anthropic:claude-haiku-4-5@20251001", "claude-haiku-4-5@20251001", None),
    ],
)
def test_spec(text, model, url):
    spec = ModelSpec.parse(text)
    assert (spec.model, spec.base_url, spec.name) == (model, url, f"{spec.provider}:{model}")
    assert "pw" not in f"{spec} {spec!r}"
    assert {spec} == {ModelSpec.parse(text)}


@pytest.mark.parametrize(
    ("text", "remedy"),
    [
        ("gpt-6-luna", "provider:model"),
        ("openai:", "Name the model"),
        ("compatible:http://me:pw@host/v1", "Name the model"),
        ("compatible:qwen@localhost:8000/v1", "http://"),
        ("compatible:qwen@ftp://me:pw@host", "http://"),
        ("compatible:qwen", "COMPATIBLE_BASE_URL"),
        ("local:model@http://host", "compatible:"),
        ("openai:gpt-6-luna", "OPENAI_API_KEY"),
        ("azure:mine", "AZURE_OPENAI_ENDPOINT"),
    ],
)
def test_a_bad_spec_or_a_missing_setting_names_the_remedy(text, remedy):
    with pytest.raises(ConfigError, match=remedy) as raised:
        endpoint(text, env={})
    assert "pw" not in str(raised.value)


def test_keys():
    assert has_key("gemini", {"GOOGLE_API_KEY": "k"})
    assert not has_key("openai", {"OPENAI_API_KEY": " "})
    assert key_variables("local") == ()
    with pytest.raises(ConfigError, match="Copy it again"):
        endpoint(LUNA, env={"OPENAI_API_KEY": "sk-one\ntwo"})


@pytest.mark.parametrize(
    ("spec", "url", "header"),
    [
        (LUNA, "https://api.openai.com/v1/chat/completions", "authorization"),
        (f"{LUNA}@https://eu.api.openai.com", "https://eu.api.openai.com/v1/chat/completions", "authorization"),
        ("gemini:m", "https://generativelanguage.googleapis.com/v1beta/models/m:generateContent", "x-goog-api-key"),
        ("gemini:models/m@http://[::1]:9/v1beta", "http://[::1]:9/v1beta/models/m:generateContent", "x-goog-api-key"),
        (HAIKU, "https://api.anthropic.com/v1/messages", "x-api-key"),
        ("azure:mine", "https://acme.openai.azure.com/openai/v1/chat/completions", "api-key"),
        ("openrouter:a/b", "https://openrouter.ai/api/v1/chat/completions", "authorization"),
        ("deepseek:deepseek-flash", "https://api.deepseek.com/chat/completions", "authorization"),
        (SERVER, "http://127.0.0.1:8000/v1/chat/completions", None),
        (f"{SERVER}/x/chat/completions?a=b", "http://127.0.0.1:8000/x/chat/completions?a=b", None),
    ],
)
async def test_url_and_key_header(spec, url, header):
    request = await request_for(spec)
    assert str(request.url) == url
    assert [name for name, value in request.headers.items() if KEY in value] == ([header] if header else [])


@pytest.mark.parametrize("url", ["https://other.test/v1", "https://api.openai.com.test", "http://api.openai.com"])
def test_a_key_is_not_lent_to_another_host(url):
    with pytest.raises(ConfigError, match="COMPATIBLE_API_KEY"):
        endpoint(f"{LUNA}@{url}")


async def test_a_gateway_named_beside_the_key_gets_it():
    env = ENV | {"OPENAI_BASE_URL": "https://gateway.test/v1", "OPENAI_PROJECT_ID": "p1"}
    request = await request_for(f"{LUNA}@https://gateway.test/team/v1", env=env)
    assert (request.headers["authorization"], request.headers["openai-project"]) == (f"Bearer {KEY}", "p1")


async def test_secrets_are_scrubbed():
    spec = "compatible:qwen@http://me:hunter2@127.0.0.1/v1?token=tok12345"
    message = f"{KEY} hunter2 tok12345 sk-proj-****abcd \x1b[2J"
    attempt = await answered(spec, {"error": {"message": message}}, 404, env={"COMPATIBLE_API_KEY": KEY})
    assert attempt.detail.startswith("HTTP 404: *** *** *** *** [2J.")
    assert attempt.detail.endswith("(http://127.0.0.1/v1).")
    assert endpoint(spec).key == ("compatible:qwen", "http://127.0.0.1/v1")
    assert (await request_for(spec)).headers["authorization"] == "Basic bWU6aHVudGVyMg=="


@pytest.mark.parametrize(
    ("spec", "flex", "cache_minimum", "concurrency", "quota"),
    [
        (LUNA, True, 1024, None, {"tokens": 800}),
        (GEMINI, True, 4096, None, {"input_tokens": 500}),
        (HAIKU, False, 512, None, {"input_tokens": 400, "output_tokens": 30}),
        ("deepseek:deepseek-flash", False, 1024, 2500, {"tokens": 530}),
        (SERVER, False, None, None, {"tokens": 530}),
        ("local:folder", False, None, 1, {"tokens": 530}),
    ],
)
def test_what_lanes_read(spec, flex, cache_minimum, concurrency, quota):
    model = endpoint(spec, flex=True)
    assert (model.flex, model.cache_minimum, model.max_concurrency) == (flex, cache_minimum, concurrency)
    assert list(model.quota_use(500, 100, 30, 800).items()) == list(quota.items())
