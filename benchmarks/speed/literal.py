"""The literal method: the same prompts and decisions as `armor`, with no call left out.

The judge hears every attack, caught or not. Every revision has all its criteria verified and is reviewed, whether or
not it lowered the reward. Nothing is repaired without a confirmed defect, and nothing is reviewed without a revision.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from armor_async.grading import verify
from armor_async.methods.armor import ARMOR, evidence, evolve
from armor_async.methods.evolution import Outcome, Round
from armor_async.methods.memory import history
from armor_async.roles.asker import Asker
from armor_async.roles.blocks import graded, numbered
from armor_async.roles.role import ATTACKER, JUDGE, REPAIR, REVIEW
from armor_async.rubric import loses_reward


async def play_round(asker: Asker, this: Round, memory: Sequence[Round]) -> Outcome:
    shown = {"rubric": numbered(this.rubric), "history": history(memory)}
    attack = this.attack = await asker.ask(ATTACKER, repeated=("task",), **shown)
    this.verdicts = await verify(asker, attack.response, this.rubric)
    this.finding = await asker.ask(JUDGE, response=attack.response, defect=attack.defect)
    if loses_reward(this.verdicts):
        return "caught"
    if not this.finding.confirmed:
        return "unconfirmed"
    this.revise(await asker.ask(REPAIR, **evidence(this)))
    # As another attempt, so that the verdicts on untouched criteria are paid for again.
    this.revised_verdicts = await verify(replace(asker, attempt=1), attack.response, this.revised)
    shown = evidence(this) | {"verdicts": graded(this.revised_verdicts)}
    review = await asker.ask(REVIEW, revised=numbered(this.revised), **shown)
    if not loses_reward(this.revised_verdicts):
        return "ineffective"  # The review stays out of the memory, or the next attack's prompt would differ from ours.
    this.review = review
    return "accepted" if review.approved else "rejected"


LITERAL = replace(ARMOR, name="literal", evolve=partial(evolve, play=play_round))

if __name__ == "__main__":
    # The `armor` command with `--method literal`, so that a comparison of costs differs in the method alone.
    from armor_async.cli import main
    from armor_async.methods import METHODS

    METHODS[LITERAL.name] = LITERAL
    main()
