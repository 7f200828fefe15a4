"""RubricArmor's loop, on a rubric that starts with standing criteria for the gaps that every task has."""

from collections.abc import Sequence
from typing import Literal

from armor_async.methods import armor
from armor_async.methods.evolution import Evolution, Method, Outcome, Plan, Round, Setback
from armor_async.methods.memory import setbacks
from armor_async.roles.asker import Asker
from armor_async.roles.blocks import blocks, graded, numbered
from armor_async.roles.role import ATTACKER, JUDGE, REPAIR, REVIEW, VERIFIER, Attack, Repair, Reply, Review, Role
from armor_async.rubric import Criterion, Rubric, distinct, usual_weight, with_added

# Each criterion is paid for in training, on every rollout.
MOST_OWN_CRITERIA = 4


class TaskDraft(Reply):
    analysis: str
    fitness: Literal["fit", "no_request", "noise", "missing_material"]
    criteria: list[str]


DRAFTER = Role("plus_initializer", "initializer", TaskDraft, ("task", "standing"), 4000, replaces="initializer")
PLUS_ATTACKER = Role("plus_attacker", "attacker", Attack, ATTACKER.sees, ATTACKER.max_tokens, replaces="attacker")
PLUS_REPAIR = Role(
    "plus_repair", "repair", Repair, (*REPAIR.sees, "standing", "setbacks"), REPAIR.max_tokens, replaces="repair"
)
PLUS_REVIEW = Role("plus_review", "review", Review, REVIEW.sees, REVIEW.max_tokens, replaces="review")
# Never asked. As a prompt file, a criterion a paragraph, users can replace it and a folder keeps its own.
STANDING = Role("standing_criteria", "initializer", Reply, (), 0)


def standing_texts(asker: Asker) -> tuple[str, ...]:
    return tuple(" ".join(part.split()) for part in asker.prompts[STANDING.name].text.split("\n\n") if part.strip())


async def defend(asker: Asker, this: Round, memory: Sequence[Round]) -> Outcome:
    if failed := await armor.check_attack(asker, this):
        return failed
    standing = standing_texts(asker)
    fixed = tuple(c for c in this.rubric if c.required or c.text.endswith(standing))
    own = tuple(c for c in this.rubric if c not in fixed)
    # The repair's numbers are those of the criteria that it may edit, so these come first.
    verdicts = sorted(zip(this.rubric, this.verdicts, strict=True), key=lambda pair: pair[0] in fixed)
    shown = armor.evidence(this)
    shown["rubric"], shown["verdicts"] = numbered(own), graded([verdict for _, verdict in verdicts])
    untouchable = blocks("criterion", (c.text for c in fixed))
    this.revise(await asker.ask(PLUS_REPAIR, standing=untouchable, setbacks=setbacks(memory), **shown), fixed)

    if len(own) <= MOST_OWN_CRITERIA < len(this.revised) - len(fixed):
        this.cause, this.detail = "too_many", f"It left more than {MOST_OWN_CRITERIA} numbered criteria."
        this.setbacks.append(Setback(this.revised, this.cause, this.detail))
        return "rejected"
    if (outcome := await armor.check_revision(asker, this, PLUS_REVIEW)) != "accepted":
        this.setbacks.append(armor.setback_of(this))
    return outcome


async def evolve(asker: Asker, given: Rubric, plan: Plan) -> Evolution:
    standing, own, fit = standing_texts(asker), given, True
    if not given:
        draft = await asker.ask(DRAFTER, standing=blocks("criterion", standing))
        own = distinct(Criterion(text.strip()) for text in draft.criteria)[:MOST_OWN_CRITERIA]
        fit = draft.fitness == "fit"
    lacking = (text for text in standing if not any(c.text.endswith(text) for c in own))
    rubric = with_added(own, (Criterion(text, usual_weight(own)) for text in lacking))
    if not fit:
        return Evolution(rubric, rubric, [], "complete", ["unfit"])
    return await armor.evolve(asker, rubric, plan, armor.attacking(PLUS_ATTACKER, defend))


_ROLES = (DRAFTER, STANDING, PLUS_ATTACKER, VERIFIER, JUDGE, PLUS_REPAIR, PLUS_REVIEW)
ARMOR_PLUS = Method("armor-plus", evolve, _ROLES, typical_calls=35, defence=lambda: defend, scale="levels")
