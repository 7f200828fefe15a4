"""TICK (arXiv 2410.03608): a checklist of yes/no questions from one few-shot call."""

from armor_async.methods.baseline import baseline
from armor_async.methods.evolution import Evolution
from armor_async.roles.asker import Asker
from armor_async.roles.role import Reply, Role, Texts
from armor_async.rubric import Criterion, distinct


class Checklist(Reply):
    analysis: str
    questions: Texts


WRITER = Role("tick_writer", "initializer", Checklist, ("task",), 3000)


async def build(asker: Asker) -> Evolution:
    return Evolution.of(distinct(map(Criterion, (await asker.ask(WRITER)).questions)))


TICK = baseline("tick", build, (WRITER,), typical_calls=1)
