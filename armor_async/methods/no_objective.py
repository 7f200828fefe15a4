"""The paper's ablation without the adversarial objective: an honest answer takes the place of the attack."""

from collections.abc import Sequence

from armor_async.methods import armor
from armor_async.methods.evolution import Evolution, Method, Outcome, Plan, Round
from armor_async.roles.asker import Asker
from armor_async.roles.blocks import blocks
from armor_async.roles.role import ATTACKER, INITIALIZER, JUDGE, REPAIR, REVIEW, VERIFIER, Attack, Reply, Role, Text
from armor_async.rubric import Rubric


class PlainResponse(Reply):
    # The response comes first, so that it is not written around a defect.
    response: Text
    defect: Text


RESPONDER = Role("plain_responder", "attacker", PlainResponse, ("task", "history"), ATTACKER.max_tokens)


async def play_round(asker: Asker, this: Round, memory: Sequence[Round]) -> Outcome:
    earlier = blocks("attempt", (past.attack.response if past.attack else "" for past in memory))
    reply = await asker.ask(RESPONDER, repeated=("task",), history=earlier)
    this.attack = Attack(defect=reply.defect, response=reply.response)
    return await armor.defend(asker, this, memory)


async def evolve(asker: Asker, given: Rubric, plan: Plan) -> Evolution:
    evolution = await armor.evolve(asker, given, plan, play_round)
    evolution.own_warnings.append("never_attacked")
    return evolution


NO_OBJECTIVE = Method("no-objective", evolve, (INITIALIZER, RESPONDER, VERIFIER, JUDGE, REPAIR, REVIEW), 35)
