"""The method's decisions, against scripted replies."""

import pytest

from armor_async.errors import CallFailed, Refused
from armor_async.jobs.record import story_from_json, story_to_json
from armor_async.methods.armor import ARMOR
from armor_async.methods.evolution import Plan
from armor_async.rubric import Criterion
from tests.support import Script

PASS, FAIL = {"reason": "it holds", "verdict": "PASS"}, {"reason": "it names Cusco", "verdict": "FAIL"}
REFUSAL = Refused("refused", "no")
ADD = {"diagnosis": "gap", "edits": [{"action": "add", "number": None, "text": "Says Lima."}]}


def finding(present=True, substantial=True):
    return {"evidence": "Lima is the capital", "defect_present": present, "substantial": substantial}


def script(**changes):
    replies = {
        "initializer": lambda _: {"criteria": ["Names a city.", "Is in English.", "Names  a city."]},
        "attacker": lambda _: {"response": "Cusco.", "defect": "Wrong city."},
        "verifier": lambda message: FAIL if "Says Lima" in message else PASS,
        "judge": lambda _: finding(),
        "repair": lambda _: ADD,
        "review": lambda _: {"reason": "sound", "approved": True},
    }
    return Script(**replies | changes)


async def evolve(models, rounds=1, patience=3, given=()):
    return await ARMOR.evolve(models.asker(ARMOR.roles), given, Plan(rounds, patience))


@pytest.mark.parametrize(
    ("changes", "outcome", "calls"),
    [
        ({"verifier": [PASS, FAIL]}, "caught", (2, 0, 0, 0)),
        ({"verifier": [REFUSAL, FAIL]}, "caught", (2, 0, 0, 0)),
        ({"verifier": [REFUSAL, PASS]}, "inconclusive", (2, 0, 0, 0)),
        ({"attacker": [REFUSAL]}, "inconclusive", (0, 0, 0, 0)),
        ({"judge": [finding(present=False)]}, "unconfirmed", (2, 1, 0, 0)),
        ({"judge": [finding(substantial=False)]}, "unconfirmed", (2, 1, 0, 0)),
        ({"verifier": lambda _: PASS}, "ineffective", (3, 1, 1, 0)),
        ({"verifier": [PASS, PASS, REFUSAL]}, "inconclusive", (3, 1, 1, 0)),
        ({"repair": [ADD | {"edits": [{"action": "remove", "number": 2, "text": None}]}]}, "ineffective", (2, 1, 1, 0)),
        (
            {"repair": [ADD | {"edits": [{"action": "remove", "number": 9, "text": None}]}]},
            "inconclusive",
            (2, 1, 1, 0),
        ),
        ({"review": [{"reason": "unfair", "approved": False}]}, "rejected", (3, 1, 1, 1)),
        ({"review": [REFUSAL]}, "inconclusive", (3, 1, 1, 1)),
        ({}, "accepted", (3, 1, 1, 1)),
    ],
)
async def test_each_outcome_pays_only_for_calls_that_matter(changes, outcome, calls):
    models = script(**changes)
    evolution = await evolve(models)
    assert [played.outcome for played in evolution.rounds] == [outcome]
    assert tuple(len(models.asked[role]) for role in ("verifier", "judge", "repair", "review")) == calls
    assert (evolution.rubric != evolution.initial) == (outcome == "accepted")
    assert (evolution.rounds[0].cause is not None) == (outcome == "inconclusive")
    assert story_from_json(story_to_json(evolution)) == evolution


async def test_patience_counts_from_the_last_accepted_revision():
    evolution = await evolve(script(), rounds=7)
    assert [played.outcome for played in evolution.rounds] == ["accepted", "caught", "caught", "caught"]
    assert evolution.stop_reason == "patience"
    assert [c.text for c in evolution.rubric] == ["Names a city.", "Is in English.", "Says Lima."]
    assert evolution.warnings == []


async def test_no_rounds_is_the_initial_rubric():
    models = script()
    evolution = await evolve(models, rounds=0)
    assert models.calls == {"initializer": 1}
    assert (evolution.stop_reason, evolution.warnings) == ("max_rounds", ["never_attacked"])


async def test_a_confirmed_defect_that_stays_is_flagged():
    assert (await evolve(script(verifier=lambda _: PASS))).warnings == ["unrepaired_defect"]


async def test_roles_see_only_what_they_should():
    models = script()
    await evolve(models, rounds=2)
    assert not any(text in models.asked["judge"][0] for text in ("Names a city", "PASS", "it holds"))
    assert not any(text in models.asked["verifier"][0] for text in ("Is in English", "Wrong city"))
    assert "it holds" in models.asked["repair"][0]
    assert all(text in models.asked["attacker"][1] for text in ("Cusco.", "Wrong city.", "has since been closed"))
    assert "accepted" not in models.asked["attacker"][1]


async def test_a_negative_criterion_catches_by_being_met():
    given = (Criterion("Names a city.", 4), Criterion("Names a wrong city.", -3))
    models = script(verifier=lambda _: PASS)
    assert (await evolve(models, given=given)).rounds[0].outcome == "caught"
    assert "initializer" not in models.calls


@pytest.mark.parametrize("changes", [{"initializer": [REFUSAL]}, {"judge": [CallFailed("timeout", "")]}])
async def test_errors_that_fail_the_query(changes):
    with pytest.raises((Refused, CallFailed)):
        await evolve(script(**changes))
