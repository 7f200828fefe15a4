"""One model's prefix cache."""

from .calls import CHARS_PER_TOKEN, Call, Usage
from .catalog import Model

_STEP = 128 * CHARS_PER_TOKEN


class PrefixCache:
    def __init__(self, model: Model) -> None:
        self.model = model
        self._expiry: dict[int, float] = {}
        self._next_sweep = 0.0

    def look_up(self, call: Call, usage: Usage, now: float) -> list[int]:
        """Sets the usage's cache reads and writes. Returns the entries to store once the call has been answered."""
        if self.model.cache is None or usage.input < self.model.cache_minimum:
            return []
        readable, written = self._offsets(call)
        if not written:
            return []
        scope = (call.role, str(call.schema), call.effort, call.cache_key)
        entry, start, entries = hash(scope), 0, {}
        for end in readable:
            if self.model.cache == "automatic":  # Chained, as a long prompt has hundreds of steps.
                entry, start = hash((entry, call.prompt.text[start:end])), end
                entries[end] = entry
            else:
                entries[end] = hash((entry, call.prompt.text[:end]))
        hit = max((end for end in readable if self._expiry.get(entries[end], 0) > now), default=0)
        usage.cached = hit // CHARS_PER_TOKEN
        if self.model.cache == "breakpoints":
            usage.cache_write = max(written) // CHARS_PER_TOKEN - usage.cached
        return [entries[end] for end in {*written, hit} if end]

    def store(self, entries: list[int], now: float) -> None:
        if now > self._next_sweep:
            self._expiry = {entry: expiry for entry, expiry in self._expiry.items() if expiry > now}
            self._next_sweep = now + self.model.cache_seconds
        for entry in entries:
            self._expiry[entry] = now + self.model.cache_seconds

    def _offsets(self, call: Call) -> tuple[list[int], list[int]]:
        """Where in the prompt a cached prefix may end, and where this call ends one."""
        prompt, minimum = call.prompt, self.model.cache_minimum * CHARS_PER_TOKEN
        if self.model.cache == "automatic":
            steps = list(range(minimum, len(prompt.text) + 1, _STEP))
            return steps, steps
        marks = prompt.breakpoints if call.explicit_cache else prompt.breakpoints + prompt.message_ends
        written = [end for end in marks if end >= minimum]
        last = max(written, default=0)
        return [end for end in prompt.part_ends if minimum <= end <= last], written
