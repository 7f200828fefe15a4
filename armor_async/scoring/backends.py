"""Scoring on this process's lanes: those of a running job, or a scorer's own."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Protocol, TypeVar

from armor_async.errors import Interrupted
from armor_async.grading import GRADING_ROLES, Score
from armor_async.models.pool import Models
from armor_async.models.state import Urgency
from armor_async.roles.prompts import Prompt, load_prompts
from armor_async.scoring.grader import Grader, Item
from armor_async.settings import Settings
from armor_async.store.ledger import Spend

T = TypeVar("T")
Tell = Callable[[Item, Score], None]

DEADLINE = "deadline"
_LONGEST_ATTEMPT_SECONDS = 120.0
_ATTEMPTS_PER_DEADLINE = 3


class Backend(Protocol):
    async def score(self, items: Sequence[Item], tell: Tell) -> list[Score]:
        """In order, and each is told as soon as it is known. Raises only Stop."""

    async def aclose(self) -> None: ...


async def all_of(work: Sequence[Awaitable[T]]) -> list[T]:
    """An error is raised only when the rest has ended, so that no paid reply is dropped."""
    results = []
    for result in await asyncio.gather(*work, return_exceptions=True):
        if isinstance(result, BaseException):
            raise result
        results.append(result)
    return results


def too_late(deadline: float, cause: str, item: Item) -> Score:
    return Score.failed(DEADLINE, f"no score in {deadline:g} s ({cause})", item.answer)


class SharedModels:
    """Goes ahead of the other work on lanes that someone else opens and closes."""

    def __init__(self, models: Models, prompts: Mapping[str, Prompt], deadline: float, warm_cache: bool) -> None:
        self.models = models
        self._deadline = deadline
        self._grader = Grader(models, prompts, Urgency.AWAITED, warm_cache)

    async def score(self, items: Sequence[Item], tell: Tell) -> list[Score]:
        due = asyncio.get_running_loop().time() + self._deadline
        return await all_of([self._score_by(due, item, tell) for item in items])

    async def _score_by(self, due: float, item: Item, tell: Tell) -> Score:
        try:
            async with asyncio.timeout_at(due):
                score = await self._score(item)
        except TimeoutError:
            score = self._grader.too_late(item, too_late(self._deadline, self.models.hindrance("verifier"), item))
        tell(item, score)
        return score

    async def _score(self, item: Item) -> Score:
        return await self._grader.score(item)

    async def aclose(self) -> None:
        pass


class OwnModels(SharedModels):
    """Opens its lanes on first use. `spend` counts against the cost cap, and is added to."""

    def __init__(self, settings: Settings, deadline: float, warm_cache: bool, spend: Spend) -> None:
        timeout = deadline / _ATTEMPTS_PER_DEADLINE  # leave time to ask again after a call that hangs
        if settings.timeout is None and settings.tier != "flex" and timeout < _LONGEST_ATTEMPT_SECONDS:
            settings = settings.model_copy(update={"timeout": timeout})
        prompts = load_prompts(GRADING_ROLES, settings.prompts)
        super().__init__(Models(settings, ["verifier"], spend=spend, lasting=True), prompts, deadline, warm_cache)
        self._opening: asyncio.Task[None] | None = None
        self._is_open = False

    async def _score(self, item: Item) -> Score:
        if not self._is_open:
            if self._opening is None or self._opening.done():
                self._opening = asyncio.create_task(self._open())
            await asyncio.shield(self._opening)
        try:
            return await super()._score(item)
        except Interrupted as outage:
            return Score.failed("outage", str(outage).removesuffix(" Run again to go on."), item.answer)

    async def _open(self) -> None:
        await self.models.__aenter__()
        self._is_open = True

    async def aclose(self) -> None:
        if self._is_open:
            await self.models.__aexit__()
