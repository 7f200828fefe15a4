"""Watches rewards go by: it logs the signs of hacking, and stops training when too few responses get a score."""

import threading
from collections import Counter, deque
from collections.abc import Hashable, Sequence
from time import monotonic

from armor_async.errors import ArmorError, ConfigError
from armor_async.log import logger
from armor_async.scoring import Score
from armor_async.scoring.signs import signs

DEFAULT_MAX_ERROR_RATE = 0.2
# The rate is taken over the latest scores, as if there had been at least the fewest: one bad group is no outage.
_LATEST_SCORES = 500
_FEWEST_SCORES = 100
_SCORES_PER_LOG = 1024
_LOG_SECONDS = 60.0

_lock = threading.Lock()  # here, so that a monitor can be pickled


class RewardUnavailable(ArmorError):
    """A response has no score, and the trainer has no way to abstain."""


class TooManyErrors(ArmorError):
    """Training on the responses that happen to get a score would be training on something else."""


def sign_fields(score: Score) -> dict[str, float]:
    """For trainers that average one rollout's figures themselves. The keys never vary."""
    return {
        "rubric_full_score": float(score.reward == 1),
        "rubric_answer_chars": float(score.answer_chars),
        "rubric_empty": float(not score.answer_chars),
        "rubric_cost_usd": score.cost_usd or 0.0,
        "rubric_unpriced": float(score.cost_usd is None),
    }


def reward_of(score: Score) -> float:
    if score.reward is None:
        # Logged as well, because trainers swallow the exception.
        logger().error("reward_unavailable", error=score.error)
        raise RewardUnavailable(score.error)
    return score.reward


class Monitor:
    def __init__(self, max_error_rate: float = DEFAULT_MAX_ERROR_RATE) -> None:
        if not 0 <= max_error_rate <= 1:
            raise ConfigError("max_error_rate should be from 0 to 1.")
        self._max_error_rate = max_error_rate
        self._batches: deque[tuple[int, int]] = deque()
        self._scores = self._errors = 0
        self._last_error: str | None = None
        self._groups: list[int] = []
        self._unlogged: list[Score] = []
        self._unlogged_since = 0.0

    def observe(self, groups: Sequence[Hashable], scores: Sequence[Score]) -> None:
        """Raises TooManyErrors for as long as the error rate is too high, whatever these scores are."""
        errors = [score.error for score in scores if score.error]
        with _lock:
            self._keep_for_log(groups, scores)
            self._last_error = errors[-1] if errors else self._last_error
            self._count(len(scores), len(errors))
            if self._errors > self._max_error_rate * max(self._scores, _FEWEST_SCORES):
                message = f"{self._errors:,} of the last {self._scores:,} responses got no score. {self._last_error}"
                logger().critical("too_many_errors", reason=message)
                raise TooManyErrors(message)

    def _count(self, scores: int, errors: int) -> None:
        self._batches.append((scores, errors))
        self._scores += scores
        self._errors += errors
        while self._scores - self._batches[0][0] >= _LATEST_SCORES:
            scores, errors = self._batches.popleft()
            self._scores -= scores
            self._errors -= errors

    def _keep_for_log(self, groups: Sequence[Hashable], scores: Sequence[Score]) -> None:
        if not self._unlogged:
            self._unlogged_since = monotonic()
        self._groups += map(hash, groups)
        self._unlogged += scores
        if len(self._unlogged) >= _SCORES_PER_LOG or monotonic() - self._unlogged_since > _LOG_SECONDS:
            figures = {name: round(value, 4) for name, value in signs(self._groups, self._unlogged).items()}
            causes = Counter(score.error_code for score in self._unlogged if score.error)
            logger().info("rewards", responses=len(self._unlogged), **figures, causes=dict(causes))
            self._groups, self._unlogged = [], []
