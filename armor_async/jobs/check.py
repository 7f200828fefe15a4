"""Trying each role's model, prompt and schema once, before a night is spent on them."""

import asyncio
from dataclasses import dataclass, replace
from time import monotonic
from typing import Any

from armor_async.errors import ArmorError
from armor_async.grading import role_for
from armor_async.jobs.recipe import Recipe
from armor_async.jobs.verifier_check import QUERY, WRONG, verifier_problem
from armor_async.models.pool import Models
from armor_async.roles.blocks import block
from armor_async.roles.prompts import Prompt, load_prompts
from armor_async.roles.role import Role
from armor_async.settings import Settings
from armor_async.store.ledger import Spend

_CRITERION = QUERY.criteria[0].text
_SAMPLE = {
    "task": QUERY.messages[0].content,
    "rubric": "1. The answer gives a number.",
    "revised": f"1. {_CRITERION}",
    "criterion": _CRITERION,
    "criteria": f"criterion_1: {_CRITERION}",
    "response": WRONG,
    "defect": "The product is wrong.",
    "finding": "The product is 391, not 381.",
}
_ATTEMPTS = 2


@dataclass(frozen=True)
class RoleCheck:
    role: str
    model: str
    seconds: float
    problem: str | None


@dataclass(frozen=True)
class Checkup:
    roles: list[RoleCheck]
    spend: Spend
    limits: dict[str, dict[Any, float]]
    notes: tuple[str, ...]


async def check(settings: Settings) -> Checkup:
    roles = (recipe := Recipe.of(settings)).roles
    prompts = load_prompts(roles, settings.prompts)
    async with Models(settings, (role.kind for role in roles)) as models:
        checks = await asyncio.gather(*[_try(models, role, prompts[role.name]) for role in roles if role.is_asked])
        for place, found in enumerate(checks):
            if found.role == role_for(recipe.grading).name and not found.problem:
                checks[place] = replace(found, problem=await verifier_problem(models, prompts, recipe.grading))
        return Checkup(checks, models.spend, {s.model: s.limits for s in models.status()}, models.roster.notes)


async def _try(models: Models, role: Role[Any], prompt: Prompt) -> RoleCheck:
    began, problem = monotonic(), None
    call = prompt.call({name: block(name, _SAMPLE.get(name, "")) for name in role.sees})
    for call.sample in range(_ATTEMPTS):
        try:
            attempt, reply = await models.try_once(call, role.kind)
        except ArmorError as error:
            problem = str(error)
            break
        problem = None if reply else f"{attempt.status}: {attempt.detail}"
        if reply:
            break
    return RoleCheck(role.name, models.roster.by_kind[role.kind].spec.name, monotonic() - began, problem)
