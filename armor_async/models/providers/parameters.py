"""Optional parameters that a model turns out to reject. A table of models will always be behind."""

import re

Without = frozenset[str]

# What can be left out, and how a rejection names it. Replies are validated here, so even the schema can go.
_NAMED_BY = {
    "temperature": r"temperature",
    "seed": r"\bseed\b",
    "store": r"\bstore\b",
    "service_tier": r"service.?tier",
    "safety_identifier": r"safety_identifier",
    "prompt_cache_key": r"prompt_cache_key",
    "prompt_cache_breakpoint": r"breakpoint",
    "prompt_cache_options": r"prompt_cache_options",
    "cache_control": r"cache_control",
    "chat_template_kwargs": r"chat_template_kwargs|enable_thinking",
    "max_completion_tokens": r"max_completion_tokens",
    "max_tokens": r"max_completion_tokens",
    "effort": r"effort|reasoning|thinking|output_config(?!\.format)",
    "json_schema": r"schema|response.?format|output_config(?!\.effort)|structured.output|json mode",
    "json_object": r"json_object|response.?format|json mode",
}
# OpenRouter does not say which.
_UNNAMED = "handle the requested parameters"
_ROUTED_BY = ("seed", "temperature", "effort", "json_schema", "json_object")
_INSTEAD = {
    "max_completion_tokens": "max_tokens is sent",
    "max_tokens": "max_completion_tokens is sent",
    "json_schema": "the schema is shown in the prompt",
}


def suspects(complaint: str, effort: str | None) -> list[str]:
    """What a rejection may be about, the likeliest first. `effort` is the level that was sent."""
    if _UNNAMED in complaint:
        return list(_ROUTED_BY)
    found = [name for name, pattern in _NAMED_BY.items() if re.search(pattern, complaint, re.IGNORECASE)]
    about_level = rf"\b{effort}\b|mandatory|disabled|supported values|must be one of|input should be"
    if effort and "effort" in found and re.search(about_level, complaint, re.IGNORECASE):
        found[found.index("effort")] = f"effort {effort}"
    return found


def change_for(name: str, effort: str | None) -> str:
    """`effort` is the level that is sent now."""
    if name.startswith("effort") and effort:
        return f"effort {effort} is sent"
    return _INSTEAD.get(name, "it is left out")
