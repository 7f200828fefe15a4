"""Each model's calls a minute over the run, beside the most that its quota allows."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import ceil

from armor_async.jobs.quotas import quota_taken
from armor_async.models.call import Dimension
from armor_async.models.pool import LaneStatus
from armor_async.store.ledger import Entry
from armor_async.store.opening import Journals

_POINTS = 120
_LONGEST_PAUSE_SECONDS = 600


@dataclass(frozen=True, slots=True)
class Quota:
    """The tightest of a model's limits, and the calls of this run's usual size that fit in it."""

    dimension: Dimension
    per_minute: float
    calls_per_minute: float


@dataclass(frozen=True, slots=True)
class ModelThroughput:
    model: str
    calls_per_minute: list[float]
    quota: Quota | None


@dataclass(frozen=True, slots=True)
class Throughput:
    """`seconds` runs from the first call to the last, less pauses of over ten minutes, as between two runs."""

    seconds: int
    step_seconds: int
    models: list[ModelThroughput]


def throughput_of(journals: Journals, lanes: Sequence[LaneStatus], max_tokens: int | None) -> Throughput:
    sent: defaultdict[str, Counter[int]] = defaultdict(Counter)
    sums: defaultdict[tuple[str, str], list[int]] = defaultdict(lambda: [0, 0, 0, 0])
    for journal in journals.values():
        for model, role, second, *amounts in journal.calls_by_second():
            sent[model][second] += amounts[0]
            sums[model, role] = [before + more for before, more in zip(sums[model, role], amounts, strict=True)]
    clock = _without_pauses(second for calls in sent.values() for second in calls)
    seconds = max(clock.values(), default=-1) + 1
    step = max(1, ceil(seconds / min(_POINTS, max(1, sum(calls.total() for calls in sent.values()) // 12))))
    limits = {lane.model: lane.limits for lane in lanes}
    models = []
    for model, calls in sorted(sent.items()):
        rates = [0.0] * ceil(seconds / step)
        for second, count in calls.items():
            rates[clock[second] // step] += count * 60 / step
        by_role = {role: amounts for (name, role), amounts in sums.items() if name == model}
        models.append(ModelThroughput(model, rates, _quota(model, by_role, limits.get(model, {}), max_tokens)))
    return Throughput(seconds, step, models)


def _without_pauses(seconds: Iterable[int]) -> dict[int, int]:
    ordered = sorted(set(seconds))
    clock = dict.fromkeys(ordered, 0)
    for earlier, later in pairwise(ordered):
        clock[later] = clock[earlier] + (later - earlier if later - earlier <= _LONGEST_PAUSE_SECONDS else 1)
    return clock


def _quota(
    model: str, by_role: dict[str, list[int]], limits: dict[Dimension, float], max_tokens: int | None
) -> Quota | None:
    taken: Counter[Dimension] = Counter()
    for role, (calls, *tokens) in by_role.items():
        prompt, cached, output = (round(total / calls) for total in tokens)
        usual = Entry(0, 0, role, model, "", True, None, 0, 0, input=prompt, cached=cached, output=output)
        taken.update({name: amount * calls for name, amount in quota_taken(usual, max_tokens).items()})
    quotas = [Quota(name, most, most * taken["requests"] / taken[name]) for name, most in limits.items() if taken[name]]
    return min(quotas, key=lambda quota: quota.calls_per_minute, default=None)
