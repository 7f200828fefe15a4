"""OpenAI's chat completions, and the servers that imitate them."""

from zlib import crc32

import httpx
from pydantic import BaseModel

from armor_async.models.call import Attempt, Call, Status
from armor_async.models.providers.schema import schema_instruction, schema_of
from armor_async.models.providers.spec import Sampling
from armor_async.models.providers.wire import (
    Json,
    Template,
    Wire,
    count,
    estimate_tokens,
    finished,
    frozen,
    user_content,
    user_text,
)
from armor_async.usage import Usage

_BREAKPOINT = {"prompt_cache_breakpoint": {"mode": "explicit"}}
_OUTCOMES = {
    "stop": Status.OK,
    "eos": Status.OK,
    "eos_token": Status.OK,
    "length": Status.CUT_OFF,
    "content_filter": Status.REFUSED,
}
# Each key pays to write a long system prompt once, and one key overflows at about 15 calls a minute.
_SYSTEM_PROMPT_SHARDS = 256
_OLLAMA_CONTEXTS = [2**power for power in range(11, 19)]


class OpenAIWire(Wire):
    @property
    def path(self) -> str:
        return "/chat/completions"

    @property
    def _explicit_cache(self) -> bool:
        return self.provider.cache_controls and self.traits.explicit_cache

    def template(self, role: str, reply: type[BaseModel], system: str, sampling: Sampling) -> Template:
        schema = schema_of(reply, role, "openai")
        if self.provider.schema_in_prompt:
            system += schema_instruction(schema)
        response_format: Json = {"type": "json_object"}
        if self.provider.enforces_schema:
            response_format = {"type": "json_schema", "json_schema": {"name": role, "strict": True, "schema": schema}}
        fields = {"model": self.model, **self.provider.body, "response_format": frozen(response_format)}
        if sampling.effort is not None:
            fields[self.provider.effort_field] = self._effort(sampling.effort)
        if sampling.temperature is not None:
            fields["temperature"] = sampling.temperature
        if self.flex:
            fields["service_tier"] = "flex"
        if self._explicit_cache:
            fields["prompt_cache_options"] = {"mode": "explicit"}
        fields["messages"] = [frozen(self._system_message(system))] if system else []
        return Template(fields, estimate_tokens(system), sampling.seed)

    def _effort(self, effort: str) -> object:
        return {
            "reasoning_effort": effort,
            "reasoning": {"effort": effort},
            "thinking": {"type": "disabled" if effort == "none" else "enabled"},
        }[self.provider.effort_field]

    def _system_message(self, system: str) -> Json:
        if not self._explicit_cache:
            return {"role": "system", "content": system}
        if estimate_tokens(system) < self.traits.cache_minimum:
            return {"role": "developer", "content": system}
        return {"role": "developer", "content": [{"type": "text", "text": system, **_BREAKPOINT}]}

    def body(self, call: Call, template: Template) -> Json:
        body = template.seeded(template.fields.copy(), call)
        breakpoints = self.breakpoints(call, template) if self.provider.cache_controls else []
        if breakpoints:
            body["prompt_cache_key"] = self._cache_key(call, template, breakpoints[0])
        content = user_content(call, breakpoints if self.traits.explicit_cache else [], _BREAKPOINT)
        body["messages"] = [*body["messages"], {"role": "user", "content": content}]
        body[self.provider.cap_field] = call.max_tokens
        return body

    def _cache_key(self, call: Call, template: Template, first_breakpoint: int) -> str:
        """Calls that share the first entry must reach the machine that holds it. Later entries extend it."""
        key = crc32("".join(call.shared[: first_breakpoint + 1]).encode())
        if template.system_tokens >= self.traits.cache_minimum:
            key %= _SYSTEM_PROMPT_SHARDS
        return f"{call.role}-{key:x}"

    def usage(self, reply: Json) -> Usage | None:
        usage = reply.get("usage") or {}
        if not (prompt := count(usage, "prompt_tokens")):
            return None
        details = usage.get("prompt_tokens_details")
        completion = count(usage, "completion_tokens")
        # Gemini's compatible endpoint shows its thinking only in the total.
        hidden = max(count(usage, "total_tokens") - prompt - completion, 0)
        return Usage(
            prompt,
            count(details, "cached_tokens") or count(usage, "prompt_cache_hit_tokens"),
            count(details, "cache_write_tokens"),
            completion + hidden,
            count(usage.get("completion_tokens_details"), "reasoning_tokens") or hidden,
        )

    def read(self, reply: Json, call: Call) -> Attempt:
        choice = reply["choices"][0]
        message = choice.get("message") or {}
        if refusal := message.get("refusal"):
            return Attempt(Status.REFUSED, detail=str(refusal))
        if reply.get("system_fingerprint") == "fp_ollama" and _was_trimmed(call, reply):
            detail = "Ollama cut the prompt to fit its context. Restart it with a larger OLLAMA_CONTEXT_LENGTH."
            return Attempt(Status.TOO_LONG, detail=detail)
        content = message.get("content") or ""
        if not isinstance(content, str):
            content = "".join(part["text"] for part in content if part["type"] == "text")
        return finished(_OUTCOMES, str(choice.get("finish_reason")).partition(":")[0], content)

    def billed_flex(self, reply: Json, headers: httpx.Headers) -> bool:
        return reply.get("service_tier") == "flex"


def _was_trimmed(call: Call, reply: Json) -> bool:
    """Ollama trims silently. The signs are a prompt that just fills a usual context, or fewer tokens than words."""
    tokens = count(reply.get("usage"), "prompt_tokens")
    fills_context = any(abs(tokens - context) <= 4 for context in _OLLAMA_CONTEXTS)
    return fills_context or _OLLAMA_CONTEXTS[0] <= tokens < len(f"{call.system} {user_text(call)}".split())
