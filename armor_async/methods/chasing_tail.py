"""Chasing the Tail (arXiv 2509.21500): rewrite the rubric until it tells the best answers apart."""

from collections.abc import Sequence
from functools import partial

from pydantic import Field

from armor_async.methods.baseline import baseline, listed, need_two, sample_answers
from armor_async.methods.evolution import Evolution, Outcome, Round
from armor_async.roles.answers import ANSWERER
from armor_async.roles.asker import Asker
from armor_async.roles.blocks import numbered
from armor_async.roles.role import Reply, Role
from armor_async.roles.together import together, unless_refused
from armor_async.roles.weighted import WeightedCriterion, as_rubric, with_weights
from armor_async.rubric import Rubric, reward

POOL = 16
ROUNDS = 4


class TailCriterion(WeightedCriterion):
    weight: int = Field(ge=1, le=3)


class TailRubric(Reply):
    criteria: list[TailCriterion] = Field(min_length=1)


class Mark(Reply):
    number: int
    reason: str
    met: bool


class Marks(Reply):
    marks: list[Mark]


WRITER = Role("tail_writer", "initializer", TailRubric, ("task",), 4000)
GRADER = Role("tail_grader", "verifier", Marks, ("task", "rubric", "response"), 4000)
REFINER = Role("tail_refiner", "repair", TailRubric, ("task", "rubric", "answers"), 5000)


async def score(asker: Asker, rubric: Rubric, answer: str) -> float | None:
    """None unless each criterion got exactly one verdict."""
    reply = await unless_refused(asker.ask(GRADER, rubric=numbered(rubric), response=answer))
    marks = sorted(reply.marks, key=lambda mark: mark.number) if reply else []
    if [mark.number for mark in marks] != list(range(1, len(rubric) + 1)):
        return None
    return reward(rubric, [mark.met for mark in marks])


async def separate_best(pool: list[str], asker: Asker, this: Round, memory: Sequence[Round]) -> Outcome:
    if not memory:
        pool += await sample_answers(asker, range(POOL))
    need_two(pool)
    scores = await together(score(asker, this.rubric, answer) for answer in pool)
    ranked = {answer: value for answer, value in zip(pool, scores, strict=True) if value is not None}
    best = sorted(ranked, key=lambda answer: -ranked[answer])[:2]
    need_two(best)
    pool[:] = [answer for answer in pool if answer not in best]
    this.revised = as_rubric(
        (await asker.ask(REFINER, rubric=with_weights(this.rubric), answers=listed(best))).criteria
    )
    return "ineffective" if this.revised == this.rubric else "accepted"


async def build(asker: Asker) -> Evolution:
    evolution = Evolution.of(as_rubric((await asker.ask(WRITER)).criteria))
    pool: list[str] = []
    for _ in range(ROUNDS):
        await evolution.play_next(asker, partial(separate_best, pool))
        if len(pool) < 2:
            break
    return evolution


CHASING_TAIL = baseline("chasing-tail", build, (ANSWERER, WRITER, GRADER, REFINER), typical_calls=73)
