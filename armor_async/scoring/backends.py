"""Scoring on this process's lanes: those of a running job, or a scorer's own."""

import asyncio
from collections.abc import Awaitable, Mapping, Sequence
from typing import Protocol, TypeVar

from armor_async.errors import Interrupted
from armor_async.models.pool import Models
from armor_async.roles.asker import Asker
from armor_async.roles.blocks import block, conversation
from armor_async.roles.prompts import Prompt, load_prompts
from armor_async.roles.role import VERIFIER
from armor_async.scoring.grader import Grader, pair_digest
from armor_async.scoring.items import Item
from armor_async.scoring.score import Score
from armor_async.settings import Settings

T = TypeVar("T")

DEADLINE = "deadline"
_LONGEST_ATTEMPT_SECONDS = 120.0
_ATTEMPTS_PER_DEADLINE = 3
_DRAIN_POLL_SECONDS = 0.02


class Backend(Protocol):
    async def score(self, items: Sequence[Item]) -> list[Score]:
        """In order. Raises only Stop."""

    async def aclose(self) -> None: ...


def subject_of(item: Item) -> tuple[str, str]:
    """The task as prompts show it, and the name under which a journal files this answer's verdicts."""
    task = block("task", conversation(item.query.messages))
    return task, f"score:{pair_digest(task, item.answer)}"


async def score_on(models: Models, prompts: Mapping[str, Prompt], grader: Grader, item: Item, *, urgency: int) -> Score:
    task, subject = subject_of(item)
    with models.caller(subject, subject, urgency=urgency) as caller:
        return await grader.score(Asker(caller, prompts, task), item.query.criteria, item.answer)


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
        self._prompts = prompts
        self._deadline = deadline
        self._grader = Grader(warm_cache=warm_cache)

    async def score(self, items: Sequence[Item]) -> list[Score]:
        due = asyncio.get_running_loop().time() + self._deadline
        return await all_of([self._score_by(due, item) for item in items])

    async def _score_by(self, due: float, item: Item) -> Score:
        try:
            async with asyncio.timeout_at(due):
                return await self._score(item)
        except TimeoutError:
            return too_late(self._deadline, self._hindrance(), item)

    async def _score(self, item: Item) -> Score:
        return await score_on(self.models, self._prompts, self._grader, item, urgency=0)

    def _hindrance(self) -> str:
        route = self.models.routes.get(VERIFIER.kind)
        if route is None:
            return "the verifier is still loading"
        lane = route.retrier.sender.lane
        return f"{route.model}: {route.retrier.watch() or lane.waiting_for or 'no reply yet'}"

    async def aclose(self) -> None:
        pass


class OwnModels(SharedModels):
    """Opens its lanes on first use, and again after whatever stopped them. The cost cap spans all of that."""

    def __init__(self, settings: Settings, deadline: float, warm_cache: bool) -> None:
        timeout = deadline / _ATTEMPTS_PER_DEADLINE  # leave time to ask again after a call that hangs
        if settings.timeout is None and settings.tier != "flex" and timeout < _LONGEST_ATTEMPT_SECONDS:
            settings = settings.model_copy(update={"timeout": timeout})
        prompts = load_prompts([VERIFIER], settings.prompts)
        super().__init__(Models(settings, [VERIFIER.kind]), prompts, deadline, warm_cache)
        self._opening: asyncio.Task[None] | None = None

    async def _score(self, item: Item) -> Score:
        if not self.models.routes or self.models.state.stopped:
            if self._opening is None or self._opening.done():
                self._opening = asyncio.create_task(self._open())
            await asyncio.shield(self._opening)
        try:
            return await super()._score(item)
        except Interrupted as outage:
            return Score.failed("outage", str(outage).removesuffix(" Run again to go on."), item.answer)

    async def _open(self) -> None:
        old = self.models
        if not old.routes:
            await old.__aenter__()
            return
        while any(lane.in_flight for lane in old.lanes):  # noqa: ASYNC110 (their cost is not known yet)
            await asyncio.sleep(_DRAIN_POLL_SECONDS)
        new = await Models(old.settings, [VERIFIER.kind]).__aenter__()
        new.state.budget.spent, new.state.spend = old.state.budget.spent, old.state.spend
        self.models = new
        await old.__aexit__()

    async def aclose(self) -> None:
        if self.models.routes:
            await self.models.__aexit__()
