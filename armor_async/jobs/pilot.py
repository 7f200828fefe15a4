"""Evolve a sample, and project what the whole input will take."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import orjson

from armor_async.errors import ConfigError
from armor_async.grading import calls_to_grade
from armor_async.jobs.generate import generate
from armor_async.jobs.job import Observer
from armor_async.jobs.pilot_sample import Range, Sample
from armor_async.jobs.progress import Snapshot
from armor_async.jobs.quotas import quota_taken
from armor_async.jobs.record import Record
from armor_async.models.call import Dimension, Status
from armor_async.models.pool import DEFAULT_CONCURRENCY
from armor_async.rubric import Grading
from armor_async.scheduler import read_in_thread
from armor_async.settings import Settings
from armor_async.store.files import replace_file
from armor_async.store.folder import RunFolder
from armor_async.store.ledger import Entry, TimedSpend
from armor_async.store.opening import reading
from armor_async.store.reader import JournalReader

SUMMARY = "pilot.json"

Limits = dict[Dimension, float]


@dataclass(frozen=True, slots=True)
class Trial:
    """What one sampled query took. `calls_to_grade` is for one response, and 0 if the query failed."""

    entries: list[Entry]
    calls_to_grade: int


@dataclass(frozen=True, slots=True)
class LaneProjection:
    """`limits` are per minute, and empty if the pilot met none. `seconds` is the least that `held_by` allows.

    `seconds_at_pilot_pace` holds if the model takes calls no faster than it was seen to.
    """

    model: str
    calls: float
    tokens: float
    limits: Limits
    held_by: str
    seconds: Range
    seconds_at_pilot_pace: float


@dataclass(frozen=True, slots=True)
class Projection:
    """`pilot.json`. Figures cover the whole input, the sample included. Dollars are None without a price.

    Where a lane has no `limits`, the value of `seconds` is only a floor.
    """

    queries: int
    unreadable: int
    sampled: int
    failed: int
    sample_usd: float | None
    cost_usd: Range | None
    seconds: Range
    lanes: list[LaneProjection]
    met_daily_quota: bool
    rollouts: int
    training_calls: Range
    training_usd: Range | None


async def pilot(
    sample: Sample, out: Path, settings: Settings, *, rollouts: int, observer: Observer | None = None
) -> Projection | None:
    """None if no query got a rubric. The sample is evolved as by `generate`, so a full run in `out` reuses it."""
    if not sample.queries:
        raise ConfigError("The input has no readable query. armor run lists each row's problem in failures.jsonl.")
    async with aclosing(read_in_thread(sample.queries)) as rows:
        last = await generate(rows, out, settings, observer=observer, sample_size=len(sample.queries))
    if not last.done:
        return None
    folder = RunFolder(out, settings.shard)
    with reading(folder) as journal:
        trials = [trial_of(journal, query.id) for query in sample.queries]
    path = folder.path / SUMMARY
    projection = project(sample, trials, _limits(last, path), settings, rollouts, Status.DAILY_QUOTA in last.errors)
    replace_file(path, [orjson.dumps(projection, default=Range._asdict, option=orjson.OPT_INDENT_2), b"\n"])
    return projection


def trial_of(journal: JournalReader, query_id: str) -> Trial:
    found = journal.find(query_id)
    assert found
    result = journal.latest(found.number)
    record = result and Record.from_json(result.record)
    # Calls of a longer evolution, from an earlier run with a higher T or P, are not this plan's.
    entries = [
        e
        for e in journal.entries(found.number)[found.earlier_calls :]
        if e.confirmed and (not record or e.round <= len(record.rounds))
    ]
    return Trial(
        entries, calls_to_grade(len(record.criteria), Grading(record.grading, record.one_call)) if record else 0
    )


def _limits(last: Snapshot, earlier_pilot: Path) -> dict[str, Limits]:
    """A repeated pilot makes no calls, so it keeps what the first one found."""
    earlier: dict[str, Limits] = {}
    with suppress(OSError, ValueError, LookupError):
        earlier = {lane["model"]: lane["limits"] for lane in orjson.loads(earlier_pilot.read_bytes())["lanes"]}
    return {lane.model: ({} if lane.answered else earlier.get(lane.model, {})) | lane.limits for lane in last.lanes}


def project(
    sample: Sample,
    trials: Sequence[Trial],
    limits: Mapping[str, Limits],
    settings: Settings,
    rollouts: int,
    met_daily_quota: bool = False,
) -> Projection:
    entries = [entry for trial in trials for entry in trial.entries]
    models = dict.fromkeys(entry.model for entry in entries)
    lanes = [_lane(model, sample, trials, limits.get(model, {}), settings) for model in models]
    costs = [TimedSpend.of(trial.entries).cost_usd for trial in trials]
    priced = [cost for cost in costs if cost is not None] if None not in costs else None
    return Projection(
        queries=sample.population,
        unreadable=sample.unreadable,
        sampled=len(trials),
        failed=sum(not trial.calls_to_grade for trial in trials),
        sample_usd=sum(priced) if priced else None,
        cost_usd=sample.total(priced, by_length=True) if priced else None,
        seconds=_seconds(lanes, longest=max(TimedSpend.of(trial.entries).seconds for trial in trials)),
        lanes=lanes,
        met_daily_quota=met_daily_quota,
        rollouts=rollouts,
        training_calls=sample.total([trial.calls_to_grade * rollouts for trial in trials], by_length=False),
        training_usd=_training_usd(sample, trials, rollouts),
    )


def _lane(model: str, sample: Sample, trials: Sequence[Trial], limits: Limits, settings: Settings) -> LaneProjection:
    calls = [[entry for entry in trial.entries if entry.model == model] for trial in trials]

    def total(amount: Callable[[Entry], float], *, by_length: bool) -> Range:
        return sample.total([sum(map(amount, own)) for own in calls], by_length=by_length)

    def seconds_for(name: Dimension, per_minute: float) -> Range:
        return total(
            lambda entry: quota_taken(entry, settings.max_tokens).get(name, 0) * 60 / per_minute,
            by_length=name in ("tokens", "input_tokens"),
        )

    slots = max(1, settings.concurrency // settings.shard_count) if settings.concurrency else DEFAULT_CONCURRENCY
    needs = {"concurrency": total(lambda entry: entry.seconds / slots, by_length=False)}
    needs |= {str(name): seconds_for(name, per_minute) for name, per_minute in limits.items()}
    held_by = max(needs, key=needs.__getitem__)
    count = total(lambda entry: 1, by_length=False).value
    tokens = total(lambda entry: entry.input + entry.output, by_length=True).value
    seen = TimedSpend.of([entry for own in calls for entry in own])
    at_pace = count * (seen.seconds + seen.waited_seconds) / seen.calls
    return LaneProjection(model, count, tokens, limits, held_by, needs[held_by], at_pace)


def _seconds(lanes: Sequence[LaneProjection], longest: float) -> Range:
    """Lanes work at once, so the slowest sets the time. A query's calls come in turn, so the longest is a floor."""
    slowest = Range(*map(max, zip(Range(0, 0, 0), *(lane.seconds for lane in lanes), strict=True)))
    unproven = max((lane.seconds_at_pilot_pace for lane in lanes if not lane.limits), default=0)
    return Range(max(slowest.value, longest), max(slowest.low, longest), max(slowest.high + longest, unproven))


def _training_usd(sample: Sample, trials: Sequence[Trial], rollouts: int) -> Range | None:
    """The calls that grade each rollout, at what that query's calls on its attacks cost."""
    verified = [[e.cost for e in t.entries if e.role.endswith("verifier") and e.status == Status.OK] for t in trials]
    if not any(verified) or any(None in costs for costs in verified):
        return None
    known = [[cost or 0.0 for cost in costs] for costs in verified]
    usual = fmean(cost for costs in known for cost in costs)
    each = [
        fmean(costs or [usual]) * trial.calls_to_grade * rollouts for costs, trial in zip(known, trials, strict=True)
    ]
    return sample.total(each, by_length=True)
