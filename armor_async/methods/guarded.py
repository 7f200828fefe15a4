"""RubricArmor with a better-read attacker, broader repairs, and guards that test each revision on real answers."""

from collections.abc import Sequence
from functools import partial

from armor_async.methods import armor
from armor_async.methods.evolution import Evolution, Method, Outcome, Plan, Round
from armor_async.methods.guards import GOOD_ANSWERS, Guards
from armor_async.methods.memory import setbacks
from armor_async.roles.answers import GOOD_ANSWER_ROLES, WRONG_ANSWERER
from armor_async.roles.asker import Asker
from armor_async.roles.role import ATTACKER, INITIALIZER, JUDGE, REPAIR, REVIEW, VERIFIER, Attack, Repair, Role
from armor_async.rubric import Rubric

GUARDED_ATTACKER = Role("guarded_attacker", "attacker", Attack, ATTACKER.sees, ATTACKER.max_tokens)
GUARDED_REPAIR = Role("guarded_repair", "repair", Repair, (*REPAIR.sees, "setbacks"), 4000)

# A second repair of the attack in hand costs less than finding the same gap again.
REPAIRS_PER_ROUND = 2


async def defend(guards: Guards, asker: Asker, this: Round, memory: Sequence[Round]) -> Outcome:
    if failed := await armor.check_attack(asker, this):
        return failed

    for _ in range(REPAIRS_PER_ROUND):
        last_try = this.revised_verdicts, this.review
        told = setbacks([*memory, this])
        this.revise(await asker.ask(GUARDED_REPAIR, sample=len(this.setbacks), setbacks=told, **armor.evidence(this)))
        if this.setbacks and this.revised == this.setbacks[-1].revised:
            this.revised_verdicts, this.review = last_try
            break
        outcome = await armor.check_revision(asker, this)
        setback = await guards.objection(asker, this, memory) if outcome == "accepted" else armor.setback_of(this)
        if setback is None:
            return "accepted"
        this.setbacks.append(setback)

    last = this.setbacks[-1]
    if last.check == "ineffective":
        return "ineffective"
    this.cause, this.detail = last.check, last.reason
    return "rejected"


async def evolve(asker: Asker, given: Rubric, plan: Plan) -> Evolution:
    guards = Guards()
    evolution = await armor.evolve(asker, given, plan, armor.attacking(GUARDED_ATTACKER, partial(defend, guards)))
    if guards.good is not None and len(guards.good) < GOOD_ANSWERS:
        evolution.own_warnings.append("few_good_answers")
    return evolution


_ROLES = (INITIALIZER, GUARDED_ATTACKER, VERIFIER, JUDGE, GUARDED_REPAIR, REVIEW, *GOOD_ANSWER_ROLES, WRONG_ANSWERER)
GUARDED = Method("guarded", evolve, _ROLES, typical_calls=38, defence=lambda: partial(defend, Guards()))
