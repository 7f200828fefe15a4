"""A call's output cap: lowered to what the server has room for, and raised for a role that proves to need more."""

import re
from dataclasses import dataclass

from armor_async.models.call import Attempt, Call, Status

LEAST_TOKENS = 128  # with less room for its reply, a prompt is too long
_FIRST_TOKENS_PER_BYTE = 0.3
_MARGIN = 1.05
_SPARE_TOKENS = 8  # some servers keep a few
_TELLING_BYTES = 1000  # a shorter prompt is mostly schema and chat template
_REMEMBERED_PROMPTS = 10_000

# How vLLM, SGLang, TGI, OpenRouter and Anthropic say that the prompt and the cap together do not fit.
_CONTEXT = re.compile(
    r"(?:maximum context length (?:is|of) |max_model_len=(?:max_total_tokens=)?|max_new_tokens` must be <= "
    r"|context limit: \d+ \+ \d+ > )(\d+)"
)
# Recent vLLM says "at least N input tokens", where N is only the context less the cap.
_PROMPT = re.compile(
    r"(?<!at least )(?<!bound for )\b(\d+) (?:in the messages|input tokens|tokens from the in|of text input|`inputs`)"
    r"|context limit: (\d+)|messages resulted in (\d+)"
)
_MOST = re.compile(
    r"supports at most (\d+) completion tokens|max_tokens: \d+ > (\d+)|valid range of max_tokens is \[1, (\d+)"
    r"|max_\w*tokens\W+must be less than or equal to \W?(\d+)|model limit of (\d+)"
)


@dataclass(slots=True)
class _Role:
    tokens_per_byte: float = _FIRST_TOKENS_PER_BYTE
    cut_off_at: int | None = None
    raised: int = 0


class Caps:
    def __init__(self) -> None:
        self.context: int | None = None
        self.most: int | None = None
        self._roles: dict[tuple[str, type], _Role] = {}
        self._counted: dict[int, int] = {}

    def usual(self, call: Call) -> int:
        """The cap to begin with, so that a role is not cut off and paid for twice in every call."""
        role = self._roles.get((call.role, call.reply))
        return max(call.max_tokens, role.raised) if role else call.max_tokens

    def fitted(self, call: Call) -> int:
        cap = min(call.max_tokens, self.most or call.max_tokens)
        if self.context is None:
            return cap
        if tokens := self._counted.get(_identity(call)):
            return min(cap, max(self.context - tokens - _SPARE_TOKENS, LEAST_TOKENS))
        # Too high a cap is turned down for nothing, and too low a one is paid for, so a guess stops at a quarter.
        guess = self.context - int(_size(call) * self._role(call).tokens_per_byte * _MARGIN)
        return min(cap, max(guess, self.context // 4, LEAST_TOKENS))

    def smaller(self, call: Call, rejected: int, complaint: str) -> int | None:
        """The cap to try after a rejection, if a smaller one could pass."""
        if (most := _number(_MOST, complaint)) and LEAST_TOKENS <= most < rejected:
            self.most = most
            return most
        if not (context := _number(_CONTEXT, complaint)):
            return None
        self.context = context
        if tokens := _number(_PROMPT, complaint):
            self._count(call, tokens)
            return room if LEAST_TOKENS <= (room := context - tokens - _SPARE_TOKENS) < rejected else None
        return min(self.fitted(call), max(rejected * 3 // 4, LEAST_TOKENS)) if rejected > LEAST_TOKENS else None

    def learn(self, call: Call, cap: int, attempt: Attempt) -> None:
        """From an attempt that was sent with `cap`."""
        usage = attempt.usage
        if self.context and usage and usage.input:
            self._count(call, usage.input)
        if attempt.status is Status.CUT_OFF and cap < call.max_tokens:
            attempt.detail += f" after {cap} tokens, all that the server had room for"
        elif attempt.status is Status.CUT_OFF:
            role = self._role(call)
            role.cut_off_at = min(cap, role.cut_off_at or cap)
        elif attempt.status is Status.OK and (known := self._roles.get((call.role, call.reply))):
            # A reply that fits the old cap shows that the first only rambled.
            needed = usage.output if usage else cap
            if known.cut_off_at and needed > known.cut_off_at:
                known.raised, known.cut_off_at = max(known.raised, cap), None

    def _role(self, call: Call) -> _Role:
        return self._roles.setdefault((call.role, call.reply), _Role())

    def _count(self, call: Call, tokens: int) -> None:
        if len(self._counted) >= _REMEMBERED_PROMPTS:
            self._counted.clear()
        self._counted[_identity(call)] = tokens
        if (size := _size(call)) >= _TELLING_BYTES:
            self._role(call).tokens_per_byte = tokens / size


def _identity(call: Call) -> int:
    return hash((call.role, call.reply, call.system, call.shared, call.rest))


def _size(call: Call) -> int:
    return sum(len(part.encode()) for part in (call.system, *call.shared, call.rest)) or 1


def _number(pattern: re.Pattern[str], text: str) -> int | None:
    found = pattern.search(text)
    return int(found[found.lastindex or 0][:12]) if found else None
