"""One model's limits."""

import math
from collections import deque

from .calls import Rejection
from .options import Options


class Bucket:
    """Holds `seconds` worth of a per-minute limit. A larger cost waits until it is full, and leaves a debt."""

    def __init__(self, per_minute: float, seconds: float, fixed_window: bool, now: float) -> None:
        self.limit = int(per_minute)
        self.rate = per_minute / 60
        self.level = self.capacity = self.rate * seconds
        self.window = seconds if fixed_window else 0
        self.refilled = self.now = now

    def refill(self, now: float) -> None:
        elapsed = now - self.refilled
        if self.window:
            elapsed -= elapsed % self.window
        self.level = min(self.capacity, self.level + elapsed * self.rate)
        self.refilled += elapsed
        self.now = now

    def wait_for(self, cost: float) -> float:
        if cost <= self.level or (shortfall := min(cost, self.capacity) - self.level) < 1e-9:
            return 0
        if self.window:
            return math.ceil(shortfall / self.capacity) * self.window - (self.now - self.refilled)
        return shortfall / self.rate

    @property
    def remaining(self) -> int:
        """What is left of the minute's limit. As with real providers, it does not show how small the bucket is."""
        return max(0, int(self.limit - (self.capacity - self.level)))

    @property
    def seconds_until_full(self) -> float:
        return self.wait_for(self.capacity)


class SpendWindow:
    """Dollars over a rolling window. The call that passes the limit gets in, and the next does not."""

    def __init__(self) -> None:
        self._charges: deque[tuple[float, float]] = deque()
        self._total = 0.0

    def check(self, options: Options, now: float) -> None:
        while self._charges and self._charges[0][0] <= now - options.spend_seconds:
            self._total -= self._charges.popleft()[1]
        if options.spend_limit and self._total >= options.spend_limit:
            raise Rejection("rate_limit", "You exceeded your spend-based rate limit.", "spend")

    def charge(self, dollars: float, now: float) -> None:
        self._charges.append((now, dollars))
        self._total += dollars


class Quota:
    def __init__(self) -> None:
        self.buckets: dict[str, Bucket] = {}

    def configure(self, options: Options, now: float) -> None:
        """A change of limit grants no fresh burst: each bucket keeps its level."""
        self._refill(now)
        limits = {"requests": options.rpm, "tokens": options.tpm, "output": options.output_tpm}
        before = self.buckets
        self.buckets = {
            dimension: Bucket(limit, options.bucket_seconds, options.fixed_window, now)
            for dimension, limit in limits.items()
            if limit
        }
        for dimension in before.keys() & self.buckets.keys():
            bucket = self.buckets[dimension]
            bucket.level = min(bucket.capacity, before[dimension].level)
            bucket.refilled = before[dimension].refilled

    def admit(self, tokens: int, now: float) -> None:
        """Takes one request and its tokens, or takes nothing and raises."""
        if not self.buckets:
            return
        self._refill(now)
        if "tokens" in self.buckets and tokens > (limit := self.buckets["tokens"].limit):
            raise Rejection("too_large", f"Requested {tokens}.", "tokens", limit)
        costs = {"requests": 1, "tokens": tokens, "output": 0}
        wait, dimension = max([(bucket.wait_for(costs[name]), name) for name, bucket in self.buckets.items()])
        if wait:
            raise Rejection(
                "rate_limit", f"Requested {costs[dimension]}.", dimension, self.buckets[dimension].limit, wait
            )
        for name, bucket in self.buckets.items():
            bucket.level -= costs[name]

    def charge_output(self, tokens: int, now: float) -> None:
        if bucket := self.buckets.get("output"):
            bucket.refill(now)
            bucket.level -= tokens

    def _refill(self, now: float) -> None:
        for bucket in self.buckets.values():
            bucket.refill(now)
