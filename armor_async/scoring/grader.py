"""Scores answers, asking about each (query, answer, criterion) once."""

import asyncio
from collections import OrderedDict
from dataclasses import dataclass
from hashlib import sha256

from armor_async.errors import CallError, CallFailed, Stop
from armor_async.roles.asker import Asker
from armor_async.rubric import Criterion, Rubric, Verdict
from armor_async.scoring.score import Score

# About ten training steps, in some 25 MB.
REMEMBERED_VERDICTS = 50_000

_Outcomes = dict[bytes, Verdict | CallError]


@dataclass(slots=True, eq=False)
class _Flight:
    """Calls under way, which go on for as long as anyone waits for them."""

    keys: tuple[bytes, ...]
    task: asyncio.Task[_Outcomes]
    waiters: int = 0


def pair_digest(task: str, answer: str) -> str:
    """Names an answer to a task by content. In a journal, it finds paid verdicts whatever the row's id or place."""
    return sha256(f"{len(task)}:{task}{answer}".encode()).hexdigest()[:32]


class Grader:
    """For one verifier, on one event loop. Recent verdicts are remembered, and errors are not.

    `warm_cache` is as for `Cast.verify`: cheaper on long texts, at the price of a second wave of calls.
    """

    def __init__(self, *, warm_cache: bool = False, remembered: int = REMEMBERED_VERDICTS) -> None:
        self._warm_cache = warm_cache
        self._remembered = remembered
        self._known: OrderedDict[bytes, Verdict] = OrderedDict()
        self._flights: dict[bytes, _Flight] = {}

    async def score(self, asker: Asker, rubric: Rubric, answer: str) -> Score:
        """`answer` is graded as it is; `answer_of` takes one from a policy's output. Raises only Stop."""
        if not answer or answer.isspace():
            return Score.of_empty_answer(rubric)
        pair = pair_digest(asker.task, answer)
        keys = [sha256(f"{pair}{criterion.text}".encode()).digest()[:16] for criterion in rubric]
        outcomes: _Outcomes = {key: self._known[key] for key in keys if key in self._known}
        new = {key: c for key, c in zip(keys, rubric, strict=True) if key not in outcomes and key not in self._flights}
        if new:
            flight = _Flight(tuple(new), asyncio.create_task(self._verify(asker, answer, new)))
            self._flights.update(dict.fromkeys(new, flight))
        if flights := {self._flights[key] for key in keys if key not in outcomes}:
            outcomes = await self._await(flights) | outcomes
        return Score.of(rubric, [outcomes[key] for key in keys], answer)

    async def _verify(self, asker: Asker, answer: str, criteria: dict[bytes, Criterion]) -> _Outcomes:
        try:
            verdicts = await asker.verify(answer, list(criteria.values()), warm_cache=self._warm_cache)
        except CallFailed as error:
            return dict.fromkeys(criteria, error)
        outcomes: _Outcomes = dict(zip(criteria, verdicts, strict=True))
        self._known.update((key, outcome) for key, outcome in outcomes.items() if isinstance(outcome, Verdict))
        while len(self._known) > self._remembered:
            self._known.popitem(last=False)
        return outcomes

    async def _await(self, flights: set[_Flight]) -> _Outcomes:
        outcomes: _Outcomes = {}
        for flight in flights:
            flight.waiters += 1
        try:
            for flight in flights:
                outcomes |= await asyncio.shield(flight.task)
        except Stop as stop:
            raise stop.again() from None
        finally:
            abandoned = [flight.task for flight in flights if self._leave(flight)]
            if abandoned:  # their cost must reach the books before the job closes them
                await asyncio.gather(*abandoned, return_exceptions=True)
        return outcomes

    def _leave(self, flight: _Flight) -> bool:
        """Whether this cancelled the calls."""
        flight.waiters -= 1
        if flight.waiters:
            return False
        for key in flight.keys:
            del self._flights[key]
        return flight.task.cancel()
