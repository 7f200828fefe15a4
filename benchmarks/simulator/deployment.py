"""One model as served: its options, quota, cache and slots."""

import asyncio
import math
from collections import Counter, deque
from collections.abc import Callable
from statistics import NormalDist

from .caches import PrefixCache
from .calls import Call
from .catalog import Model
from .connection import Connection
from .options import Options
from .quotas import Quota, SpendWindow
from .seeded import chance, digest


class Deployment:
    def __init__(self, model: Model, options: Options) -> None:
        self.model = model
        self.quota = Quota()
        self.spend = SpendWindow()
        self.cache = PrefixCache(model)
        self.calls_today = 0
        self._loop = asyncio.get_running_loop()
        self._attempts: Counter[int] = Counter()
        self._served: Counter[int] = Counter()
        self._busy = 0
        self._queue: deque[tuple[Connection, float, Callable[[], None]]] = deque()
        self.configure(options)

    def configure(self, options: Options) -> None:
        self.options = options
        self.quota.configure(options, self._loop.time())
        self._start_queued()

    def draw_fault(self, call: Call) -> str | None:
        """Seeded by the request and by how often it has been tried, so the order of other calls has no effect."""
        options = self.options
        flex_full_rate = options.flex_full_rate if call.flex else 0
        if not options.fault_rate and not flex_full_rate:
            return None
        request = digest(options.seed, call.role, call.prompt.text)
        self._attempts[request] += 1
        attempt = digest(request, self._attempts[request])
        if chance(attempt, "flex") < flex_full_rate:
            return "flex_full"
        if chance(attempt, "fault") < options.fault_rate:
            return options.fault_kinds[attempt % len(options.fault_kinds)]
        return None

    def serve(self, call: Call, connection: Connection, finish: Callable[[], None]) -> None:
        """Calls `finish` after the wait for a slot and the model's latency."""
        self._queue.append((connection, self._latency(call), finish))
        self._start_queued()

    def _latency(self, call: Call) -> float:
        options = self.options
        mean = options.flex_latency if call.flex and options.flex_latency is not None else options.latency
        if not (sigma := options.latency_spread):
            return mean
        request = digest(options.seed, "latency", call.prompt.text)
        self._served[request] += 1
        deviation = NormalDist().inv_cdf(chance(request, self._served[request]))
        return mean * math.exp(sigma * deviation - sigma**2 / 2)

    def _start_queued(self) -> None:
        while self._queue and self._busy < (self.options.slots or math.inf):
            connection, latency, finish = self._queue.popleft()
            if latency and not connection.gone:
                self._busy += 1
                self._loop.call_later(latency, self._release, finish)
            else:
                finish()

    def _release(self, finish: Callable[[], None]) -> None:
        self._busy -= 1
        finish()
        self._start_queued()
