"""What `armor-plus` adds to the paper's loop, against scripted replies."""

import pytest

from armor_async.errors import ConfigError
from armor_async.jobs.recipe import Recipe
from armor_async.methods.armor_plus import ARMOR_PLUS, standing_texts
from armor_async.methods.evolution import Plan
from armor_async.roles.prompts import load_prompts
from armor_async.rubric import Criterion
from armor_async.settings import Settings
from tests.support import Script


def edits(*made):
    return {"diagnosis": "gap", "edits": [dict(zip(("action", "number", "text"), edit, strict=True)) for edit in made]}


def script(own=("Names a city.",), fitness="fit", **changes):
    attacks = (f"Cusco, take {n}." for n in range(99))
    replies = {
        "plus_initializer": lambda _: {"analysis": "", "fitness": fitness, "criteria": list(own)},
        "plus_attacker": lambda _: {"response": next(attacks), "defect": "Wrong city."},
        "level_verifier": lambda message: {"reason": "seen", "level": 0 if "Says Lima" in message else 3},
        "judge": lambda _: {"evidence": "It is Lima.", "defect_present": True, "substantial": True},
        "plus_repair": lambda _: edits(("add", None, "Says Lima.")),
        "plus_review": lambda _: {"reason": "sound", "approved": True},
    }
    return Script(**replies | changes)


async def evolve(models, rounds=1, given=(), reference=None):
    asker = models.asker(ARMOR_PLUS.roles, grading=ARMOR_PLUS.grading, reference=reference)
    return await ARMOR_PLUS.evolve(asker, given, Plan(rounds, 3))


STANDING = tuple(map(Criterion, standing_texts(Script().asker(ARMOR_PLUS.roles))))


async def test_a_repair_goes_before_the_standing_criteria():
    assert (await evolve(script())).rubric == (Criterion("Names a city."), Criterion("Says Lima."), *STANDING)


@pytest.mark.parametrize("edit", [("remove", 2, None), ("replace", 4, "Says Lima.")])
async def test_repair_cannot_reach_a_standing_criterion(edit):
    evolution = await evolve(script(plus_repair=[edits(edit)]))
    assert (evolution.rounds[0].cause, evolution.rubric[1:]) == ("bad_edit", STANDING)


async def test_a_full_rubric_cannot_grow():
    evolution = await evolve(script(own="ABCDEF"))
    assert (evolution.rounds[0].cause, len(evolution.rubric)) == ("too_many", 7)


async def test_repair_is_told_why_it_was_turned_down():
    models = script(plus_review=lambda _: {"reason": "It bans brief answers.", "approved": False})
    await evolve(models, rounds=2)
    assert ["It bans brief answers." in message for message in models.asked["plus_repair"]] == [False, True]


async def test_an_unfit_query_costs_one_call():
    evolution = await evolve(models := script(own=(), fitness="no_request"), rounds=7)
    assert (evolution.warnings, evolution.rubric, models.calls) == (["unfit"], STANDING, {"plus_initializer": 1})


async def test_an_imported_rubric_gets_the_standing_criteria_once():
    first = await evolve(script(), rounds=0, given=(Criterion("Is mine.", 5),))
    assert [criterion.weight for criterion in first.rubric] == [5] * 4
    assert (await evolve(script(), rounds=0, given=first.rubric)).rubric == first.rubric


async def test_only_roles_that_write_or_judge_criteria_see_the_reference():
    await evolve(models := script(), reference="KNOWN")
    seeing = {role for role, messages in models.asked.items() if any("KNOWN" in message for message in messages)}
    assert seeing == {"plus_initializer", "judge", "plus_repair", "plus_review"}


def test_a_prompt_written_for_armor_is_never_passed_over(tmp_path):
    (tmp_path / "initializer.md").write_text("List criteria.\n\n{{task}}")
    assert Recipe.of(Settings(prompts=tmp_path)).method.name == "armor"
    with pytest.raises(ConfigError, match=r"reads plus_initializer\.md"):
        load_prompts(ARMOR_PLUS.roles, tmp_path)
