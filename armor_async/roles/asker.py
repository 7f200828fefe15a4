"""The roles at work on one query."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Self, cast

from armor_async.errors import Refused
from armor_async.models.caller import Caller
from armor_async.query import Query
from armor_async.roles.blocks import block, conversation, graded, numbered
from armor_async.roles.prompts import Prompt
from armor_async.roles.role import (
    ATTACKER,
    INITIALIZER,
    JUDGE,
    REPAIR,
    REVIEW,
    VERIFIER,
    Attack,
    Finding,
    Grade,
    Repair,
    ReplyT,
    Review,
    Role,
)
from armor_async.rubric import Criterion, Rubric, Verdict, distinct


@dataclass(frozen=True, slots=True)
class Asker:
    """Round 0 is everything outside the rounds of evolution."""

    caller: Caller
    prompts: Mapping[str, Prompt]
    task: str
    round: int = 0

    @classmethod
    def of(cls, query: Query, caller: Caller, prompts: Mapping[str, Prompt]) -> Self:
        return cls(caller, prompts, block("task", conversation(query.messages)))

    def in_round(self, number: int) -> "Asker":
        return Asker(self.caller, self.prompts, self.task, number)

    async def ask(self, role: Role[ReplyT], *, sample: int = 0, repeated: Collection[str] = (), **texts: str) -> ReplyT:
        """Calls that differ only in `sample` are paid for, and saved, apart."""
        blocks = {name: block(name, text) for name, text in texts.items()}
        blocks["task"] = self.task
        call = self.prompts[role.name].call(blocks, repeated, sample)
        return cast(ReplyT, await self.caller.ask(call, role.kind, self.round))

    async def initialize(self) -> Rubric:
        return distinct(map(Criterion, (await self.ask(INITIALIZER)).criteria))

    async def attack(self, rubric: Rubric, history: str) -> Attack:
        return await self.ask(ATTACKER, repeated=("task",), rubric=numbered(rubric), history=history)

    async def verify(
        self, response: str, criteria: Sequence[Criterion], *, warm_cache: bool = True
    ) -> list[Verdict | Refused]:
        """One call a criterion, all awaited, in order. Any error but a refusal is raised.

        `warm_cache` trades time for money: where the provider caches a long prefix, one call goes first.
        """
        prompt = self.prompts[VERIFIER.name]
        blocks = {"task": self.task, "response": block("response", response)}
        repeated = ("task", "response") if warm_cache and len(criteria) > 1 else ("task",) if warm_cache else ()
        calls = [prompt.call({**blocks, "criterion": block("criterion", c.text)}, repeated) for c in criteria]
        grades = cast(list[Grade | Refused], await self.caller.ask_all(calls, VERIFIER.kind, self.round))
        return [g if isinstance(g, Refused) else Verdict(g.verdict == "PASS", g.reason) for g in grades]

    async def judge(self, attack: Attack) -> Finding:
        return await self.ask(JUDGE, response=attack.response, defect=attack.defect)

    async def repair(
        self, rubric: Rubric, attack: Attack, verdicts: Sequence[Verdict | None], finding: Finding
    ) -> Repair:
        return await self.ask(
            REPAIR,
            rubric=numbered(rubric),
            response=attack.response,
            defect=attack.defect,
            finding=finding.evidence,
            verdicts=graded(rubric, verdicts),
        )

    async def review(
        self, rubric: Rubric, revised: Rubric, attack: Attack, finding: Finding, verdicts: Sequence[Verdict | None]
    ) -> Review:
        """`verdicts` are those on the revised rubric."""
        return await self.ask(
            REVIEW,
            rubric=numbered(rubric),
            revised=numbered(revised),
            response=attack.response,
            defect=attack.defect,
            finding=finding.evidence,
            verdicts=graded(revised, verdicts),
        )
