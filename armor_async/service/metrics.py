"""Prometheus metrics. All but those of HTTP are read from the job at each scrape."""

from collections.abc import Iterator, Mapping
from math import inf
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from armor_async.jobs.job import Job
from armor_async.service.backlog import Backlog
from armor_async.service.rewards import Rewards

_SECONDS = (0.01, 0.1, 0.5, 1, 2, 4, 8, 15, 30, 60, 120)
_TOKENS = ("input", "cached", "cache_write", "output", "reasoning")


class Metrics(Collector):
    def __init__(self, job: Job, backlog: Backlog, rewards: Rewards) -> None:
        self._job = job
        self._backlog = backlog
        self._rewards = rewards
        self._registry = registry = CollectorRegistry()
        self._replies = Counter("armor_http_requests", "Requests answered.", ["route", "status"], registry=registry)
        self._seconds = Histogram(
            "armor_http_seconds", "Time to answer.", ["route"], buckets=_SECONDS, registry=registry
        )
        ProcessCollector(registry=registry)
        registry.register(self)

    def on_reply(self, route: str, status: int, seconds: float) -> None:
        self._replies.labels(route, status).inc()
        self._seconds.labels(route).observe(seconds)

    def text(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        progress, models = self._job.progress, self._job.models
        spend, lanes = models.spend, models.status()
        counter, gauge = CounterMetricFamily, GaugeMetricFamily
        states = {"done": progress.done, "failed": progress.failures.total(), "pending": len(self._backlog)}
        yield _by("status", states, gauge, "armor_queries", "Queries in the folder.")
        yield gauge("armor_generation_paused", "1 while generation cannot go on.", bool(self._backlog.paused))
        yield _by("outcome", self._rewards.outcomes, counter, "armor_responses", "Responses scored, or their errors.")
        yield counter("armor_reward", "The sum of all rewards given.", self._rewards.reward_sum)
        yield gauge("armor_scoring_calls", "Calls that scoring has under way.", self._rewards.calls)
        yield _by("status", models.attempts, counter, "armor_model_attempts", "Attempts at a model's reply.")
        tokens = {kind: getattr(spend, f"{kind}_tokens") for kind in _TOKENS}
        yield _by("kind", tokens, counter, "armor_tokens", "Tokens billed, earlier runs included.")
        yield counter("armor_cost_dollars", "What counts against the cap, earlier runs included.", models.spent)
        yield gauge("armor_cost_cap_dollars", "The cap.", models.settings.max_cost or inf)
        for name, about in {"in_flight": "Calls sent.", "waiting": "Calls queued."}.items():
            yield _by("model", {lane.model: getattr(lane, name) for lane in lanes}, gauge, f"armor_lane_{name}", about)
        failing = {lane.model: bool(lane.trouble) for lane in lanes}
        yield _by("model", failing, gauge, "armor_lane_failing", "1 while calls wait and the model does not answer.")


def _by(
    label: str, values: Mapping[Any, float], kind: type[CounterMetricFamily | GaugeMetricFamily], name: str, about: str
) -> Metric:
    family = kind(name, about, labels=[label])
    for key, value in values.items():
        family.add_metric([str(key)], value)
    return family
