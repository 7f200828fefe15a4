"""How providers differ, as data."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from armor_async.models.call import Dimension

# Input, cached and output tokens and the output cap, to what they take from each token quota.
QuotaRule = Callable[[int, int, int, int], dict[Dimension, int]]


def _all_tokens(input_tokens: int, cached: int, output: int, cap: int) -> dict[Dimension, int]:
    return {"tokens": input_tokens + output}


def _input_or_cap(input_tokens: int, cached: int, output: int, cap: int) -> dict[Dimension, int]:
    return {"tokens": max(cap, input_tokens)}


def _input_and_cap(input_tokens: int, cached: int, output: int, cap: int) -> dict[Dimension, int]:
    return {"tokens": input_tokens + cap}


def _input_only(input_tokens: int, cached: int, output: int, cap: int) -> dict[Dimension, int]:
    return {"input_tokens": input_tokens}


def _uncached_input_and_output(input_tokens: int, cached: int, output: int, cap: int) -> dict[Dimension, int]:
    return {"input_tokens": input_tokens - cached, "output_tokens": output}


def _under(*domains: str) -> tuple[str, ...]:
    return tuple(rf"(.+\.)?{re.escape(domain)}" for domain in domains)


@dataclass(frozen=True)
class Provider:
    wire: Literal["openai", "gemini", "anthropic"] = "openai"
    base_url: str | None = None  # a cloud's credential gives {host}
    url_variable: str | None = None
    api_root: str = ""  # added to a base URL that lacks it
    path: str | None = None  # in place of the wire format's. A cloud's credential gives {project} and {region}
    cloud: Literal["google", "aws", "azure"] | None = None  # whose credentials are used when there is no key
    key_variables: tuple[str, ...] = ()
    key_header: str = "authorization"
    hosts: tuple[str, ...] = ()  # patterns of the hosts that the key belongs to
    headers: Mapping[str, str] = field(default_factory=dict)
    header_variables: Mapping[str, str] = field(default_factory=dict)
    self_hosted: bool = False
    flex: bool = False
    prefix_cache: bool = False
    quota: QuotaRule = _all_tokens
    price_list: str | None = None  # the provider's id in genai-prices
    states_cost: bool = False  # in each reply, and lists its upstreams' prices
    body: Mapping[str, object] = field(default_factory=dict)
    families: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # changes for the models that match

    # The rest concerns the OpenAI wire format.
    cap_field: str = "max_tokens"
    effort_field: Literal["reasoning_effort", "reasoning", "thinking"] = "reasoning_effort"
    cache_controls: bool = False
    enforces_schema: bool = True
    schema_in_prompt: bool = False

    def serving(self, model: str) -> "Provider":
        changes = next((changes for pattern, changes in self.families.items() if re.search(pattern, model)), {})
        return replace(self, **changes)


_ANTHROPIC_VERSION = "2026-10-21"
_CLAUDE_ON_A_CLOUD = {
    "wire": "anthropic",
    "body": {"anthropic_version": _ANTHROPIC_VERSION},
    "prefix_cache": True,
}
_VERTEX_PROJECT = "/projects/{project}/locations/{region}"

PROVIDERS = {
    "openai": Provider(
        base_url="https://api.openai.com/v1",
        url_variable="OPENAI_BASE_URL",
        key_variables=("OPENAI_API_KEY",),
        hosts=_under("api.openai.com"),
        header_variables={"openai-organization": "OPENAI_ORG_ID", "openai-project": "OPENAI_PROJECT_ID"},
        flex=True,
        prefix_cache=True,
        quota=_input_or_cap,
        price_list="openai",
        cap_field="max_completion_tokens",
        cache_controls=True,
        # With no tier named, the project's applies, which may cost double. With no identifier, attacks that
        # OpenAI takes for abuse count against the whole organisation.
        body={"store": False, "service_tier": "default", "safety_identifier": "armor-async"},
    ),
    "gemini": Provider(
        wire="gemini",
        base_url="https://generativelanguage.googleapis.com",
        url_variable="GOOGLE_GEMINI_BASE_URL",
        api_root="/v1beta",
        key_variables=("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        key_header="x-goog-api-key",
        hosts=_under("generativelanguage.googleapis.com"),
        flex=True,
        prefix_cache=True,
        quota=_input_only,
        price_list="google",
    ),
    "anthropic": Provider(
        wire="anthropic",
        base_url="https://api.anthropic.com",
        url_variable="ANTHROPIC_BASE_URL",
        api_root="/v1",
        key_variables=("ANTHROPIC_API_KEY",),
        key_header="x-api-key",
        hosts=_under("api.anthropic.com"),
        headers={"anthropic-version": _ANTHROPIC_VERSION},
        prefix_cache=True,
        quota=_uncached_input_and_output,
        price_list="anthropic",
    ),
    "azure": Provider(
        url_variable="AZURE_OPENAI_ENDPOINT",
        api_root="/openai/v1",
        cloud="azure",
        key_variables=("AZURE_OPENAI_API_KEY",),
        key_header="api-key",
        hosts=_under("openai.azure.com", "cognitiveservices.azure.com", "services.ai.azure.com", "openai.azure.us"),
        prefix_cache=True,
        quota=_input_and_cap,
        price_list="azure",
        cap_field="max_completion_tokens",
        cache_controls=True,
        body={"service_tier": "default"},
    ),
    "vertex": Provider(
        wire="gemini",
        base_url="https://{host}",
        url_variable="GOOGLE_VERTEX_BASE_URL",
        api_root="/v1",
        path=_VERTEX_PROJECT + "/publishers/google/models/{model}:generateContent",
        cloud="google",
        hosts=(r"([\w-]+-)?aiplatform(\.\w+\.rep)?\.googleapis\.com",),
        prefix_cache=True,
        price_list="google",
        families={
            "^claude": {
                **_CLAUDE_ON_A_CLOUD,
                "path": _VERTEX_PROJECT + "/publishers/anthropic/models/{model}:rawPredict",
            },
            "/": {
                "wire": "openai",
                "path": _VERTEX_PROJECT + "/endpoints/openapi/chat/completions",
                "prefix_cache": False,
                "schema_in_prompt": True,
            },
        },
    ),
    "bedrock": Provider(
        base_url="https://{host}",
        url_variable="AWS_ENDPOINT_URL_BEDROCK_RUNTIME",
        path="/openai/v1/chat/completions",
        cloud="aws",
        key_variables=("AWS_BEARER_TOKEN_BEDROCK",),
        # Anyone can have a host under amazonaws.com. Regions are spelt out, or a bucket could pass for one.
        hosts=(r"bedrock-runtime(-fips)?\.[a-z]{2}(-[a-z]+)+-\d\.amazonaws\.com",),
        price_list="aws",
        cap_field="max_completion_tokens",
        schema_in_prompt=True,
        families={"claude|^arn:": {**_CLAUDE_ON_A_CLOUD, "path": "/model/{model}/invoke"}},
    ),
    "openrouter": Provider(
        base_url="https://openrouter.ai/api/v1",
        url_variable="OPENROUTER_BASE_URL",
        key_variables=("OPENROUTER_API_KEY",),
        hosts=_under("openrouter.ai"),
        price_list="openrouter",
        states_cost=True,
        effort_field="reasoning",
        schema_in_prompt=True,
        body={"provider": {"require_parameters": True}},
    ),
    "deepseek": Provider(
        base_url="https://api.deepseek.com",
        url_variable="DEEPSEEK_BASE_URL",
        key_variables=("DEEPSEEK_API_KEY",),
        hosts=_under("api.deepseek.com"),
        prefix_cache=True,
        price_list="deepseek",
        effort_field="thinking",
        enforces_schema=False,
        schema_in_prompt=True,
    ),
    "compatible": Provider(
        url_variable="COMPATIBLE_BASE_URL",
        key_variables=("COMPATIBLE_API_KEY",),
        self_hosted=True,
        schema_in_prompt=True,
    ),
    # Its requests go to a transport inside this process, never to this address.
    "local": Provider(base_url="http://local.invalid", self_hosted=True),
}


def key_variables(provider_name: str) -> tuple[str, ...]:
    return PROVIDERS[provider_name].key_variables


def has_key(provider_name: str, env: Mapping[str, str]) -> bool:
    return any(env.get(variable, "").strip() for variable in key_variables(provider_name))
