"""Gemini's native generateContent."""

from math import ceil

import httpx
from pydantic import BaseModel

from armor_async.models.call import Attempt, Call, Status
from armor_async.models.providers.schema import schema_instruction, schema_of
from armor_async.models.providers.spec import Sampling
from armor_async.models.providers.wire import Json, Template, Wire, count, finished, frozen, user_text
from armor_async.usage import Usage

_TIER_HEADER = "x-gemini-service-tier"
_MAX_OUTPUT_TOKENS = 65_536
_THINKING_BUDGETS = {"none": 0, "low": 1024, "medium": 8192, "high": 24_576}
_BLOCKS = ("SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "LANGUAGE", "ESCALATION")
_OUTCOMES = {
    "STOP": Status.OK,
    "MAX_TOKENS": Status.CUT_OFF,
    "CONTINUATION": Status.CUT_OFF,
    **dict.fromkeys(_BLOCKS, Status.REFUSED),
}


class GeminiWire(Wire):
    path = "/models/{model}:generateContent"
    completed_per_call = ("generationConfig",)

    def headers(self, timeout: float) -> dict[str, str]:
        return {"x-server-timeout": str(ceil(timeout))} if self.flex else {}

    def template(
        self, role: str, reply: type[BaseModel], system: str, sampling: Sampling, without: frozenset[str]
    ) -> Template:
        schema = schema_of(reply, role, "gemini")
        config: Json = {}
        if "json_schema" in without:
            system += schema_instruction(schema)
        else:
            config |= {"responseMimeType": "application/json", "responseJsonSchema": frozen(schema)}
        if sampling.effort is not None:
            config["thinkingConfig"] = self._thinking(sampling.effort)
        if sampling.temperature is not None:
            config["temperature"] = sampling.temperature
        fields: Json = {"generationConfig": config}
        if system:
            fields["systemInstruction"] = {"parts": [{"text": system}]}
        if self.flex:
            fields["serviceTier"] = "flex"
        return Template(fields, 0, sampling.seed, without)

    def _thinking(self, effort: str) -> Json:
        if self.traits.thinking_budget and effort in _THINKING_BUDGETS:
            return {"thinkingBudget": _THINKING_BUDGETS[effort]}
        return {"thinkingLevel": effort.upper()}

    def body(self, call: Call, template: Template) -> Json:
        config = {**template.fields["generationConfig"], "maxOutputTokens": min(call.max_tokens, _MAX_OUTPUT_TOKENS)}
        return {
            **template.fields,
            "generationConfig": template.seeded(config, call),
            "contents": [{"role": "user", "parts": [{"text": user_text(call)}]}],
        }

    def usage(self, reply: Json) -> Usage | None:
        usage = reply.get("usageMetadata")
        if not (prompt := count(usage, "promptTokenCount")):
            return None
        thoughts = count(usage, "thoughtsTokenCount")
        output = count(usage, "candidatesTokenCount") + thoughts
        return Usage(prompt, count(usage, "cachedContentTokenCount"), 0, output, thoughts)

    def read(self, reply: Json, call: Call) -> Attempt:
        if not reply.get("candidates"):
            return Attempt(Status.REFUSED, detail=f"the prompt was blocked: {reply['promptFeedback']['blockReason']}")
        candidate = reply["candidates"][0]
        reason = str(candidate.get("finishReason"))
        if reason == "PUP_LIMITED_DISABLED":
            detail = "Google has restricted this account for policy violations. See its status in AI Studio."
            return Attempt(Status.MISCONFIGURED, detail=detail)
        parts = (candidate.get("content") or {}).get("parts") or ()
        return finished(_OUTCOMES, reason, "".join([part.get("text", "") for part in parts if not part.get("thought")]))

    def bill(self, attempt: Attempt, reply: Json, headers: httpx.Headers) -> None:
        attempt.usage = self.usage(reply)
        # Gemini never moves a flex request to another tier unasked, so silence means flex.
        tier = str(headers.get(_TIER_HEADER, "flex")).lower()
        attempt.flex, attempt.priority = self.flex and tier == "flex", tier == "priority"
