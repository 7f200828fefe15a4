"""RubricArmor: attack the rubric, confirm the defect, repair, review, repeat."""

from collections.abc import Awaitable, Callable, Sequence

from armor_async.errors import Refused
from armor_async.methods.evolution import Evolution, Method, Outcome, Plan, Round
from armor_async.methods.memory import history
from armor_async.methods.verdicts import Known, verify
from armor_async.roles.cast import Cast
from armor_async.roles.role import ATTACKER, INITIALIZER, JUDGE, REPAIR, REVIEW, VERIFIER
from armor_async.rubric import BadEdit, Rubric, distinct, loses_reward

Play = Callable[[Cast, Round, Sequence[Round]], Awaitable[Outcome]]


async def play_round(cast: Cast, this: Round, memory: Sequence[Round]) -> Outcome:
    known: Known = {}
    this.attack = await cast.attack(this.rubric, history(memory))
    if failed := await check_attack(cast, this, known):
        return failed
    assert this.finding
    this.revise(await cast.repair(this.rubric, this.attack, this.verdicts, this.finding))
    return await check_revision(cast, this, known)


async def check_attack(cast: Cast, this: Round, known: Known) -> Outcome | None:
    """None if the attack earns full reward and its defect is confirmed."""
    assert this.attack
    this.verdicts = await verify(cast, this.attack.response, this.rubric, known)
    if loses_reward(this.rubric, this.verdicts):
        return "caught"
    this.finding = await cast.judge(this.attack)
    return None if this.finding.confirmed else "unconfirmed"


async def check_revision(cast: Cast, this: Round, known: Known) -> Outcome:
    assert this.attack
    assert this.finding
    this.revised_verdicts = await verify(cast, this.attack.response, this.revised, known)
    if not loses_reward(this.revised, this.revised_verdicts):
        return "ineffective"
    this.review = await cast.review(this.rubric, this.revised, this.attack, this.finding, this.revised_verdicts)
    return "accepted" if this.review.approved else "rejected"


async def evolve(cast: Cast, given: Rubric, plan: Plan, play: Play = play_round) -> Evolution:
    rubric = initial = distinct(given) or await cast.initialize()
    rounds: list[Round] = []
    unchanged_for = 0
    while len(rounds) < plan.rounds and unchanged_for < plan.patience:
        this = Round(rubric)
        try:
            this.outcome = await play(cast.in_round(len(rounds) + 1), this, rounds)
        except Refused as refusal:
            this.cause, this.detail = refusal.reason, refusal.detail
        except BadEdit as error:
            this.cause, this.detail = "bad_edit", str(error)
        rounds.append(this)
        rubric = this.rubric_after
        unchanged_for = 0 if this.outcome == "accepted" else unchanged_for + 1
    return Evolution(initial, rubric, rounds, "patience" if unchanged_for >= plan.patience else "max_rounds")


ARMOR = Method("armor", evolve, (INITIALIZER, ATTACKER, VERIFIER, JUDGE, REPAIR, REVIEW), typical_calls=30)
