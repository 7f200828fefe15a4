"""Scoring for every client, ahead of generation."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from armor_async.jobs.job import Job
from armor_async.query import Query
from armor_async.scoring import RubricLike, Score, Scorer
from armor_async.scoring.backends import DEADLINE
from armor_async.scoring.grader import KEPT_ANSWERS, Item
from armor_async.service.problems import Problem, overloaded
from armor_async.trainers.monitor import Monitor, reward_of
from armor_async.trainers.openrlhf import reply_for

_FOLDED_AT_ONCE = 500
_FOLD_SECONDS = 10.0
_BETWEEN_FOLDS_SECONDS = 0.1
_CHARACTERS_PER_CALL = 16_000
_CLIENTS_FAULT = ("bad_rubric", "bad_response", "unclear_reasoning", "too_long", "over_quota")

Rollout = tuple[RubricLike, Any, str]


def calls_for(query: Query, response: object = "") -> int:
    """A long text counts as several calls, since each criterion's prompt holds a copy of it."""
    characters = len(str(response)) + sum(len(message.content) for message in query.messages)
    return len(query.criteria) * (1 + characters // _CHARACTERS_PER_CALL)


class Rewards:
    """Scoring goes on if its client leaves, so that the retry finds the verdicts waiting."""

    def __init__(self, job: Job, scorer: Scorer, max_calls: int) -> None:
        self.calls = 0
        self.outcomes: Counter[str] = Counter()
        self.reward_sum = 0.0
        self._job = job
        self._max_calls = max_calls
        self._scorer = scorer
        # It only logs: one client's errors must not stop another's training.
        self._monitor = Monitor(max_error_rate=1)

    def item(self, rollout: Rollout, step: int | None = None, name: str | None = None) -> Item | Score:
        item = self._scorer.item(*rollout, step=step)
        return item._replace(name=name) if name and isinstance(item, Item) else item

    async def score(self, items: Sequence[Item | Score]) -> list[Score]:
        calls = sum(calls_for(item.query, item.answer) for item in items if isinstance(item, Item))
        if calls > self._max_calls:
            raise Problem(413, "too_large", f"That takes over {self._max_calls:,} calls (--max-scoring). Split it.")
        if self.calls + calls > self._max_calls:
            raise overloaded(f"{self.calls:,} verifier calls are under way (--max-scoring).")
        self.calls += calls
        try:
            scores = await self._scorer.score_items(items)
        finally:
            self.calls -= calls
        self.outcomes.update(score.error_code or "scored" for score in scores)
        self.reward_sum += sum(score.reward or 0.0 for score in scores)
        return scores

    async def for_openrlhf(self, rollouts: Sequence[Rollout]) -> dict[str, Any]:
        return reply_for([rollout[0] for rollout in rollouts], await self._all_scored(rollouts), self._monitor)

    async def for_slime(self, rollout: Rollout) -> float:
        scores = await self._all_scored([rollout])
        self._monitor.observe([str(rollout[0])], scores)
        return reward_of(scores[0])

    async def keep_journal_small(self) -> None:
        """Raises as soon as the job stops."""
        while True:
            with self._job.stopping_on_disk_errors():
                more = self._job.journal.fold_answers(keep=KEPT_ANSWERS, most=_FOLDED_AT_ONCE) == _FOLDED_AT_ONCE
            await self._job.models.sleep(_BETWEEN_FOLDS_SECONDS if more else _FOLD_SECONDS)

    async def _all_scored(self, rollouts: Sequence[Rollout]) -> list[Score]:
        """For trainers that cannot abstain."""
        scores = await self.score(list(map(self.item, rollouts)))
        for score in scores:
            if code := score.error_code:
                self._monitor.observe([str(rollout[0]) for rollout in rollouts], scores)
                status = 422 if code in _CLIENTS_FAULT else 504 if code == DEADLINE else 502
                raise Problem(status, code, str(score.error))
        return scores
