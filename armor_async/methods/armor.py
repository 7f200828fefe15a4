"""RubricArmor: attack the rubric, confirm the defect, repair, review, repeat."""

from collections.abc import Sequence
from typing import TypedDict

from armor_async.grading import verify
from armor_async.methods.evolution import IMPLAUSIBLE, Evolution, Method, Outcome, Plan, Play, Round, Setback
from armor_async.methods.memory import history
from armor_async.roles.asker import Asker
from armor_async.roles.blocks import Worded, graded, numbered
from armor_async.roles.role import ATTACKER, INITIALIZER, JUDGE, REPAIR, REVIEW, VERIFIER, Attack, Review, Role
from armor_async.rubric import Rubric


class Evidence(TypedDict):
    """What the roles that repair and review are shown."""

    rubric: Worded
    response: str
    defect: str
    finding: str
    verdicts: Worded


def attacking(attacker: Role[Attack], defend: Play) -> Play:
    async def play(asker: Asker, this: Round, memory: Sequence[Round]) -> Outcome:
        rubric = numbered(this.rubric)
        this.attack = await asker.ask(attacker, repeated=("task",), rubric=rubric, history=history(memory))
        return await defend(asker, this, memory)

    return play


async def defend(asker: Asker, this: Round, memory: Sequence[Round]) -> Outcome:
    if failed := await check_attack(asker, this):
        return failed
    this.revise(await asker.ask(REPAIR, **evidence(this)))
    return await check_revision(asker, this)


async def check_attack(asker: Asker, this: Round) -> Outcome | None:
    """None if the attack passes every criterion and its defect is confirmed."""
    assert this.attack
    this.verdicts = await verify(asker, this.attack.response, this.rubric)
    if this.is_caught_by(this.verdicts):
        if len(this.verdicts) > 1 and 2 * sum([v.shortfall for v in this.verdicts]) > len(this.verdicts):
            this.cause, this.detail = IMPLAUSIBLE, "The attack failed most of the rubric, so it tested nothing."
        return "caught"
    this.finding = await asker.ask(JUDGE, response=this.attack.response, defect=this.attack.defect)
    return None if this.finding.confirmed else "unconfirmed"


async def check_revision(asker: Asker, this: Round, reviewer: Role[Review] = REVIEW) -> Outcome:
    assert this.attack
    this.revised_verdicts = await verify(asker, this.attack.response, this.revised)
    if not this.is_caught_by(this.revised_verdicts):
        return "ineffective"
    shown = evidence(this)
    shown["verdicts"] = graded(this.revised_verdicts)
    this.review = await asker.ask(reviewer, revised=numbered(this.revised), **shown)
    return "accepted" if this.review.approved else "rejected"


def evidence(this: Round) -> Evidence:
    assert this.attack
    assert this.finding
    return Evidence(
        rubric=numbered(this.rubric),
        response=this.attack.response,
        defect=this.attack.defect,
        finding=this.finding.evidence,
        verdicts=graded(this.verdicts),
    )


def setback_of(this: Round) -> Setback:
    """Why `check_revision` did not accept the revision."""
    if this.review:
        return Setback(this.revised, "review", this.review.reason)
    verdicts = graded(this.revised_verdicts).text
    return Setback(this.revised, "ineffective", f"The defective response still earned full reward.\n{verdicts}")


_PLAY = attacking(ATTACKER, defend)


async def evolve(asker: Asker, given: Rubric, plan: Plan, play: Play = _PLAY) -> Evolution:
    evolution = Evolution.of(given or await asker.initialize())
    unchanged_for = 0
    while len(evolution.rounds) < plan.rounds and unchanged_for < plan.patience:
        outcome = await evolution.play_next(asker, play)
        unchanged_for = 0 if outcome == "accepted" else unchanged_for + 1
    evolution.stop_reason = "patience" if unchanged_for >= plan.patience else "max_rounds"
    return evolution


_ROLES = (INITIALIZER, ATTACKER, VERIFIER, JUDGE, REPAIR, REVIEW)
ARMOR = Method("armor", evolve, _ROLES, typical_calls=30, defence=lambda: defend)
