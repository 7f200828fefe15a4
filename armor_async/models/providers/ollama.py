"""Ollama trims a prompt that overflows its context, and says nothing."""

from collections.abc import Awaitable, Callable
from dataclasses import replace

from armor_async.models.call import Attempt, Call, Status
from armor_async.models.providers.wire import user_text

FINGERPRINT = "fp_ollama"
_USUAL_CONTEXTS = [2**power for power in range(11, 19)]
_NEAR = 4
_PADDING = " pad" * 32
_TRIMMED = "Ollama cut the prompt to fit its context. Restart it with a larger OLLAMA_CONTEXT_LENGTH."


async def checked(call: Call, attempt: Attempt, send: Callable[[Call], Awaitable[Attempt]]) -> Attempt:
    """A prompt that just fills a usual context may simply be that long. If so, a longer one counts for more."""
    tokens, text = attempt.usage.input if attempt.usage else 0, f"{call.system} {user_text(call)}"
    trimmed = _USUAL_CONTEXTS[0] <= tokens < len(text.split())
    if not trimmed and tokens < len(text.encode()) and any(abs(tokens - size) <= _NEAR for size in _USUAL_CONTEXTS):
        longer = await send(replace(call, rest=call.rest + _PADDING, max_tokens=1))
        if longer.usage is None:
            return replace(attempt, status=Status.SERVER_ERROR, text="", detail="cannot tell if Ollama cut the prompt")
        trimmed = longer.usage.input <= tokens + 2 * _NEAR
    return replace(attempt, status=Status.TOO_LONG, text="", detail=_TRIMMED) if trimmed else attempt
