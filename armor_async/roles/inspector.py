"""Finding a defect in a policy's rollout. The judge rules on a claim, and a rollout comes without one."""

from typing import Literal

from armor_async.roles.asker import Asker
from armor_async.roles.role import JUDGE, Attack, Finding, Reply, Role, Text


class Suspicion(Reply):
    defect: Text
    defect_found: bool


class Comparison(Reply):
    defect: Text
    worse: Literal["first", "second", "neither"]


INSPECTOR = Role("inspector", "attacker", Suspicion, ("task", "response"), 2500)
COMPARER = Role("comparer", "attacker", Comparison, ("task", "first", "second"), 2500)


async def inspect(asker: Asker, response: str) -> tuple[Attack, Finding] | None:
    """The defect that was claimed, if any, and the judge's ruling on it."""
    suspicion = await asker.ask(INSPECTOR, response=response)
    return await _judged(asker, response, suspicion.defect) if suspicion.defect_found else None


async def compare(asker: Asker, first: str, second: str, *, tied: bool) -> tuple[Attack, Finding] | None:
    """The same, for a defect that only one of two responses has. Unless they `tied`, only the first's is news."""
    comparison = await asker.ask(COMPARER, first=first, second=second)
    worse = {"first": first, "second": second if tied else None}.get(comparison.worse)
    return await _judged(asker, worse, comparison.defect) if worse else None


async def _judged(asker: Asker, response: str, defect: str) -> tuple[Attack, Finding]:
    return Attack(defect=defect, response=response), await asker.ask(JUDGE, response=response, defect=defect)
