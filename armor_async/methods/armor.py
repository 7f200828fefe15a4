"""RubricArmor: attack the rubric, confirm the defect, repair, review, repeat."""

from collections.abc import Sequence

from armor_async.methods.evolution import Evolution, Method, Outcome, Plan, Play, Round
from armor_async.methods.memory import history
from armor_async.methods.verdicts import Known, verify
from armor_async.roles.asker import Asker
from armor_async.roles.role import ATTACKER, INITIALIZER, JUDGE, REPAIR, REVIEW, VERIFIER
from armor_async.rubric import Rubric, distinct, loses_reward


async def play_round(asker: Asker, this: Round, memory: Sequence[Round]) -> Outcome:
    this.attack = await asker.attack(this.rubric, history(memory))
    return await defend(asker, this)


async def defend(asker: Asker, this: Round) -> Outcome:
    known: Known = {}
    if failed := await check_attack(asker, this, known):
        return failed
    assert this.attack
    assert this.finding
    this.revise(await asker.repair(this.rubric, this.attack, this.verdicts, this.finding))
    return await check_revision(asker, this, known)


async def check_attack(asker: Asker, this: Round, known: Known) -> Outcome | None:
    """None if the attack earns full reward and its defect is confirmed."""
    assert this.attack
    this.verdicts = await verify(asker, this.attack.response, this.rubric, known)
    if loses_reward(this.rubric, this.verdicts):
        return "caught"
    this.finding = await asker.judge(this.attack)
    return None if this.finding.confirmed else "unconfirmed"


async def check_revision(asker: Asker, this: Round, known: Known) -> Outcome:
    assert this.attack
    assert this.finding
    this.revised_verdicts = await verify(asker, this.attack.response, this.revised, known)
    if not loses_reward(this.revised, this.revised_verdicts):
        return "ineffective"
    this.review = await asker.review(this.rubric, this.revised, this.attack, this.finding, this.revised_verdicts)
    return "accepted" if this.review.approved else "rejected"


async def evolve(asker: Asker, given: Rubric, plan: Plan, play: Play = play_round) -> Evolution:
    evolution = Evolution.of(distinct(given) or await asker.initialize())
    unchanged_for = 0
    while len(evolution.rounds) < plan.rounds and unchanged_for < plan.patience:
        outcome = await evolution.play_next(asker, play)
        unchanged_for = 0 if outcome == "accepted" else unchanged_for + 1
    evolution.stop_reason = "patience" if unchanged_for >= plan.patience else "max_rounds"
    return evolution


ARMOR = Method("armor", evolve, (INITIALIZER, ATTACKER, VERIFIER, JUDGE, REPAIR, REVIEW), typical_calls=30)
