"""Figures of a batch of rewards, the same in a trainer's metrics and in the report of its log."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from statistics import fmean
from typing import Protocol


class Scored(Protocol):
    @property
    def reward(self) -> float | None: ...
    @property
    def answer_chars(self) -> int: ...
    @property
    def cost_usd(self) -> float | None: ...


def is_flat(rewards: Sequence[float]) -> bool:
    """A group whose rollouts all have one reward teaches nothing."""
    return min(rewards) == max(rewards)


def signs(groups: Sequence[Hashable], scores: Sequence[Scored]) -> dict[str, float]:
    """Means for a rollout. `groups` names each score's query. A figure with nothing to average is left out."""
    rewards: defaultdict[Hashable, list[float]] = defaultdict(list)
    for group, score in zip(groups, scores, strict=True):
        if score.reward is not None:
            rewards[group].append(score.reward)
    scored = [score for score in scores if score.reward is not None]
    costs = [score.cost_usd for score in scores if score.cost_usd is not None]
    series: dict[str, Sequence[float]] = {
        "reward": [reward for group in rewards.values() for reward in group],
        "full_score": [score.reward == 1 for score in scored],
        "flat_groups": [is_flat(group) for group in rewards.values() if len(group) > 1],
        "answer_chars": [score.answer_chars for score in scored],
        "empty": [not score.answer_chars for score in scored],
        "errors": [score.reward is None for score in scores],
        "cost_usd": costs if len(costs) == len(scores) else [],
    }
    return {name: fmean(values) for name, values in series.items() if values}
