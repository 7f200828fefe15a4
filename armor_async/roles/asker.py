"""Asks the roles about one query."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Self, cast

import orjson

from armor_async.models.call import Call
from armor_async.models.caller import Caller
from armor_async.query import Query
from armor_async.roles.blocks import Worded, block, conversation
from armor_async.roles.prompts import Prompt
from armor_async.roles.role import INITIALIZER, ReplyT, Role
from armor_async.rubric import Criterion, Grading, Rubric, Verdict, distinct

_REFERENCE = (
    "\n\nThe task's owner knows this answer to be good. Take its facts and results as right, and state those that "
    "matter in any criterion you write, since the grader will not see it. Other answers can be just as good.\n\n"
)
# Beyond any sample that a method or an audit draws.
_SAMPLES_PER_ATTEMPT = 10_000_000


@dataclass(frozen=True, slots=True)
class Asker:
    """Round 0 is everything outside the rounds of evolution. A later `attempt` at a query asks everything afresh."""

    caller: Caller
    prompts: Mapping[str, Prompt]
    task: str
    grading: Grading
    reference: str | None = None
    attempt: int = 0
    round: int = 0
    watch: Callable[[Sequence[Verdict]], None] | None = None  # is shown the verdicts that a method gets

    @classmethod
    def of(
        cls, query: Query, caller: Caller, prompts: Mapping[str, Prompt], grading: Grading, attempt: int = 0
    ) -> Self:
        return cls(caller, prompts, task_of(query), grading, query.reference, attempt)

    def in_round(self, number: int) -> "Asker":
        return Asker(
            self.caller, self.prompts, self.task, self.grading, self.reference, self.attempt, number, self.watch
        )

    async def ask(
        self, role: Role[ReplyT], *, sample: int = 0, repeated: Collection[str] = (), **texts: str | Worded
    ) -> ReplyT:
        """Calls that differ only in `sample` are paid for, and saved, apart."""
        blocks = {name: block(name, text if isinstance(text, str) else text.text) for name, text in texts.items()}
        facts = {name: text if isinstance(text, str) else text.facts for name, text in texts.items()}
        call = self.call(role, blocks, facts, sample=sample, repeated=repeated)
        return cast(ReplyT, await self.caller.ask(call, role.kind, self.round))

    def call(
        self,
        role: Role[ReplyT],
        blocks: Mapping[str, str],
        facts: object,
        *,
        sample: int = 0,
        repeated: Collection[str] = (),
    ) -> Call:
        """Its identity has the prompt file and the data, and nothing that code words. Released folders depend on it."""
        prompt = self.prompts[role.name]
        call = prompt.call({**blocks, "task": self.task}, repeated, sample + self.attempt * _SAMPLES_PER_ATTEMPT)
        if reference := role.sees_reference and self.reference:
            call.rest += _REFERENCE + block("known_answer", reference)
        # A judgement of a text stands in every later round.
        round = None if role.kind in ("verifier", "judge") else self.round
        identity = role.name, prompt.digest, round, call.sample, reference or None, facts
        call.identity = orjson.dumps(identity, option=orjson.OPT_SORT_KEYS)
        return call

    async def initialize(self) -> Rubric:
        return distinct(map(Criterion, (await self.ask(INITIALIZER)).criteria))


def task_of(query: Query) -> str:
    return block("task", conversation(query.messages))
