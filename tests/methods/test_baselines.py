"""The baselines and ablations, against scripted replies."""

import asyncio
from itertools import count

import pytest
from hypothesis import given
from hypothesis import strategies as st

from armor_async.errors import CallError, CallFailed, OutOfBudget, Refused
from armor_async.methods import METHODS
from armor_async.methods.evolution import Plan
from armor_async.methods.whitening import whitened_weights
from armor_async.roles.answers import good_answers
from armor_async.roles.together import together
from armor_async.rubric import Criterion
from benchmarks.simulator.blocks import Content, blocks_in
from tests.support import Script

REFUSAL = Refused("refused", "no")


async def evolve(name, models, given=(), rounds=1):
    method = METHODS[name]
    return await method.evolve(models.asker(method.roles), given, Plan(rounds, 3))


def numbered_answers():
    numbers = count()
    return lambda _: {"response": str(next(numbers))}


def weighted(**weights):
    return {"criteria": [{"text": text, "weight": weight} for text, weight in weights.items()]}


def answers_in(message):
    return [text for _, text in blocks_in(Content(0, message)["answers"])]


@pytest.mark.parametrize("name", ["tick", "rocketeval", "chasing-tail", "rrd", "rubrichub"])
async def test_a_baseline_refuses_an_imported_rubric_before_any_call(name):
    with pytest.raises(CallError, match=r"has_rubric.*--no-from-rubrics"):
        await evolve(name, Script(), given=(Criterion("Mine."),))


async def test_direct_keeps_an_imported_rubric():
    mine = (Criterion("Mine.", -2),)
    assert (await evolve("direct", Script(), given=mine)).rubric == mine


async def test_rocketeval_writes_from_a_reference():
    models = Script(answerer=[{"response": "It is Lima."}], rocketeval_writer=[{"criteria": ["Lima?", "Lima?"]}])
    assert (await evolve("rocketeval", models)).rubric == (Criterion("Lima?"),)
    assert "It is Lima." in models.asked["rocketeval_writer"][0]


async def test_chasing_tail_takes_the_best_two_that_were_fully_graded():
    def grader(message):
        answer = Content(0, message)["response"]
        met = [answer in ("3", "9", "12"), answer in ("1", "3", "12")]
        marks = [{"number": n, "reason": "", "met": m} for n, m in enumerate(met, 1)]
        return {"marks": marks[:1] if answer == "3" else marks[::-1]}

    models = Script(
        answerer=numbered_answers(),
        tail_writer=[weighted(a=3, b=1)],
        tail_grader=grader,
        tail_refiner=[weighted(c=3, d=1), REFUSAL, weighted(c=3, d=1), weighted(e=2)],
    )
    result = await evolve("chasing-tail", models)
    shown = [answers_in(message) for message in models.asked["tail_refiner"]]
    assert shown == [["12", "9"], ["1", "0"], ["2", "4"], ["5", "6"]]
    assert [played.outcome for played in result.rounds] == ["accepted", "inconclusive", "ineffective", "accepted"]
    assert (result.rubric, sum(models.calls.values())) == ((Criterion("e", 2),), 51)
    assert result.warnings == ["never_attacked", "step_skipped"]


async def test_chasing_tail_keeps_its_draft_when_all_answers_are_alike():
    result = await evolve("chasing-tail", Script(answerer=lambda _: {"response": "Lima"}, tail_writer=[weighted(a=1)]))
    assert ([played.cause for played in result.rounds], result.rubric) == (["too_few_answers"], (Criterion("a"),))


async def test_rubrichub_appends_only_new_criteria():
    models = Script(
        answerer=numbered_answers(),
        rubrichub_writer=[weighted(a=9), weighted(b=2)],
        rubrichub_merger=[weighted(a=9, b=2)],
        rubrichub_hardener=[weighted(b=7, c=4)],
    )
    assert (await evolve("rubrichub", models)).rubric == (Criterion("a", 9), Criterion("b", 2), Criterion("c", 4))
    assert answers_in(models.asked["rubrichub_hardener"][0]) == ["1", "2"]


def rrd_script(**changes):
    def verifier(message):
        """A criterion lists the answers that meet it."""
        content = Content(0, message)
        return {"reason": "", "verdict": "PASS" if content["response"] in content["criterion"].split() else "FAIL"}

    replies = {
        "answerer": numbered_answers(),
        "wrong_answerer": [{"response": "weak", "defect": "d"}],
        "rrd_proposer": [{"criteria": ["0 1 2", "3 4"]}],
        "verifier": verifier,
    }
    return Script(**replies | changes)


async def test_rrd_splits_coarse_criteria_and_drops_overlapping_and_backward_ones():
    models = rrd_script(
        rrd_splitter=[{"criteria": ["0 weak", "1 weak", "2"]}],
        rrd_filter=[{"reason": "", "drop": [1, 99]}, {"reason": "", "drop": []}],
    )
    result = await evolve("rrd", models)
    assert [criterion.text for criterion in result.rubric] == ["3 4", "0 weak", "2"]
    assert [played.outcome for played in result.rounds] == ["accepted", "ineffective"]
    assert answers_in(models.asked["rrd_splitter"][0]) == ["0", "1", "2"]
    assert len(set(models.asked["verifier"])) == models.calls["verifier"]


@pytest.mark.parametrize(("drop", "rounds"), [([], 3), (list(range(11, 26)), 1)])
async def test_rrd_ends_when_every_criterion_can_be_split_for_ever(drop, rounds):
    names = count()

    def coarse(_):
        return {"criteria": [f"0 1 2 n{next(names)}" for _ in range(50)]}

    models = rrd_script(rrd_proposer=coarse, rrd_splitter=coarse, rrd_filter=lambda _: {"reason": "", "drop": drop})
    assert len((await evolve("rrd", models)).rounds) == rounds
    assert sum(models.calls.values()) <= 607


async def test_rrd_never_ends_without_criteria():
    models = rrd_script(rrd_splitter=[{"criteria": []}], rrd_filter=[{"reason": "", "drop": [1, 2]}])
    result = await evolve("rrd", models)
    assert (result.rounds[0].cause, result.rubric) == ("bad_edit", result.initial)


def test_twin_criteria_share_their_weight():
    # Each variance is 1/4, so the twins get (0.5 + 0.1)^(-1/2) and the third (0.25 + 0.1)^(-1/2).
    rows = [[a, a, b] for a in (True, False) for b in (True, False)]
    twin, single = 0.6**-0.5, 0.35**-0.5
    expected = [3 * weight / (2 * twin + single) for weight in (twin, twin, single)]
    assert whitened_weights(rows) == pytest.approx(expected, abs=1e-3)


@given(st.integers(1, 12).flatmap(lambda k: st.lists(st.tuples(*[st.booleans()] * k), min_size=1, max_size=8)))
def test_whitened_weights_are_never_negative_and_average_one(rows):
    weights = whitened_weights(rows)
    assert min(weights) >= 0
    assert sum(weights) / len(rows[0]) == pytest.approx(1, abs=1e-3)


async def test_no_response_repairs_from_a_description_and_remembers_it():
    edits = [{"action": "add", "number": None, "text": "Says Lima."}]
    models = Script(
        gap_finder=[{"defect": "Wrong city."}, {"defect": "None left."}],
        gap_repair=[{"diagnosis": "", "edits": edits}, {"diagnosis": "", "edits": []}],
        gap_review=[{"reason": "", "approved": True}],
    )
    result = await evolve("no-response", models, given=(Criterion("Names a city.", 2),), rounds=2)
    assert [played.outcome for played in result.rounds] == ["accepted", "ineffective"]
    assert result.rubric[-1] == Criterion("Says Lima.", 2)
    assert "Wrong city." in models.asked["gap_finder"][1]


async def test_no_objective_never_shows_the_responder_a_criterion():
    models = Script(
        plain_responder=lambda _: {"response": "Cusco.", "defect": "Wrong city."},
        verifier=lambda _: {"reason": "Not Lima.", "verdict": "FAIL"},
    )
    result = await evolve("no-objective", models, given=(Criterion("Says Lima."),), rounds=2)
    assert result.warnings == ["never_attacked"]
    assert "Cusco." in models.asked["plain_responder"][1]
    assert "Lima" not in models.asked["plain_responder"][1]


async def test_other_samples_of_good_answers_have_other_prompts():
    models = Script(answerer=numbered_answers(), answer_checker=lambda _: {"evidence": "", "good": True})
    asker = models.asker(METHODS["guarded"].roles)
    assert await good_answers(asker, 2) + await good_answers(asker, 3, first_sample=100) == list("01234")
    assert len(set(models.asked["answerer"])) == 5


@pytest.mark.parametrize("grave", [OutOfBudget("cap"), CallFailed("timeout", "")])
async def test_together_awaits_everything_and_raises_the_gravest_error(grave):
    async def fail(error, steps):
        for _ in range(steps):
            await asyncio.sleep(0)
        raise error

    with pytest.raises(type(grave)):
        await together([fail(REFUSAL, 0), fail(grave, 10)])
