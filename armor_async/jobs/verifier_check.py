"""Telling a verifier that grades from one that passes or fails everything."""

import asyncio
from collections.abc import Mapping, Sequence

from armor_async.errors import ArmorError, ConfigError
from armor_async.grading.questions import questions
from armor_async.models.pool import Models
from armor_async.query import Message, Query
from armor_async.roles.asker import Asker
from armor_async.roles.prompts import Prompt
from armor_async.rubric import Criterion, Grading, Verdict

QUERY = Query("", (Message("user", "What is 17 times 23?"),), (Criterion("The answer says that the product is 391."),))
RIGHT, WRONG = "17 times 23 is 391.", "17 times 23 is 381."

_ALIKE_BEFORE_CHECK = 200
_FEWEST_TO_REMARK = 10


async def verifier_problem(models: Models, prompts: Mapping[str, Prompt], grading: Grading) -> str | None:
    """Asks afresh about a case that must pass and one that must fail. An error is no evidence either way."""

    async def passes(answer: str) -> bool | None:
        (question,) = questions(Asker.of(QUERY, models.caller(), prompts, grading), answer, QUERY.criteria)
        try:
            _, reply = await models.try_once(question.call, "verifier")
        except ArmorError:
            return None
        return None if reply is None else question.marks(reply)[0].passed

    right, wrong = await asyncio.gather(passes(RIGHT), passes(WRONG))
    if right is False or wrong:
        did = f"failed {RIGHT!r}" if right is False else f"passed {WRONG!r}"
        return f"The verifier {did} on the criterion {QUERY.criteria[0].text!r}"
    return None


class VerdictWatch:
    """Stops a run whose first verdicts are all alike, if its verifier then fails the check."""

    def __init__(self, models: Models, prompts: Mapping[str, Prompt], grading: Grading) -> None:
        self._models = models
        self._prompts = prompts
        self._grading = grading
        self._seen: set[str | None] = set()
        self._count = 0
        self._check: asyncio.Task[None] | None = None

    def __call__(self, verdicts: Sequence[Verdict]) -> None:
        if len(self._seen) < 2 and self._check is None:
            self._seen.update(given := [verdict.verdict for verdict in verdicts if verdict.verdict])
            self._count += len(given)
            if len(self._seen) == 1 and self._count >= _ALIKE_BEFORE_CHECK:
                self._check = asyncio.create_task(self._stop_if_useless())

    async def _stop_if_useless(self) -> None:
        if problem := await verifier_problem(self._models, self._prompts, self._grading):
            remedy = "Choose another --verifier, with another --out, and try it first with armor check."
            self._models.stop(ConfigError(f"{self._alike} {problem}. {remedy}"))

    async def conclude(self) -> str:
        """Raises if the check fails. A run too short for one gets a remark."""
        if self._check:
            await self._check
            if stop := self._models.stopped:
                raise stop.again()
        elif len(self._seen) == 1 and self._count >= _FEWEST_TO_REMARK:
            return f"{self._alike} armor check tells whether the verifier works."
        return ""

    @property
    def _alike(self) -> str:
        return f"The first {self._count:,} verdicts were all {next(iter(self._seen))}."
