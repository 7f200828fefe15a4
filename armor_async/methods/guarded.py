"""RubricArmor with a better-read attacker, broader repairs, and guards that test each revision on real answers."""

from collections.abc import Sequence
from functools import partial

from armor_async.methods import armor
from armor_async.methods.evolution import Evolution, Method, Outcome, Plan, Round, Setback
from armor_async.methods.guards import GOOD_ANSWERS, Guards
from armor_async.methods.memory import changes, history
from armor_async.roles.answers import GOOD_ANSWER_ROLES, WRONG_ANSWERER
from armor_async.roles.asker import Asker
from armor_async.roles.blocks import block, graded, numbered
from armor_async.roles.role import ATTACKER, INITIALIZER, JUDGE, REPAIR, REVIEW, VERIFIER, Attack, Repair, Role
from armor_async.rubric import Rubric

GUARDED_ATTACKER = Role("guarded_attacker", "attacker", Attack, ATTACKER.sees, ATTACKER.max_tokens)
GUARDED_REPAIR = Role("guarded_repair", "repair", Repair, (*REPAIR.sees, "setbacks"), 4000)

# A second repair of the attack in hand costs less than finding the same gap again.
REPAIRS_PER_ROUND = 2
_SETBACKS_SHOWN = 4


async def play_round(guards: Guards, asker: Asker, this: Round, memory: Sequence[Round]) -> Outcome:
    this.attack = await asker.ask(
        GUARDED_ATTACKER, repeated=("task",), rubric=numbered(this.rubric), history=history(memory)
    )
    known = guards.known[this.attack.response]
    if failed := await armor.check_attack(asker, this, known):
        return failed

    for _ in range(REPAIRS_PER_ROUND):
        last_try = this.revised_verdicts, this.review
        this.revise(await _repair(asker, this, memory))
        if this.setbacks and this.revised == this.setbacks[-1].revised:
            this.revised_verdicts, this.review = last_try
            break
        outcome = await armor.check_revision(asker, this, known)
        setback = await guards.objection(asker, this, memory) if outcome == "accepted" else _setback(this)
        if setback is None:
            return "accepted"
        this.setbacks.append(setback)

    last = this.setbacks[-1]
    if last.check == "ineffective":
        return "ineffective"
    this.cause, this.detail = last.check, last.reason
    return "rejected"


def _setback(this: Round) -> Setback:
    if this.review:
        return Setback(this.revised, "review", this.review.reason)
    verdicts = graded(this.revised, this.revised_verdicts)
    return Setback(this.revised, "ineffective", f"The defective response still earned full reward.\n{verdicts}")


async def _repair(asker: Asker, this: Round, memory: Sequence[Round]) -> Repair:
    assert this.attack
    assert this.finding
    setbacks = [
        block("setback", f"{changes(played.rubric, setback.revised)}\nTurned down: {setback.reason}")
        for played in (*memory, this)
        for setback in played.setbacks
    ]
    return await asker.ask(
        GUARDED_REPAIR,
        sample=len(this.setbacks),
        rubric=numbered(this.rubric),
        response=this.attack.response,
        defect=this.attack.defect,
        finding=this.finding.evidence,
        verdicts=graded(this.rubric, this.verdicts),
        setbacks="\n".join(setbacks[-_SETBACKS_SHOWN:]),
    )


async def evolve(asker: Asker, given: Rubric, plan: Plan) -> Evolution:
    guards = Guards()
    evolution = await armor.evolve(asker, given, plan, partial(play_round, guards))
    if guards.good is not None and len(guards.good) < GOOD_ANSWERS:
        evolution.own_warnings.append("few_good_answers")
    return evolution


_ROLES = (INITIALIZER, GUARDED_ATTACKER, VERIFIER, JUDGE, GUARDED_REPAIR, REVIEW, *GOOD_ANSWER_ROLES, WRONG_ANSWERER)
GUARDED = Method("guarded", evolve, _ROLES, typical_calls=38)
