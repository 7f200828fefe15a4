"""Scoring from Python."""

import asyncio
import threading
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import replace
from math import inf
from typing import Any, Self

from armor_async.errors import ConfigError
from armor_async.formats import NegativeWeights
from armor_async.formats.answers import Reasoning, Response, answer_of, exported_reasoning, stated_reasoning
from armor_async.formats.rubrics import RubricLike, id_alone, query_of
from armor_async.formats.rules import read_rules
from armor_async.grading import GRADING_ROLES, Score
from armor_async.models.pool import Models
from armor_async.query import Query
from armor_async.roles.prompts import Prompt, load_prompts
from armor_async.rubric import with_added
from armor_async.scoring.backends import Backend, OwnModels, SharedModels
from armor_async.scoring.background import Background
from armor_async.scoring.grader import Item
from armor_async.scoring.library import Library, RubricFile
from armor_async.scoring.remote import Remote
from armor_async.settings import Settings, provider_environment
from armor_async.store.ledger import Spend
from armor_async.store.rollout_log import RolloutLog
from armor_async.store.rollouts import Rollout, new_rollout_id

# A rubric and a response, and perhaps the templated prompt, which shows whether reasoning was already open.
Pair = tuple[RubricLike, Response] | tuple[RubricLike, Response, str]

Listener = Callable[[Rollout], None]

DEFAULT_DEADLINE_SECONDS = 600.0
# Trainers that ask over HTTP give up after 120 s or more.
SERVICE_DEADLINE_SECONDS = 100.0

# These work through a service too.
_OF_THE_CLIENT = {"grading", "one_call", "rules", "rubrics", "group_seconds", "log", "log_max_mb"}

_connecting = threading.RLock()


class Scorer:
    """Connects on first use. It can be pickled, and shared by any number of threads and event loops.

    A response that could not be scored within `deadline` seconds gets a Score with an error. What waiting cannot
    cure raises ConfigError or OutOfBudget, and the next call tries afresh. With `url`, or ARMOR_SERVICE_URL, a
    running `armor serve` does the scoring. `options` are fields of Settings, such as `verifier`, `max_cost`,
    `log` for a record of every rollout, and `rubrics` to look rubrics up by their ids.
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
        self._configured = bool(settings or options.keys() - _OF_THE_CLIENT or not warm_cache)
        self._warm_cache = warm_cache
        self._reasoning = stated_reasoning(reasoning)
        self._rules = read_rules(self.settings.rules) if self.settings.rules else ()
        self._spend = Spend()
        self._library: Library | None = None
        if self.settings.rubrics:
            file = RubricFile(self.settings.rubrics, negative_weights)
            self._library = Library(file, file.path.parent, self.settings.group_seconds)
        self._log = RolloutLog.create(self.settings.log, self.settings.log_max_mb) if self.settings.log else None
        self._listeners: Sequence[Listener] = [self._log.add] if self._log else []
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
        library: Library | None = None,
        listeners: Sequence[Listener] = (),
    ) -> Self:
        """Scores ahead of the other work on open `models`, on their event loop and through their journal."""
        scorer = cls(models.settings.model_copy(update={"log": None}), deadline=deadline)
        scorer._library, scorer._listeners = scorer._library or library, listeners
        prompts = prompts or load_prompts(GRADING_ROLES, models.settings.prompts)
        scorer._shared = SharedModels(models, prompts, deadline, warm_cache=True)
        return scorer

    async def score(self, rubric: RubricLike, response: Response, *, step: int | None = None) -> Score:
        return (await self.score_many([(rubric, response)], step=step))[0]

    async def score_many(self, pairs: Iterable[Pair], *, step: int | None = None) -> list[Score]:
        """All at once, under one deadline, and in the order given. `step` is the trainer's."""
        return await self.score_items([self.item(*pair, step=step) for pair in pairs])

    async def score_items(self, read: Sequence[Item | Score]) -> list[Score]:
        items = [item for item in read if isinstance(item, Item)]
        work = self._shared.score(items, self._tell) if self._shared else asyncio.wrap_future(self._submit(items))
        return _merged(read, await work)

    def score_blocking(self, rubric: RubricLike, response: Response, *, step: int | None = None) -> Score:
        return self.score_many_blocking([(rubric, response)], step=step)[0]

    def score_many_blocking(self, pairs: Iterable[Pair], *, step: int | None = None) -> list[Score]:
        read = [self.item(*pair, step=step) for pair in pairs]
        future = self._submit([item for item in read if isinstance(item, Item)])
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
        if self._log:
            self._log.flush()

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

    def item(
        self, rubric: RubricLike, response: Response, prompt: str = "", *, step: int | None = None
    ) -> Item | Score:
        """What would be graded, or the error that this pair gets."""
        try:
            query = self._query(rubric, step)
        except ValueError as error:
            return Score.failed("bad_rubric", error)
        reasoning = self._reasoning if self._reasoning != "auto" else exported_reasoning(rubric) or "auto"
        try:
            return Item(query, answer_of(response, reasoning, prompt), step, new_rollout_id())
        except ValueError as error:
            score = Score.failed(getattr(error, "reason", "bad_response"), error)
            self._tell(Item(query, "", step), score)
            return score

    def _query(self, rubric: RubricLike, step: int | None) -> Query:
        name = id_alone(rubric)
        query = query_of(rubric, self._negative_weights) if name is None else Query(name, ())
        if self._library:
            query = self._library.current(query, step)
        regraded = self.settings.grading or self.settings.one_call is not None
        if not query.criteria:
            if self._shared or self._rules or regraded or not self._service_url():
                raise ValueError(
                    "a rubric should be a row with a query and criteria. To give only its id, set `rubrics`"
                )
            return query
        if self._rules:
            query = replace(query, criteria=with_added(query.criteria, self._rules), rules=(*query.rules, *self._rules))
        return replace(query, grading=self.settings.grading_for(query.grading)) if regraded else query

    def _tell(self, item: Item, score: Score) -> None:
        for listener in self._listeners:
            listener(item.rollout(score))

    def _submit(self, items: list[Item]) -> Future[list[Score]]:
        if self._shared:
            raise ConfigError("A scorer over a job's models works only on that job's event loop; await it there.")
        with _connecting:
            if self._background is None:
                self._background = Background(self._backend())
                self._closer = weakref.finalize(self, self._background.close)
            return self._background.submit(items, self._tell)

    def _service_url(self) -> str | None:
        self._url = self._url or provider_environment().get("ARMOR_SERVICE_URL")
        return self._url

    def _backend(self) -> Backend:
        env = provider_environment()
        if not (url := self._service_url()):
            return OwnModels(self.settings, self.deadline, self._warm_cache, self._spend)
        if self._configured:  # a verifier or a cost cap must not be dropped in silence
            raise ConfigError("The service chooses the verifier and the limits. Give those settings to `armor serve`.")
        return Remote(url, self._token or env.get("ARMOR_TOKEN"), env, self.deadline)


def _merged(read: Sequence[Item | Score], scores: list[Score]) -> list[Score]:
    remaining = iter(scores)
    return [next(remaining) if isinstance(entry, Item) else entry for entry in read]
