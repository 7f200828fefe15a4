"""A log's entries as groups of rollouts. Text is left behind, so that millions of rollouts fit in memory."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from operator import attrgetter
from typing import NamedTuple

from armor_async.query import Query
from armor_async.store.rollouts import Dropped, Entry, Repair, Rollout, Unreadable

# Where the trainer names no step, a pause this long tells one visit to a query from the next.
_PAUSE_SECONDS = 300.0


class Brief(NamedTuple):
    """`met` has an entry for each criterion, and is empty unless the verifier's verdicts made the reward."""

    id: str
    query: Query
    step: int | None
    at: float
    reward: float | None
    answer_chars: int
    cost_usd: float | None
    error_code: str | None
    fallback: bool
    met: bytes

    @classmethod
    def of(cls, rollout: Rollout, query: Query) -> "Brief":
        graded = rollout.reward is not None and rollout.answer.strip()
        met = bytes([verdict.verdict == "PASS" for verdict in rollout.verdicts]) if graded else b""
        code = rollout.error and rollout.error.partition(":")[0]
        score = rollout.reward, len(rollout.answer), rollout.cost_usd, code, rollout.fallback, met
        return cls(rollout.id, query, rollout.step, rollout.at, *score)


@dataclass(frozen=True, slots=True)
class Group:
    """The rollouts that a trainer compares: those of one step, scored by one version of one rubric."""

    query: Query
    step: int | None
    rollouts: list[Brief]

    @property
    def rewards(self) -> list[float]:
        return [rollout.reward for rollout in self.rollouts if rollout.reward is not None]


@dataclass(slots=True)
class History:
    """Groups and repairs are in order of time."""

    groups: list[Group] = field(default_factory=list)
    repairs: list[Repair] = field(default_factory=list)
    dropped: list[Dropped] = field(default_factory=list)
    unreadable: list[Unreadable] = field(default_factory=list)

    @property
    def rollouts(self) -> Iterator[Brief]:
        return (rollout for group in self.groups for rollout in group.rollouts)


def history_of(entries: Iterable[Entry]) -> History:
    history = History()
    queries: dict[Query, Query] = {}
    briefs: dict[str, Brief] = {}
    repeats: defaultdict[str, list[Brief]] = defaultdict(list)
    for entry in entries:
        match entry:
            case Rollout():
                brief = Brief.of(entry, queries.setdefault(entry.query, entry.query))
                if briefs.setdefault(brief.id, brief) is not brief:
                    repeats[brief.id].append(brief)
            case Repair():
                history.repairs.append(entry)
            case Dropped():
                history.dropped.append(entry)
            case Unreadable():
                history.unreadable.append(entry)
    for name, others in repeats.items():
        briefs[name] = _as_one([briefs[name], *others])
    history.groups = list(_grouped(sorted(briefs.values(), key=attrgetter("at"))))
    history.repairs.sort(key=attrgetter("at"))
    return history


def rollouts_by_id(entries: Iterable[Entry]) -> dict[str, Rollout]:
    """With those that only a repair still holds."""
    found = (entry.rollout if isinstance(entry, Repair) else entry for entry in entries)
    return {rollout.id: rollout for rollout in sorted((r for r in found if isinstance(r, Rollout)), key=_standing)}


def _standing(attempt: Brief | Rollout) -> tuple[bool, float]:
    """Of the entries for one rollout, the greatest is what the trainer got."""
    return attempt.reward is not None, attempt.at


def _as_one(attempts: list[Brief]) -> Brief:
    """Each try has its own cost. The same cost twice is one try, logged by both a service and its client."""
    costs = {attempt.cost_usd for attempt in attempts}
    return max(attempts, key=_standing)._replace(cost_usd=None if None in costs else sum(filter(None, costs), 0.0))


def _grouped(rollouts: Iterable[Brief]) -> Iterator[Group]:
    latest: dict[tuple[int, int | None], Group] = {}
    for rollout in rollouts:
        key = id(rollout.query), rollout.step
        group = latest.get(key)
        if group is None or (rollout.step is None and rollout.at - group.rollouts[-1].at > _PAUSE_SECONDS):
            group = latest[key] = Group(rollout.query, rollout.step, [])
            yield group
        group.rollouts.append(rollout)
