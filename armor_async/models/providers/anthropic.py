"""Anthropic's messages."""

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
    user_content,
)
from armor_async.usage import Usage

_BREAKPOINT = {"cache_control": {"type": "ephemeral"}}
_OUTCOMES = {
    "end_turn": Status.OK,
    "max_tokens": Status.CUT_OFF,
    "model_context_window_exceeded": Status.TOO_LONG,
    "refusal": Status.REFUSED,
    "schema_enforcement_failed": Status.UNREADABLE,
}


class AnthropicWire(Wire):
    path = "/messages"

    def template(
        self, role: str, reply: type[BaseModel], system: str, sampling: Sampling, without: frozenset[str]
    ) -> Template:
        fields: Json = {}
        config: Json = {}
        schema = schema_of(reply, role, "anthropic")
        if "json_schema" in without:
            system += schema_instruction(schema)
        else:
            config["format"] = {"type": "json_schema", "schema": schema}
        if sampling.effort == "none":
            fields["thinking"] = {"type": "disabled"}
        elif sampling.effort is not None:
            config["effort"] = sampling.effort
        if config:
            fields["output_config"] = config
        tokens = estimate_tokens(system)
        if system:
            cached = tokens >= self.traits.cache_minimum and "cache_control" not in without
            fields["system"] = [{"type": "text", "text": system, **(_BREAKPOINT if cached else {})}]
        return Template(fields, tokens, None, without)

    def body(self, call: Call, template: Template) -> Json:
        breakpoints = [] if "cache_control" in template.without else self.breakpoints(call, template)
        content = user_content(call, breakpoints, _BREAKPOINT)
        return {**template.fields, "max_tokens": call.max_tokens, "messages": [{"role": "user", "content": content}]}

    def usage(self, reply: Json) -> Usage | None:
        if not (usage := reply.get("usage")):
            return None
        if reply.get("stop_reason") == "refusal" and not reply.get("content"):
            return Usage()  # counted, but not charged
        read, written = count(usage, "cache_read_input_tokens"), count(usage, "cache_creation_input_tokens")
        thinking = count(usage.get("output_tokens_details"), "thinking_tokens")
        prompt = count(usage, "input_tokens") + read + written
        return Usage(prompt, read, written, count(usage, "output_tokens"), thinking)

    def read(self, reply: Json, call: Call) -> Attempt:
        text = "".join([block["text"] for block in reply["content"] if block["type"] == "text"])
        attempt = finished(_OUTCOMES, str(reply["stop_reason"]), text)
        if attempt.status is Status.REFUSED and (category := (reply.get("stop_details") or {}).get("category")):
            attempt.detail += f" ({category})"
        return attempt
