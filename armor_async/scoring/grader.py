"""Scoring answers on open models. Each answer is a subject of its own, so its verdicts serve every rubric."""

from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import replace
from hashlib import sha256
from sys import getsizeof
from typing import NamedTuple

from armor_async.grading import Score, calls_to_grade, grade, saved_verdicts
from armor_async.models.caller import Caller
from armor_async.models.lanes.room import Room
from armor_async.models.pool import Models
from armor_async.models.state import Urgency
from armor_async.query import Query
from armor_async.roles.asker import Asker, task_of
from armor_async.roles.prompts import Prompt
from armor_async.rubric import Criterion
from armor_async.store.rollouts import Rollout, new_rollout_id

# Enough for a trainer's retries to be free. Older rollouts never come again.
KEPT_ANSWERS = 10_000
# Each call holds its own copy of the text, even while it waits. This is enough to keep a lane full.
_MOST_BYTES = 192 * 2**20
_BYTES_BESIDES_TEXT = 4000


class Item(NamedTuple):
    """A query without criteria is an id that a service is to look up. `name` is the rollout's id in a log."""

    query: Query
    answer: str
    step: int | None = None
    name: str = ""

    def rollout(self, score: Score) -> Rollout:
        query = self.query
        if score.verdicts and (score.version != query.version or not query.criteria):  # the service had another
            criteria = tuple(Criterion(v.criterion, v.weight, v.required) for v in score.verdicts)
            query = replace(query, criteria=criteria, version=score.version)
        outcome = score.reward, score.verdicts, score.error, score.cost_usd, score.fallback
        return Rollout(self.name or new_rollout_id(), query, self.answer, *outcome, self.step)


def answer_digest(task: str, answer: str) -> str:
    """Names an answer to a task by content, which finds its verdicts whatever its row's id or place."""
    return sha256(f"{len(task)}:{task}{answer}".encode()).hexdigest()[:32]


class Grader:
    def __init__(
        self, models: Models, prompts: Mapping[str, Prompt], urgency: Urgency, warm_cache: bool = True
    ) -> None:
        self._models = models
        self._prompts = prompts
        self._urgency = urgency
        self._warm_cache = warm_cache
        self._callers: OrderedDict[str, Caller] = OrderedDict()
        self._room = Room(_MOST_BYTES)

    async def score(self, item: Item) -> Score:
        """Raises only Stop. If it is cancelled, the calls that were sent go on, and their verdicts are kept."""
        query = item.query
        calls = calls_to_grade(len(query.criteria), self._models.settings.grading_for(query.grading))
        each = _BYTES_BESIDES_TEXT + getsizeof(item.answer) + sum(getsizeof(m.content) for m in query.messages)
        async with self._room.taken(calls * each):
            asker = self.asker(item)
            score = await grade(asker, item.answer, query.criteria, warm_cache=self._warm_cache)
        return replace(score, cost_usd=asker.caller.settle(), version=item.query.version)

    def too_late(self, item: Item, score: Score) -> Score:
        """With what was paid before the deadline."""
        return replace(score, cost_usd=self.asker(item).caller.settle(), version=item.query.version)

    def saved(self, item: Item) -> Score | None:
        """The score, if every verdict has been paid for already."""
        rubric = item.query.criteria
        score = Score.of(rubric, saved_verdicts(self.asker(item), item.answer, rubric), item.answer)
        return None if score.error else score

    def asker(self, item: Item) -> Asker:
        models, task = self._models, task_of(item.query)
        if (caller := self._callers.get(digest := answer_digest(task, item.answer))) is None:
            subject = models.journal.answer(digest) if models.journal else 0
            caller = self._callers[digest] = models.caller(subject, urgency=self._urgency)
            if len(self._callers) > KEPT_ANSWERS:
                self._callers.popitem(last=False)
        return Asker(caller, self._prompts, task, models.settings.grading_for(item.query.grading))
