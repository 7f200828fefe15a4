"""OpenAI's chat completions, and the servers that imitate them."""

from math import inf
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
)
from armor_async.usage import Usage

_BREAKPOINT = {"prompt_cache_breakpoint": {"mode": "explicit"}}
_OTHER_CAP_FIELD = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}
_OUTCOMES = {
    "stop": Status.OK,
    "eos": Status.OK,
    "eos_token": Status.OK,
    "length": Status.CUT_OFF,
    "content_filter": Status.REFUSED,
}
# Each key pays to write a long system prompt once, and one key overflows at about 15 calls a minute.
_SYSTEM_PROMPT_SHARDS = 256


class OpenAIWire(Wire):
    path = "/chat/completions"
    completed_per_call = ("messages",)

    def template(
        self, role: str, reply: type[BaseModel], system: str, sampling: Sampling, without: frozenset[str]
    ) -> Template:
        provider, schema = self.provider, schema_of(reply, role, "openai")
        fields: Json = {}
        if provider.schema_in_prompt or "json_schema" in without or "response_format" in self.extra:
            system += schema_instruction(schema)
        if provider.enforces_schema and "json_schema" not in without:
            named = {"name": role, "strict": True, "schema": schema}
            fields["response_format"] = frozen({"type": "json_schema", "json_schema": named})
        elif "json_object" not in without:
            fields["response_format"] = {"type": "json_object"}
        if sampling.effort is not None:
            fields |= self._effort(sampling.effort)
        if self._switches_thinking_off(role, sampling.effort) and "chat_template_kwargs" not in without:
            fields["chat_template_kwargs"] = {"enable_thinking": False}
        if sampling.temperature is not None:
            fields["temperature"] = sampling.temperature
        if self.flex:
            fields["service_tier"] = "flex"
        if self._explicit_cache(without):
            fields["prompt_cache_options"] = {"mode": "explicit"}
        fields["messages"] = [frozen(self._system_message(system, without))] if system else []
        if "prompt_cache_key" in self.extra:
            without |= {"prompt_cache_key"}
        return Template(fields, estimate_tokens(system), sampling.seed, without)

    def _effort(self, effort: str) -> Json:
        match self.provider.effort_field:
            case "reasoning":
                return {"reasoning": {"effort": effort}}
            case "thinking" if effort == "none":
                return {"thinking": {"type": "disabled"}}
            case "thinking":
                return {"thinking": {"type": "enabled"}, "reasoning_effort": effort}
        return {"reasoning_effort": effort}

    def _switches_thinking_off(self, role: str, effort: str | None) -> bool:
        """A verdict's output cap has no room for thinking that nobody asked for."""
        unwanted = effort == "none" or (effort is None and role == "verifier")
        return unwanted and self.provider.self_hosted and self.traits.thinks_unasked

    def _explicit_cache(self, without: frozenset[str]) -> bool:
        return self.provider.cache_controls and self.traits.explicit_cache and "prompt_cache_options" not in without

    def _marks_breakpoints(self, without: frozenset[str]) -> bool:
        return self._explicit_cache(without) and "prompt_cache_breakpoint" not in without

    def _system_message(self, system: str, without: frozenset[str]) -> Json:
        if not self._explicit_cache(without):
            return {"role": "system", "content": system}
        if estimate_tokens(system) < self.traits.cache_minimum or not self._marks_breakpoints(without):
            return {"role": "developer", "content": system}
        return {"role": "developer", "content": [{"type": "text", "text": system, **_BREAKPOINT}]}

    def body(self, call: Call, template: Template) -> Json:
        body, without = template.seeded(template.fields.copy(), call), template.without
        breakpoints = self.breakpoints(call, template) if self.provider.cache_controls else []
        if breakpoints and "prompt_cache_key" not in without:
            body["prompt_cache_key"] = self._cache_key(call, template, breakpoints[0])
        if breakpoints and not self._marks_breakpoints(without):
            breakpoints = []
        body["messages"] = [
            *body["messages"],
            {"role": "user", "content": user_content(call, breakpoints, _BREAKPOINT)},
        ]
        cap_field = self.provider.cap_field
        body[_OTHER_CAP_FIELD[cap_field] if cap_field in without else cap_field] = call.max_tokens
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
        content = message.get("content") or ""
        if not isinstance(content, str):
            content = "".join(part["text"] for part in content if part["type"] == "text")
        return finished(_OUTCOMES, str(choice.get("finish_reason")).partition(":")[0], content)

    def bill(self, attempt: Attempt, reply: Json, headers: httpx.Headers) -> None:
        attempt.usage = self.usage(reply)
        attempt.flex = self.flex and reply.get("service_tier") == "flex"
        attempt.priority = not self.provider.self_hosted and reply.get("service_tier") == "priority"
        if self.provider.states_cost and (usage := reply.get("usage")):
            # With the user's own upstream key, `cost` is only the gateway's fee.
            upstream = usage["cost_details"]["upstream_inference_cost"] if usage.get("is_byok") else 0
            attempt.cost = cost if 0 <= (cost := float(usage["cost"]) + float(upstream)) < inf else None
