"""The provider's side of the bill, and of the traffic."""

import time
from collections import Counter, defaultdict
from dataclasses import asdict, dataclass

from .calls import Call, Json, Usage


@dataclass(slots=True)
class Tally:
    requests: int = 0
    rate_limited: int = 0
    billed_calls: int = 0
    input_tokens: int = 0
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0
    reasoning_tokens: int = 0
    dollars: float = 0
    flex_calls: int = 0
    quota_requests: int = 0
    quota_tokens: int = 0
    quota_output_tokens: int = 0
    in_flight: int = 0
    peak_in_flight: int = 0
    first_request_at: float | None = None
    last_request_at: float | None = None

    def arrive(self, now: float) -> None:
        self.requests += 1
        self.first_request_at = self.first_request_at or now
        self.last_request_at = now


class Stats:
    def __init__(self) -> None:
        self.total = Tally()
        self.models: dict[str, Tally] = defaultdict(Tally)
        self.by_status: Counter[str] = Counter()
        self.by_role: Counter[str] = Counter()
        self.billed_by_role: Counter[str] = Counter()
        self.faults: Counter[str] = Counter()
        self.paid_twice: Counter[str] = Counter()
        self.paid_twice_after_fault = 0
        self.abandoned = 0
        self._last_was_spoiled: dict[int, bool] = {}
        self._cpu_at_start = time.process_time()

    def fly(self, model: str, change: int) -> None:
        for tally in (self.total, self.models[model]):
            tally.in_flight += change
            tally.peak_in_flight = max(tally.peak_in_flight, tally.in_flight)

    def admit(self, model: str, tokens: int, output_tokens: int) -> None:
        for tally in (self.total, self.models[model]):
            tally.quota_requests += 1
            tally.quota_tokens += tokens
            tally.quota_output_tokens += output_tokens

    def bill(self, call: Call, usage: Usage, dollars: float, spoiled: bool) -> None:
        """`spoiled` says that the client will get nothing usable for its money, and has to ask again."""
        for tally in (self.total, self.models[call.model]):
            tally.billed_calls += 1
            tally.flex_calls += call.flex
            tally.input_tokens += usage.input
            tally.cached_tokens += usage.cached
            tally.cache_write_tokens += usage.cache_write
            tally.output_tokens += usage.output
            tally.reasoning_tokens += usage.reasoning
            tally.dollars += dollars
        self.billed_by_role[call.role] += 1
        request = hash((call.model, call.role, call.prompt.text))
        if request in self._last_was_spoiled:
            self.paid_twice[call.role] += 1
            self.paid_twice_after_fault += self._last_was_spoiled[request]
        self._last_was_spoiled[request] = spoiled

    def report(self) -> Json:
        return asdict(self.total) | {
            "models": {name: asdict(tally) for name, tally in self.models.items()},
            "by_status": self.by_status,
            "by_role": self.by_role,
            "billed_by_role": self.billed_by_role,
            "faults": self.faults,
            "paid_twice": self.paid_twice.total(),
            "paid_twice_by_role": self.paid_twice,
            "paid_twice_after_fault": self.paid_twice_after_fault,
            "abandoned": self.abandoned,
            "cpu_seconds": time.process_time() - self._cpu_at_start,
        }
