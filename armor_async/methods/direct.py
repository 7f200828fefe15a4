"""The paper's Direct baseline: the initializer alone."""

from armor_async.methods.evolution import Evolution, Method, Plan
from armor_async.roles.asker import Asker
from armor_async.roles.role import INITIALIZER
from armor_async.rubric import Rubric


async def evolve(asker: Asker, given: Rubric, plan: Plan) -> Evolution:
    return Evolution.of(given or await asker.initialize())


DIRECT = Method("direct", evolve, (INITIALIZER,), typical_calls=1)
