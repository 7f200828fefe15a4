"""RocketEval (arXiv 2503.05142): yes/no questions that carry the expected values of a reference answer."""

from armor_async.methods.baseline import baseline
from armor_async.methods.evolution import Evolution
from armor_async.roles.answers import ANSWERER, write_answer
from armor_async.roles.asker import Asker
from armor_async.roles.role import Draft, Role
from armor_async.rubric import Criterion, distinct

WRITER = Role("rocketeval_writer", "initializer", Draft, ("task", "reference"), 3000)


async def build(asker: Asker) -> Evolution:
    draft = await asker.ask(WRITER, reference=await write_answer(asker, 0))
    return Evolution.of(distinct(map(Criterion, draft.criteria)))


ROCKETEVAL = baseline("rocketeval", build, (ANSWERER, WRITER), typical_calls=2)
