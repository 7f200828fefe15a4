"""How a job is going, as one value for the display, the log and `status.json`."""

from collections import Counter, deque
from copy import deepcopy
from dataclasses import dataclass
from time import monotonic, time
from typing import Literal

from armor_async.jobs.contents import Contents
from armor_async.models.call import Status
from armor_async.models.pool import LaneStatus, Models
from armor_async.store.ledger import Spend

State = Literal["running", "finished", "stopped"]

_RATE_SECONDS = 10.0
_ETA_SECONDS = 120.0


@dataclass(frozen=True, slots=True)
class Snapshot:
    """`spend` covers every run in the folder; the counts cover this run. `done` includes `reused`.

    `contents` is of the whole file of rubrics, and `input_rows` counts the selected rows of all shards.
    """

    state: State
    stop_reason: str | None
    updated_at: float
    elapsed_seconds: float
    total: int | None
    done: int
    reused: int
    failed: int
    active: int
    calls: int
    replayed: int
    calls_per_second: float
    eta_seconds: float | None
    spend: Spend
    max_cost: float | None
    bottleneck: str | None
    lanes: list[LaneStatus]
    errors: dict[str, int]
    failures: dict[str, int]
    notes: list[str]
    contents: Contents | None = None
    input_rows: int | None = None
    earlier_seconds: float = 0.0

    @property
    def finished(self) -> int:
        return self.contents.rubrics if self.contents else self.done

    @property
    def expected(self) -> int | None:
        """A folder may hold more than this run selected."""
        return self.total and max(self.total, self.finished + self.active)


class Progress:
    def __init__(self, models: Models, calls_each: int, earlier_seconds: float) -> None:
        self.contents: Contents | None = None
        self.input_rows: int | None = None
        self._earlier_seconds = earlier_seconds
        self.total: int | None = None
        self.done = 0
        self.reused = 0
        self.active = 0
        self.failures: Counter[str] = Counter()
        self.notes = list(models.roster.notes)
        self._models = models
        self._calls_each = calls_each
        self._calls_of_done = 0
        self._began = monotonic()
        self._samples = deque([(self._began, 0)])

    def on_done(self, calls: int) -> None:
        self.done += 1
        self._calls_of_done += calls

    def on_reused(self) -> None:
        self.done += 1
        self.reused += 1

    def snapshot(self, state: State = "running", stop_reason: str | None = None) -> Snapshot:
        models, now = self._models, monotonic()
        lanes, attempts = models.status(), models.attempts
        calls = attempts[Status.OK]
        self._samples.append((now, calls))
        while self._samples[1][0] < now - _ETA_SECONDS:
            self._samples.popleft()
        running = state == "running"
        return Snapshot(
            state=state,
            stop_reason=stop_reason,
            updated_at=time(),
            elapsed_seconds=round(now - self._began, 2),
            total=self.total,
            done=self.done,
            reused=self.reused,
            failed=self.failures.total(),
            active=self.active,
            calls=calls,
            replayed=models.replayed,
            calls_per_second=round(self._rate(_RATE_SECONDS) if running else calls / (now - self._began), 1),
            eta_seconds=self._eta(calls + models.replayed) if running else None,
            spend=models.spend,
            max_cost=models.settings.own_max_cost,
            bottleneck=_bottleneck(lanes) if running else None,
            lanes=lanes,
            errors={str(status): count for status, count in attempts.items() if status != Status.OK},
            failures=dict(self.failures),
            notes=list(self.notes),
            contents=deepcopy(self.contents),
            input_rows=self.input_rows,
            earlier_seconds=self._earlier_seconds,
        )

    def _rate(self, seconds: float) -> float:
        now, calls = self._samples[-1]
        then, before = next(sample for sample in self._samples if sample[0] >= now - seconds)
        return (calls - before) / (now - then) if now > then else 0.0

    def _eta(self, calls: int) -> float | None:
        """By calls and not by finished rows, which come late and shortest first."""
        if self.total is None or not (rate := self._rate(_ETA_SECONDS)):
            return None
        evolved = self.done - self.reused
        # The prior fades as the finished rows come to outnumber those still at work.
        each = (self._calls_of_done + self._calls_each * (self.active + 1)) / (evolved + self.active + 1)
        left = self.total - self.done - self.failures.total()
        return round(max(left * each - (calls - self._calls_of_done), left * each / 4) / rate, 1)


def _bottleneck(lanes: list[LaneStatus]) -> str | None:
    for lane in lanes:
        if lane.trouble:
            return f"{lane.model}: {lane.trouble}"
    held = max((lane for lane in lanes if lane.waiting_for), key=lambda lane: lane.waiting, default=None)
    if held:
        return f"{held.model}: {str(held.waiting_for).replace('_', ' ')}"
    busiest = max(lanes, key=lambda lane: lane.in_flight)
    return f"{busiest.model}: latency" if busiest.in_flight else None
