"""The paper's ablation without a concrete response: a gap is described, so nothing can be verified."""

from collections.abc import Sequence
from functools import partial

from armor_async.methods import armor
from armor_async.methods.evolution import Method, Outcome, Round
from armor_async.roles.asker import Asker
from armor_async.roles.blocks import Worded, blocks, numbered
from armor_async.roles.role import INITIALIZER, REPAIR, REVIEW, Repair, Reply, Review, Role, Text


class Gap(Reply):
    defect: Text


FINDER = Role("gap_finder", "attacker", Gap, ("task", "rubric", "history"), 2500)
GAP_REPAIR = Role("gap_repair", "repair", Repair, ("task", "rubric", "defect"), REPAIR.max_tokens)
GAP_REVIEW = Role("gap_review", "review", Review, ("task", "rubric", "revised", "defect"), REVIEW.max_tokens)


async def play_round(asker: Asker, this: Round, memory: Sequence[Round]) -> Outcome:
    rubric = numbered(this.rubric)
    history = Worded(blocks("attempt", map(_attempt, memory)).text, [past.gap for past in memory])
    this.gap = (await asker.ask(FINDER, repeated=("task",), rubric=rubric, history=history)).defect
    this.revise(await asker.ask(GAP_REPAIR, rubric=rubric, defect=this.gap))
    if set(this.revised) <= set(this.rubric):
        return "ineffective"
    this.review = await asker.ask(GAP_REVIEW, rubric=rubric, revised=numbered(this.revised), defect=this.gap)
    return "accepted" if this.review.approved else "rejected"


def _attempt(past: Round) -> str:
    if past.gap is None:
        return "You named no gap."
    if past.outcome == "accepted":
        return f"{past.gap}\nThis gap has since been closed."
    return f"{past.gap}\nThe rubric was left as it was. {past.review.reason if past.review else ''}"


NO_RESPONSE = Method(
    "no-response", partial(armor.evolve, play=play_round), (INITIALIZER, FINDER, GAP_REPAIR, GAP_REVIEW), 20
)
