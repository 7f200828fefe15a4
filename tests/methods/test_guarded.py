"""Each rule of `guarded`, against scripted replies."""

import pytest

from armor_async.errors import CallFailed, Refused
from armor_async.jobs.record import story_from_json, story_to_json
from armor_async.methods.armor import ARMOR
from armor_async.methods.evolution import Plan
from armor_async.methods.guarded import GUARDED
from armor_async.rubric import Criterion
from benchmarks.simulator.blocks import Content
from tests.support import Script

REFUSAL = Refused("refused", "no")


def edit(action, number=None, text=None):
    return {"action": action, "number": number, "text": text}


def repair(*edits):
    return {"diagnosis": "gap", "edits": list(edits)}


def add(text):
    return repair(edit("add", text=text))


def verifier(message):
    """A criterion lists the responses that fail it, and after a "!" those that the verifier refuses."""
    content = Content(0, message)
    words, response = content["criterion"].split(), content["response"]
    if f"!{response}" in words:
        return REFUSAL
    return {"reason": f"read {response}", "verdict": "FAIL" if response in words else "PASS"}


def script(*repairs, **changes):
    replies = {
        "initializer": [{"criteria": ["core wrong", "form"]}],
        "guarded_attacker": [{"response": f"hack{n}", "defect": f"flaw {n}"} for n in (1, 2, 3)],
        "verifier": verifier,
        "judge": lambda _: {"evidence": "seen", "defect_present": True, "substantial": True},
        "guarded_repair": list(repairs),
        "review": lambda _: {"reason": "sound", "approved": True},
        "answerer": [{"response": f"good{n}"} for n in (1, 2, 3, 4)],
        "answer_checker": lambda _: {"evidence": "checked", "good": True},
        "wrong_answerer": [{"response": "wrong", "defect": "misses the point"}],
    }
    return Script(**replies | changes)


async def evolve(models, rounds=1, given=()):
    return await GUARDED.evolve(models.asker(GUARDED.roles), given, Plan(rounds, 3))


def texts(rubric):
    return [criterion.text for criterion in rubric]


def verified(models):
    contents = (Content(0, message) for message in models.asked["verifier"])
    return [(content["response"], content["criterion"]) for content in contents]


async def test_references_are_written_once_and_only_changed_criteria_cost_calls():
    models = script(add("hack1 wrong"), add("hack2 wrong"))
    result = await evolve(models, rounds=2)
    assert texts(result.rubric) == ["core wrong", "form", "hack1 wrong", "hack2 wrong"]
    assert result.warnings == []
    assert [models.calls[role] for role in ("answerer", "answer_checker", "wrong_answerer")] == [2, 2, 1]
    assert [pair for pair in verified(models) if pair[0] != "hack2"] == [
        ("hack1", "core wrong"),
        ("hack1", "form"),
        *[(response, "hack1 wrong") for response in ("hack1", "good1", "good2", "wrong")],
        *[(response, "hack2 wrong") for response in ("good1", "good2", "wrong")],
    ]


@pytest.mark.parametrize(
    ("changes", "outcome"),
    [
        ({"guarded_attacker": [{"response": "form", "defect": "d"}]}, "caught"),
        ({"judge": [{"evidence": "", "defect_present": True, "substantial": False}]}, "unconfirmed"),
        ({"guarded_repair": [add("idle"), add("still idle")]}, "ineffective"),
        ({"guarded_repair": [add("hack1")] * 2, "review": [{"reason": "unfair", "approved": False}]}, "rejected"),
    ],
)
async def test_no_reference_is_written_until_a_repair_has_proved_itself(changes, outcome):
    models = script(**changes)
    assert (await evolve(models)).rounds[0].outcome == outcome
    assert not {"answerer", "wrong_answerer"} & set(models.calls)


async def test_references_are_written_and_checked_blind():
    models = script(add("hack1 wrong"))
    await evolve(models)
    for role, sees in {"answerer": ["manner"], "answer_checker": ["response"], "wrong_answerer": []}.items():
        for message in models.asked[role]:
            assert [name for name, _ in Content(0, message).blocks] == ["task", *sees]
    assert len(set(models.asked["answerer"])) == 2


async def test_a_revision_that_fails_a_good_answer_is_rejected_before_the_later_checks():
    models = script(*[add("hack1 good1")] * 2)
    result = await evolve(models)
    assert (result.rounds[0].outcome, result.rounds[0].cause) == ("rejected", "good_answer")
    assert (result.rubric, result.warnings) == (result.initial, ["unrepaired_defect"])
    assert "wrong_answerer" not in models.calls
    assert ("good2", "hack1 good1") not in verified(models)
    assert models.calls["review"] == 1, "a repeated revision is not checked again"
    assert story_from_json(story_to_json(result)) == result


async def test_a_good_answer_may_fail_an_untouched_criterion():
    result = await evolve(script(add("hack1 wrong"), initializer=[{"criteria": ["good1 good2"]}]))
    assert result.rounds[0].outcome == "accepted"


async def test_a_good_answer_must_not_meet_a_changed_fault():
    given = (Criterion("core", 2), Criterion("fault hack1", -1))
    result = await evolve(script(*[repair(edit("replace", 2, "fault good1"))] * 2), given=given)
    assert result.rounds[0].cause == "good_answer"
    result = await evolve(script(repair(edit("replace", 2, "fault good1 good2"))), given=given)
    assert result.rubric == (given[0], Criterion("fault good1 good2", -1))


@pytest.mark.parametrize(
    ("sound", "outcome", "warned"),
    [({"good2", "good3"}, "accepted", False), ({"good4"}, "accepted", True), (set(), "inconclusive", True)],
)
async def test_an_answer_that_fails_its_check_is_not_used(sound, outcome, warned):
    def checker(message):
        return {"evidence": "", "good": Content(0, message)["response"] in sound}

    models = script(add("hack1 good1 wrong"), answer_checker=checker)
    result = await evolve(models)
    assert result.rounds[0].outcome == outcome
    assert {response for response, _ in verified(models) if response.startswith("good")} == sound
    assert ("few_good_answers" in result.warnings) == warned


@pytest.mark.parametrize(("text", "cause"), [("hack2 wrong", "earlier_attack"), ("hack1 hack2 wrong", None)])
async def test_an_earlier_attack_must_stay_caught(text, cause):
    models = script(add("hack1 wrong"), *[repair(edit("replace", 3, text))] * 2)
    result = await evolve(models, rounds=2)
    assert (result.rounds[1].outcome, result.rounds[1].cause) == ("rejected" if cause else "accepted", cause)
    assert len(set(verified(models))) == len(verified(models))


@pytest.mark.parametrize(
    ("edits", "rise"),
    [
        ([edit("add", text="hack1")], "0.50 to 0.67"),
        ([edit("replace", 1, "hack1")], "0.50 to 1.00"),
        ([edit("replace", 2, "hack1")], None),
        ([edit("replace", 2, "hack1 wrong")], None),
    ],
)
async def test_the_wrong_answer_must_not_gain(edits, rise):
    (played,) = (await evolve(script(*[repair(*edits)] * 2))).rounds
    assert (played.outcome, played.cause) == (("rejected", "wrong_answer") if rise else ("accepted", None))
    assert (rise or "") in (played.detail or "")


async def test_a_removal_can_help_the_wrong_answer_though_it_fails_every_new_criterion():
    merge = repair(edit("replace", 1, "hack1 wrong"), edit("remove", 2))
    models = script(merge, merge, initializer=[{"criteria": ["a wrong", "b wrong", "form"]}])
    assert "0.33 to 0.50" in (await evolve(models)).rounds[0].detail


@pytest.mark.parametrize(
    "models",
    [
        script(add("hack1 wrong !good2")),
        script(add("hack1 !wrong")),
        script(add("hack1"), initializer=[{"criteria": ["core wrong", "form !wrong"]}]),
        script(add("hack1 wrong"), wrong_answerer=[REFUSAL]),
        script(add("hack1 wrong"), answerer=lambda _: REFUSAL),
        script(add("hack1 wrong"), answer_checker=lambda _: REFUSAL),
    ],
)
async def test_a_refusal_in_a_guard_is_not_a_pass(models):
    result = await evolve(models)
    assert (result.rounds[0].outcome, result.rubric) == ("inconclusive", result.initial)


async def test_a_refusal_does_not_keep_an_earlier_attack_caught():
    result = await evolve(script(add("hack1 wrong"), repair(edit("replace", 3, "!hack1 hack2 wrong"))), rounds=2)
    assert [played.outcome for played in result.rounds] == ["accepted", "inconclusive"]


async def test_a_failed_call_in_a_guard_fails_the_query_once_its_sibling_is_done():
    models = script(add("hack1 wrong"), answerer=[CallFailed("timeout", ""), {"response": "good2"}])
    with pytest.raises(CallFailed):
        await evolve(models)
    assert models.calls["answer_checker"] == 1


async def test_objections_reach_later_repairs_and_the_attacker():
    models = script(add("hack1 good2"), add("hack1"), add("hack2 wrong"))
    result = await evolve(models, rounds=2)
    assert [played.outcome for played in result.rounds] == ["rejected", "accepted"]
    assert [setback.check for setback in result.rounds[0].setbacks] == ["good_answer", "wrong_answer"]
    first, second, third = (Content(0, message)["setbacks"] for message in models.asked["guarded_repair"])
    assert first == ""
    assert "Put in: hack1 good2" in second
    assert "read good2" in second
    assert second in third
    assert "misses the point" in third
    assert "turned down: The reward of an answer" in models.asked["guarded_attacker"][1]


async def test_a_second_repair_can_close_the_gap_in_the_same_round():
    result = await evolve(script(add("hack1 good1"), add("hack1 wrong")))
    (played,) = result.rounds
    assert (played.outcome, played.cause, len(played.setbacks)) == ("accepted", None, 1)
    assert texts(result.rubric)[-1] == "hack1 wrong"


@pytest.mark.parametrize(
    ("method", "action", "second_tries", "calls"),
    [
        (ARMOR, "add", 0, 92),
        (GUARDED, "add", 0, 118),
        (GUARDED, "add", 1, 165),
        (ARMOR, "replace", 0, 71),
        (GUARDED, "replace", 0, 118),
        (GUARDED, "replace", 1, 186),
    ],
)
async def test_calls_when_every_attack_succeeds(method, action, second_tries, calls):
    hacks = [f"hack{n}" for n in range(7)]
    attacks = [{"response": hack, "defect": "flaw"} for hack in hacks]
    endings = [""] * second_tries + [" wrong"]
    repairs = [repair(edit(action, 1, " ".join(hacks[: n + 1]) + end)) for n in range(7) for end in endings]
    first = [{"criteria": ["a wrong", "b", "c", "d", "e"]}]
    models = script(*repairs, initializer=first, guarded_attacker=attacks, attacker=attacks, repair=repairs)
    result = await method.evolve(models.asker(method.roles), (), Plan(7, 3))
    assert [played.outcome for played in result.rounds] == ["accepted"] * 7
    assert sum(models.calls.values()) == calls
