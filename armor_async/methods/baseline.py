"""What the published baselines share. Each keeps to its source's schedule, whatever T and P are."""

from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from armor_async.errors import CallError, Refused
from armor_async.methods.evolution import Evolution, Method, Plan
from armor_async.roles.answers import write_answer
from armor_async.roles.asker import Asker
from armor_async.roles.blocks import Worded, blocks
from armor_async.roles.role import Role
from armor_async.roles.together import together, unless_refused
from armor_async.rubric import Rubric


def baseline(
    name: str, build: Callable[[Asker], Awaitable[Evolution]], roles: tuple[Role[Any], ...], typical_calls: int
) -> Method:
    async def evolve(asker: Asker, given: Rubric, plan: Plan) -> Evolution:
        if given:
            advice = "Use --method armor-plus, armor or guarded to harden it, or --no-from-rubrics to write a new one."
            raise CallError("has_rubric", f"{name} writes rubrics from scratch, and this row has one. {advice}")
        evolution = await build(asker)
        if any(played.outcome == "inconclusive" for played in evolution.rounds):
            evolution.own_warnings.append("step_skipped")
        return evolution

    return Method(name, evolve, roles, typical_calls)


async def sample_answers(asker: Asker, samples: Iterable[int]) -> list[str]:
    """Without refusals and repeats. Call it inside a round, where a refusal is replayed on resuming."""
    answers = await together(unless_refused(write_answer(asker, sample)) for sample in samples)
    return list(dict.fromkeys(filter(None, answers)))


def need_two(answers: list[str]) -> None:
    if len(answers) < 2:
        raise Refused("too_few_answers", "This step needs two different answers to compare.")


def listed(answers: Iterable[str]) -> Worded:
    return blocks("answer", answers)
