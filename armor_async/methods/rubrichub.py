"""RubricHub (arXiv 2601.08430): merge two drafts made from a reference answer, then add harder criteria."""

from collections.abc import Sequence
from dataclasses import replace

from pydantic import Field

from armor_async.methods.baseline import baseline, listed, need_two, sample_answers
from armor_async.methods.evolution import Evolution, Outcome, Round
from armor_async.roles.answers import ANSWERER, write_answer
from armor_async.roles.asker import Asker
from armor_async.roles.blocks import Worded, blocks
from armor_async.roles.role import Reply, Role
from armor_async.roles.together import together
from armor_async.roles.weighted import WeightedCriterion, as_rubric, with_weights
from armor_async.rubric import distinct


class HubCriterion(WeightedCriterion):
    weight: int = Field(ge=1, le=10)


class HubRubric(Reply):
    criteria: list[HubCriterion] = Field(min_length=1)


class Additions(Reply):
    criteria: list[HubCriterion]


WRITER = Role("rubrichub_writer", "initializer", HubRubric, ("task", "reference"), 5000)
MERGER = Role("rubrichub_merger", "initializer", HubRubric, ("task", "drafts"), 8000)
HARDENER = Role("rubrichub_hardener", "repair", Additions, ("task", "rubric", "answers"), 4000)
# Of another kind, so that --repair can bring in a second model.
SECOND_WRITER = replace(WRITER, kind=HARDENER.kind)


async def add_harder(asker: Asker, this: Round, memory: Sequence[Round]) -> Outcome:
    answers = await sample_answers(asker, (1, 2))
    need_two(answers)
    harder = await asker.ask(HARDENER, rubric=with_weights(this.rubric), answers=listed(answers))
    this.revised = distinct((*this.rubric, *as_rubric(harder.criteria)))
    return "ineffective" if this.revised == this.rubric else "accepted"


async def build(asker: Asker) -> Evolution:
    reference = await write_answer(asker, 0)
    writers = enumerate((WRITER, SECOND_WRITER))
    drafts = await together(asker.ask(writer, sample=sample, reference=reference) for sample, writer in writers)
    shown = [with_weights(as_rubric(draft.criteria)) for draft in drafts]
    both = Worded(blocks("draft", (one.text for one in shown)).text, [one.facts for one in shown])
    evolution = Evolution.of(as_rubric((await asker.ask(MERGER, drafts=both)).criteria))
    await evolution.play_next(asker, add_harder)
    return evolution


RUBRICHUB = baseline("rubrichub", build, (ANSWERER, WRITER, MERGER, HARDENER), typical_calls=7)
