"""How providers differ, as data."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from armor_async.models.call import Dimension

# Input, cached and output tokens and the output cap, to what they take from each token quota.
QuotaRule = Callable[[int, int, int, int], dict[Dimension, int]]


def _all_tokens(input_tokens: int, cached: int, output: int, cap: int) -> dict[Dimension, int]:
    return {"tokens": input_tokens + output}


def _input_or_cap(input_tokens: int, cached: int, output: int, cap: int) -> dict[Dimension, int]:
    return {"tokens": max(cap, input_tokens)}


def _input_only(input_tokens: int, cached: int, output: int, cap: int) -> dict[Dimension, int]:
    return {"input_tokens": input_tokens}


def _uncached_input_and_output(input_tokens: int, cached: int, output: int, cap: int) -> dict[Dimension, int]:
    return {"input_tokens": input_tokens - cached, "output_tokens": output}


@dataclass(frozen=True)
class Provider:
    wire: Literal["openai", "gemini", "anthropic"] = "openai"
    base_url: str | None = None
    url_variable: str | None = None
    api_root: str = ""  # added to a base URL that lacks it
    key_variables: tuple[str, ...] = ()
    key_header: str = "authorization"
    domains: tuple[str, ...] = ()  # with their subdomains, the hosts that the key belongs to
    headers: Mapping[str, str] = field(default_factory=dict)
    header_variables: Mapping[str, str] = field(default_factory=dict)
    self_hosted: bool = False
    flex: bool = False
    prefix_cache: bool = False
    quota: QuotaRule = _all_tokens
    price_list: str | None = None  # the provider's id in genai-prices

    # The rest concerns the OpenAI wire format.
    cap_field: str = "max_tokens"
    effort_field: Literal["reasoning_effort", "reasoning", "thinking"] = "reasoning_effort"
    cache_controls: bool = False
    enforces_schema: bool = True
    schema_in_prompt: bool = False
    body: Mapping[str, object] = field(default_factory=dict)


PROVIDERS = {
    "openai": Provider(
        base_url="https://api.openai.com/v1",
        url_variable="OPENAI_BASE_URL",
        key_variables=("OPENAI_API_KEY",),
        domains=("api.openai.com",),
        header_variables={"openai-organization": "OPENAI_ORG_ID", "openai-project": "OPENAI_PROJECT_ID"},
        flex=True,
        prefix_cache=True,
        quota=_input_or_cap,
        price_list="openai",
        cap_field="max_completion_tokens",
        cache_controls=True,
        body={"store": False},
    ),
    "gemini": Provider(
        wire="gemini",
        base_url="https://generativelanguage.googleapis.com",
        url_variable="GOOGLE_GEMINI_BASE_URL",
        api_root="/v1beta",
        key_variables=("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        key_header="x-goog-api-key",
        domains=("generativelanguage.googleapis.com",),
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
        domains=("api.anthropic.com",),
        headers={"anthropic-version": "2026-10-21"},
        prefix_cache=True,
        quota=_uncached_input_and_output,
        price_list="anthropic",
    ),
    "azure": Provider(
        url_variable="AZURE_OPENAI_ENDPOINT",
        api_root="/openai/v1",
        key_variables=("AZURE_OPENAI_API_KEY",),
        key_header="api-key",
        domains=("openai.azure.com", "cognitiveservices.azure.com", "services.ai.azure.com", "openai.azure.us"),
        prefix_cache=True,
        quota=_input_or_cap,
        price_list="azure",
        cap_field="max_completion_tokens",
        cache_controls=True,
    ),
    "openrouter": Provider(
        base_url="https://openrouter.ai/api/v1",
        url_variable="OPENROUTER_BASE_URL",
        key_variables=("OPENROUTER_API_KEY",),
        domains=("openrouter.ai",),
        price_list="openrouter",
        effort_field="reasoning",
        schema_in_prompt=True,
        body={"provider": {"require_parameters": True}},
    ),
    "deepseek": Provider(
        base_url="https://api.deepseek.com",
        url_variable="DEEPSEEK_BASE_URL",
        key_variables=("DEEPSEEK_API_KEY",),
        domains=("api.deepseek.com",),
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
