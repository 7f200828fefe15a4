"""Scoring from Python."""

import asyncio
import threading
import weakref
from collections.abc import Iterable, Mapping
from concurrent.futures import Future
from dataclasses import replace
from math import inf
from typing import Any, Self

from armor_async.errors import ConfigError
from armor_async.formats import NegativeWeights
from armor_async.formats.answers import Reasoning, Response, answer_of, exported_reasoning, stated_reasoning
from armor_async.formats.rubrics import RubricLike, query_of
from armor_async.formats.rules import read_rules
from armor_async.grading import GRADING_ROLES, Score
from armor_async.models.pool import Models
from armor_async.roles.prompts import Prompt, load_prompts
from armor_async.rubric import with_added
from armor_async.scoring.backends import Backend, OwnModels, SharedModels
from armor_async.scoring.background import Background
from armor_async.scoring.grader import Item
from armor_async.scoring.remote import Remote
from armor_async.settings import Settings, provider_environment
from armor_async.store.ledger import Spend

# A rubric and a response, and perhaps the templated prompt, which shows whether reasoning was already open.
Pair = tuple[RubricLike, Response] | tuple[RubricLike, Response, str]

DEFAULT_DEADLINE_SECONDS = 600.0
# Trainers that ask over HTTP give up after 120 s or more.
SERVICE_DEADLINE_SECONDS = 100.0

# These travel with each rubric, so they also work through a service.
_OF_THE_RUBRIC = {"grading", "one_call", "rules"}

_connecting = threading.RLock()


class Scorer:
    """Connects on first use. It can be pickled, and shared by any number of threads and event loops.

    A response that could not be scored within `deadline` seconds gets a Score with an error. What waiting cannot
    cure raises ConfigError or OutOfBudget, and the next call tries afresh. With `url`, or ARMOR_SERVICE_URL, a
    running `armor serve` does the scoring. `options` are fields of Settings, such as `verifier` and `max_cost`.
    """

    def __init__(
        self,
        settings: Settings | None = None,
        *,
        url: str | None = None,
        token: str | None = None,
        deadline: float = DEFAULT_DEADLINE_SECONDS,
        warm_cache: bool = True,
        reasoning: Reasoning | None = None,
        negative_weights: NegativeWeights | None = None,
        **options: Any,
    ) -> None:
        if settings and options:
            raise ConfigError(f"Give {', '.join(options)} inside the Settings, or pass no Settings.")
        if not 0 < deadline < inf:
            raise ConfigError("deadline should be a positive number of seconds.")
        self.settings = settings or Settings.load(**options)
        self.deadline = deadline
        self._url = url
        self._token = token
        self._configured = bool(settings or options.keys() - _OF_THE_RUBRIC or not warm_cache)
        self._warm_cache = warm_cache
        self._reasoning = stated_reasoning(reasoning)
        self._rules = read_rules(self.settings.rules) if self.settings.rules else ()
        self._spend = Spend()
        self._negative_weights = negative_weights
        self._shared: SharedModels | None = None
        self._background: Background | None = None
        self._closer: weakref.finalize[[], Scorer] | None = None

    @classmethod
    def over(
        cls,
        models: Models,
        prompts: Mapping[str, Prompt] | None = None,
        *,
        deadline: float = SERVICE_DEADLINE_SECONDS,
        warm_cache: bool = True,
        reasoning: Reasoning | None = None,
    ) -> Self:
        """Scores ahead of the other work on open `models`, on their event loop and through their journal."""
        scorer = cls(models.settings, deadline=deadline, reasoning=reasoning)
        prompts = prompts or load_prompts(GRADING_ROLES, models.settings.prompts)
        scorer._shared = SharedModels(models, prompts, deadline, warm_cache)
        return scorer

    async def score(self, rubric: RubricLike, response: Response) -> Score:
        return (await self.score_many([(rubric, response)]))[0]

    async def score_many(self, pairs: Iterable[Pair]) -> list[Score]:
        """All at once, under one deadline, and in the order given."""
        read, items = self._read(pairs)
        scores = await (self._shared.score(items) if self._shared else asyncio.wrap_future(self._submit(items)))
        return _merged(read, scores)

    def score_blocking(self, rubric: RubricLike, response: Response) -> Score:
        return self.score_many_blocking([(rubric, response)])[0]

    def score_many_blocking(self, pairs: Iterable[Pair]) -> list[Score]:
        read, items = self._read(pairs)
        future = self._submit(items)
        try:
            return _merged(read, future.result())
        finally:
            future.cancel()  # after Ctrl-C, nothing more is paid for

    @property
    def spend(self) -> Spend:
        """Calls, tokens and dollars so far. A service keeps its own account."""
        return self._shared.models.spend if self._shared else replace(self._spend)

    def close(self) -> None:
        """Optional: it also happens when the scorer is collected, or Python exits."""
        with _connecting:
            closer, self._closer, self._background = self._closer, None, None
        if closer:
            closer()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await asyncio.to_thread(self.close)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_shared": None, "_background": None, "_closer": None}

    def _read(self, pairs: Iterable[Pair]) -> tuple[list[Item | Score], list[Item]]:
        read = [self._item(*pair) for pair in pairs]
        return read, [item for item in read if isinstance(item, Item)]

    def _item(self, rubric: RubricLike, response: Response, prompt: str = "") -> Item | Score:
        try:
            query = query_of(rubric, self._negative_weights)
        except ValueError as error:
            return Score.failed("bad_rubric", error)
        if self._rules or self.settings.grading or self.settings.one_call is not None:
            grading = self.settings.grading_for(query.grading)
            query = replace(query, criteria=with_added(query.criteria, self._rules), grading=grading)
        reasoning = self._reasoning if self._reasoning != "auto" else exported_reasoning(rubric) or "auto"
        try:
            return Item(query, answer_of(response, reasoning, prompt))
        except ValueError as error:
            return Score.failed(getattr(error, "reason", "bad_response"), error)

    def _submit(self, items: list[Item]) -> Future[list[Score]]:
        if self._shared:
            raise ConfigError("A scorer over a job's models works only on that job's event loop; await it there.")
        with _connecting:
            if self._background is None:
                self._background = Background(self._backend())
                self._closer = weakref.finalize(self, self._background.close)
            return self._background.submit(items)

    def _backend(self) -> Backend:
        env = provider_environment()
        if not (url := self._url or env.get("ARMOR_SERVICE_URL")):
            return OwnModels(self.settings, self.deadline, self._warm_cache, self._spend)
        if self._configured:  # a verifier or a cost cap must not be dropped in silence
            raise ConfigError("The service chooses the verifier and the limits. Give those settings to `armor serve`.")
        return Remote(url, self._token or env.get("ARMOR_TOKEN"), env, self.deadline)


def _merged(read: list[Item | Score], scores: list[Score]) -> list[Score]:
    remaining = iter(scores)
    return [next(remaining) if isinstance(entry, Item) else entry for entry in read]
