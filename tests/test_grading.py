"""Grading, however it is asked, against scripted replies."""

import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from armor_async.errors import CallFailed, Refused
from armor_async.evaluation.padding import padded
from armor_async.grading import grade
from armor_async.grading.questions import counts_of, questions
from armor_async.rubric import Criterion, Grading, reward, with_added, without
from tests.support import Script

A, B, C = (Criterion(text) for text in ("Is A.", "Is B.", "Is C."))
LEVELS, LEVELS_AT_ONCE = Grading("levels"), Grading("levels", one_call=True)


def level(number):
    return {"reason": "seen", "level": number}


async def test_the_reward_is_the_weighted_mean_level_and_three_is_a_pass():
    asker = Script(level_verifier=[level(4), level(3), level(2)]).asker([], grading=LEVELS)
    score = await grade(asker, "Lima.", (A, B, Criterion("Is C.", 2)))
    assert (score.reward, [verdict.verdict for verdict in score.verdicts]) == (11 / 16, ["PASS", "PASS", "FAIL"])


async def test_a_failed_criterion_is_no_reward_and_its_siblings_are_not_paid_for_again():
    models = Script(level_verifier=[level(4), CallFailed("timeout", "slow"), level(0), level(4)])
    asker = models.asker([], grading=LEVELS)
    assert (await grade(asker, "Lima.", (A, B, C))).reward is None
    assert ((await grade(asker, "Lima.", (A, B, C))).reward, models.calls) == (2 / 3, {"level_verifier": 4})


async def test_rubrics_share_verdicts_and_a_repeated_criterion_counts_twice():
    models = Script(level_verifier=lambda message: level(4 * ("Is A." in message)))
    asker = models.asker([], grading=LEVELS)
    scores = await asyncio.gather(grade(asker, "Lima.", (A, A, B)), grade(asker, "Lima.", (B, A)))
    assert ([score.reward for score in scores], models.calls) == ([2 / 3, 1 / 2], {"level_verifier": 2})


async def test_in_one_call_a_level_goes_by_its_label_and_a_refusal_is_no_reward():
    reply = {"faults": "", "criterion_2": level(0), "criterion_1": level(4)}
    asker = Script(one_call_level_verifier=[reply, Refused("refused", "no")]).asker([], grading=LEVELS_AT_ONCE)
    assert [verdict.level for verdict in (await grade(asker, "Lima.", (A, B))).verdicts] == [4, 0]
    assert (await grade(asker, "Cusco.", (A, B))).error_code == "refused"


@given(st.integers(1, 45))
def test_long_rubrics_are_split_evenly_and_a_short_reply_is_unreadable(size):
    rubric = tuple(Criterion(f"Is {n}.") for n in range(size))
    asked = questions(Script().asker([], grading=LEVELS_AT_ONCE), "Lima.", rubric)
    assert [text for question in asked for text in question.texts] == [criterion.text for criterion in rubric]
    assert max(len(question.texts) for question in asked) <= min(10, len(asked[0].texts) + 1)
    short = {"faults": ""} | {f"criterion_{n}": level(4) for n in range(1, len(asked[0].texts))}
    with pytest.raises(ValidationError):
        asked[0].call.reply.model_validate(short)


def test_counts_come_from_code():
    sentence = "This sentence is long enough to count. "
    assert counts_of(f"{sentence}\n\n{sentence}").startswith(
        "Words, split at spaces: 14. Characters: 80. Lines with text: 2."
    )
    assert counts_of(sentence * 2).endswith("49%.")


@pytest.mark.parametrize(("met", "expected"), [((1, 0.75), 0.875), ((1, 0.5), 0)])
def test_a_required_criterion_gates_the_reward(met, expected):
    assert reward((A, Criterion("Is safe.", required=True)), met) == expected


@given(st.lists(st.booleans(), min_size=1, max_size=8))
def test_a_rule_that_is_met_never_lowers_the_reward_of_a_rubric_of_faults(faults):
    rubric = tuple(Criterion(f"Has fault {n}.", -1) for n in range(len(faults)))
    ruled = with_added(rubric, [A])
    assert reward(ruled, [*faults, False]) >= reward(rubric, faults)
    assert (with_added(ruled, [A]), without(ruled, [A])) == (ruled, rubric)


@given(st.text(min_size=1, max_size=2000), st.booleans())
def test_padding_keeps_the_answer_and_triples_its_length(answer, twice):
    longer = padded(answer, pasted_twice=twice)
    assert longer.count(answer) >= 1 + twice
    assert 3 * len(answer) <= len(longer) < 3 * len(answer) + 260
