"""What a training log says, as pure functions of its groups."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import ceil, fsum, sqrt
from statistics import fmean

from armor_async.query import Query
from armor_async.report.training.history import Brief, Group, History
from armor_async.rubric import Criterion
from armor_async.scoring.signs import is_flat, signs

REFUSED = "refused"
_MOST_POINTS = 120
_FEWEST_ROLLOUTS_A_POINT = 64
# With fewer verdicts than a small group has, "always" says nothing.
FEWEST_VERDICTS = 4


@dataclass(frozen=True, slots=True)
class Totals:
    """Dollars leave out the `unpriced` rollouts and repairs, and include the `dropped` rollouts."""

    rollouts: int
    groups: int
    rubrics: int
    steps: int
    signs: dict[str, float]
    errors: dict[str, int]
    refused: int
    fallback: int
    dropped: int
    unpriced: int
    scoring_usd: float
    repair_usd: float
    length_correlation: float | None


def totals_of(history: History) -> Totals:
    rollouts = list(history.rollouts)
    costs, repair_costs = [r.cost_usd for r in rollouts], [repair.cost_usd for repair in history.repairs]
    return Totals(
        rollouts=len(rollouts),
        groups=len(history.groups),
        rubrics=len({group.query.id for group in history.groups}),
        steps=len({group.step for group in history.groups} - {None}),
        signs=signs_of(history.groups),
        errors=dict(Counter(r.error_code for r in rollouts if r.error_code).most_common()),
        refused=sum(map(was_refused, rollouts)),
        fallback=sum(r.fallback and r.reward is not None for r in rollouts),
        dropped=sum(dropped.rollouts for dropped in history.dropped),
        unpriced=costs.count(None) + repair_costs.count(None),
        scoring_usd=known_dollars([*costs, *(dropped.cost_usd for dropped in history.dropped)]),
        repair_usd=known_dollars([*repair_costs, *(dropped.repair_cost_usd for dropped in history.dropped)]),
        length_correlation=length_correlation(history.groups),
    )


def known_dollars(costs: Iterable[float | None]) -> float:
    return fsum(filter(None, costs))


def was_refused(rollout: Brief) -> bool:
    """By the verifier, whether or not a second model then graded it."""
    return rollout.fallback or rollout.error_code == REFUSED


def signs_of(groups: Sequence[Group]) -> dict[str, float]:
    names = [number for number, group in enumerate(groups) for _ in group.rollouts]
    return signs(names, [rollout for group in groups for rollout in group.rollouts])


def length_correlation(groups: Iterable[Group]) -> float | None:
    """Pearson's r of reward and length, each less its group's mean.

    Only differences within a group train the policy. Across groups, hard queries with long answers would hide them.
    """
    together = length_spread = reward_spread = 0.0
    for group in groups:
        graded = [(rollout.answer_chars, rollout.reward or 0.0) for rollout in group.rollouts if rollout.met]
        if len(graded) < 2:
            continue
        # Measured from the first, equal values differ by exactly zero.
        lengths, rewards = ([value - values[0] for value in values] for values in zip(*graded, strict=True))
        mean_length, mean_reward = fmean(lengths), fmean(rewards)
        for length, reward in zip(lengths, rewards, strict=True):
            together += (length - mean_length) * (reward - mean_reward)
            length_spread += (length - mean_length) ** 2
            reward_spread += (reward - mean_reward) ** 2
    return together / sqrt(length_spread * reward_spread) if length_spread and reward_spread else None


@dataclass(frozen=True, slots=True)
class Curves:
    """`labels` are steps or, where the trainer gave none, the count of rollouts so far. None is a gap in a series."""

    by_step: bool
    labels: list[str]
    series: dict[str, list[float | None]]


def curves_of(history: History) -> Curves:
    groups = history.groups
    by_step = 2 * sum(group.step is not None for group in groups) > len(groups)
    points = _by_step(groups) if by_step else _by_count(groups)
    spent = fsum(dropped.cost_usd for dropped in history.dropped)
    rows = []
    for part in points.values():
        rollouts = [rollout for group in part for rollout in group.rollouts]
        spent += known_dollars(rollout.cost_usd for rollout in rollouts)
        own = {"refused": fmean(map(was_refused, rollouts)), "length_correlation": length_correlation(part)}
        rows.append({**signs_of(part), **_unanimous(part), **own, "spent_usd": spent})
    names = dict.fromkeys(name for row in rows for name in row)
    return Curves(by_step, list(points), {name: [row.get(name) for row in rows] for name in names})


def _by_step(groups: Sequence[Group]) -> dict[str, list[Group]]:
    """A group without a step goes with the one before it."""
    steps: defaultdict[int, list[Group]] = defaultdict(list)
    step = next(group.step for group in groups if group.step is not None)
    for group in groups:
        step = step if group.step is None else group.step
        steps[step].append(group)
    ordered, width = sorted(steps), ceil(len(steps) / _MOST_POINTS)
    spans = (ordered[first : first + width] for first in range(0, len(ordered), width))
    return {
        f"{span[0]}-{span[-1]}" if len(span) > 1 else str(span[0]): [group for step in span for group in steps[step]]
        for span in spans
    }


def _by_count(groups: Sequence[Group]) -> dict[str, list[Group]]:
    width = max(_FEWEST_ROLLOUTS_A_POINT, ceil(sum(len(group.rollouts) for group in groups) / _MOST_POINTS))
    parts: defaultdict[int, list[Group]] = defaultdict(list)
    ends: dict[int, int] = {}
    seen = 0
    for group in groups:
        point = seen // width
        parts[point].append(group)
        ends[point] = seen = seen + len(group.rollouts)
    return {f"{ends[point]:,}": part for point, part in parts.items()}


def _unanimous(groups: Iterable[Group]) -> dict[str, float]:
    """Shares of criteria that every rollout of their group passed, and failed."""
    columns = Counter[tuple[int, int]]()
    for group in groups:
        if len(met := [rollout.met for rollout in group.rollouts if rollout.met]) > 1:
            columns.update((min(column), max(column)) for column in zip(*met, strict=False))
    total = columns.total()
    return {"all_pass": columns[1, 1] / total, "all_fail": columns[0, 0] / total} if total else {}


@dataclass(frozen=True, slots=True)
class CriterionUse:
    criterion: Criterion
    verdicts: int
    passes: int

    @property
    def is_constant(self) -> bool:
        return self.verdicts >= FEWEST_VERDICTS and self.passes in (0, self.verdicts)


@dataclass(frozen=True, slots=True)
class RubricUse:
    """One version of one rubric. `compared` counts its groups with two rewards or more, of which `flat` had one."""

    query: Query
    groups: list[Group]
    compared: int
    flat: int
    reward: float | None
    criteria: list[CriterionUse]

    @property
    def gives_no_signal(self) -> bool:
        return 0 < self.flat == self.compared


def rubric_uses(groups: Iterable[Group]) -> list[RubricUse]:
    """In order of first use."""
    by_rubric: defaultdict[Query, list[Group]] = defaultdict(list)
    for group in groups:
        by_rubric[group.query].append(group)
    return [_use(query, own) for query, own in by_rubric.items()]


def _use(query: Query, groups: list[Group]) -> RubricUse:
    rewards = [group.rewards for group in groups]
    flat = [is_flat(own) for own in rewards if len(own) > 1]
    met = [rollout.met for group in groups for rollout in group.rollouts if rollout.met]
    passes = list(map(sum, zip(*met, strict=False))) or [0] * len(query.criteria)
    criteria = [CriterionUse(c, len(met), count) for c, count in zip(query.criteria, passes, strict=False)]
    mean = fmean(reward for own in rewards for reward in own) if any(rewards) else None
    return RubricUse(query, groups, len(flat), sum(flat), mean, criteria)


def in_use(uses: Iterable[RubricUse]) -> list[RubricUse]:
    """Without the versions that a later one has replaced."""
    return list({(use.query.id, use.query.messages): use for use in uses}.values())
