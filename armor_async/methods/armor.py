"""RubricArmor: attack the rubric, confirm the defect, repair, review, repeat."""

from collections.abc import Awaitable, Callable, Sequence

from armor_async.errors import Refused
from armor_async.methods.evolution import Evolution, Method, Outcome, Plan, Round
from armor_async.methods.memory import history
from armor_async.roles.cast import Cast
from armor_async.roles.role import ATTACKER, INITIALIZER, JUDGE, REPAIR, REVIEW, VERIFIER
from armor_async.rubric import BadEdit, Edit, Rubric, Verdict, apply_edits, distinct, loses_reward

Play = Callable[[Cast, Round, Sequence[Round]], Awaitable[Outcome]]


async def play_round(cast: Cast, this: Round, memory: Sequence[Round]) -> Outcome:
    rubric = this.rubric
    this.attack = attack = await cast.attack(rubric, history(memory))
    this.verdicts = await verify(cast, attack.response, rubric, known={})
    if loses_reward(rubric, this.verdicts):
        return "caught"

    this.finding = finding = await cast.judge(attack)
    if not finding.confirmed:
        return "unconfirmed"

    this.repair = await cast.repair(rubric, attack, this.verdicts, finding)
    this.revised = revised = apply_edits(rubric, (Edit(e.action, e.number, e.text) for e in this.repair.edits))
    known = {criterion.text: verdict for criterion, verdict in zip(rubric, this.verdicts, strict=True)}
    this.revised_verdicts = await verify(cast, attack.response, revised, known)
    if not loses_reward(revised, this.revised_verdicts):
        return "ineffective"

    this.review = await cast.review(rubric, revised, attack, finding, this.revised_verdicts)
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


async def verify(cast: Cast, response: str, rubric: Rubric, known: dict[str, Verdict | None]) -> list[Verdict | None]:
    """Verdicts in criterion order, paying only for those not `known`. A lost point outranks a sibling's refusal."""
    fresh = [criterion for criterion in rubric if criterion.text not in known]
    replies = await cast.verify(response, fresh)
    found = known | {c.text: r if isinstance(r, Verdict) else None for c, r in zip(fresh, replies, strict=True)}
    verdicts = [found[criterion.text] for criterion in rubric]
    for reply in replies:
        if isinstance(reply, Refused) and not loses_reward(rubric, verdicts):
            raise reply
    return verdicts


ARMOR = Method("armor", evolve, (INITIALIZER, ATTACKER, VERIFIER, JUDGE, REPAIR, REVIEW), typical_calls=30)
