import asyncio
import gc
import json
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from armor_async import ConfigError, OutOfBudget, Scorer, Settings
from armor_async.models.pool import Models
from armor_async.models.state import Urgency
from armor_async.roles.prompts import load_prompts
from armor_async.roles.role import VERIFIER
from armor_async.scoring import query_of
from armor_async.scoring.grader import Grader, Item
from tests.scoring.support import rubric


def passed(score):
    return [ruling.verdict == "PASS" for ruling in score.verdicts]


async def test_scores_come_in_order_whatever_the_timing(sim):
    pairs = [(rubric(n % 5), f"Answer {n}") for n in range(30)]
    async with Scorer() as scorer:
        one_by_one = [await scorer.score(*pair) for pair in pairs]
    sim.configure(latency=0.02, latency_spread=1, fault_rate=0.1, fault_kinds=["server_error", "reset", "junk"])
    async with Scorer() as scorer:
        assert await scorer.score_many(pairs) == one_by_one
    assert all(score.reward == sum(passed(score)) / 4 for score in one_by_one)
    assert len({score.reward for score in one_by_one}) > 2


async def test_signed_weights(sim):
    row = {"prompt": "Hi", "rubrics": [{"criterion": f"c{n}", "points": p} for n, p in enumerate([7, 3, -4])]}
    async with Scorer() as scorer:
        scores = await scorer.score_many((json.dumps(row), f"Answer {n}") for n in range(30))
    for score in scores:
        first, second, fault = passed(score)
        assert score.reward == max(0, (7 * first + 3 * second - 4 * fault) / 10)


async def test_identical_calls_are_made_once(sim):
    sim.configure(latency=0.05)
    renamed = rubric(criteria=5) | {"id": "other"}
    async with Scorer() as scorer:
        await asyncio.gather(
            scorer.score(rubric(), "Same."),
            scorer.score(rubric(), "<think>Other thoughts.</think>Same."),
            scorer.score(renamed, "Same.<|im_end|>"),
        )
        await scorer.score(renamed, "Same.")
        assert sim.stats()["billed_calls"] == scorer.spend.calls == 5


async def test_an_empty_answer_scores_zero_without_a_call(sim):
    faults_only = rubric() | {"criteria": [{"text": "Is rude.", "weight": -1}]}
    async with Scorer() as scorer:
        scores = await scorer.score_many([(rubric(), " "), (faults_only, "<think>Hm"), (rubric(), "Hm", "A:<think>\n")])
    assert [score.reward for score in scores] == [0, 0, 0]
    assert sim.stats()["requests"] == 0


async def test_an_error_is_never_a_verdict_and_is_not_remembered(sim):
    sim.configure(poison="point 2")
    async with Scorer() as scorer:
        failed, fine = await scorer.score_many([(rubric(), "Yes."), (rubric(1, criteria=2), "Yes.")])
        assert (failed.reward, failed.error_code, failed.verdicts[2].verdict) == (None, "server_error", None)
        assert fine.reward is not None
        sim.configure(poison=None, refusal_rate=1)
        assert (await scorer.score(rubric(2), "Yes.")).error_code == "refused"
        sim.configure(refusal_rate=0)
        assert (await scorer.score(rubric(), "Yes.")).reward is not None


async def test_bad_input_fails_its_own_score(sim):
    pairs = [("not json", "a"), (None, "a"), ({"prompt": "Hi"}, "a"), (rubric(), None), (rubric(), "a")]
    async with Scorer() as scorer:
        codes = [score.error_code for score in await scorer.score_many(pairs)]
    assert codes == ["bad_rubric", "bad_rubric", "bad_rubric", "bad_response", None]


@pytest.mark.parametrize(("options", "code"), [({"deadline": 0.5}, "deadline"), ({"outage_limit": 0.2}, "outage")])
def test_it_recovers_after_an_outage(sim, options, code):
    with Scorer(**options, timeout=5) as scorer:
        assert scorer.score_blocking(rubric(), "Before.").reward is not None
        sim.configure(outage=True)
        assert scorer.score_blocking(rubric(), "During.").error_code == code
        sim.configure(outage=False)
        assert any(scorer.score_blocking(rubric(), "During.").reward is not None for _ in range(10))
        assert scorer.spend.cost_usd == pytest.approx(sim.stats()["dollars"])


def test_closing_does_not_reset_the_cap(sim):
    scorer = Scorer(max_cost=0.003)
    with pytest.raises(OutOfBudget):  # noqa: PT012
        for number in range(200):
            with scorer:
                scorer.score_blocking(rubric(), f"Answer {number}")
    assert 0 < scorer.spend.cost_usd == pytest.approx(sim.stats()["dollars"])
    assert sim.stats()["dollars"] <= 0.003


def test_a_deadline_keeps_the_verdicts_that_were_paid_for(sim):
    sim.configure(latency=0.2)
    with Scorer(deadline=0.3, concurrency=1, timeout=5) as scorer:
        errors = [scorer.score_blocking(rubric(), "Slow.").error_code for _ in range(8)]
    assert (errors[0], errors[-1]) == ("deadline", None)
    assert (sim.stats()["billed_calls"], sim.stats()["paid_twice"]) == (4, 0)


def test_a_scorer_made_in_a_forked_child_works(sim):
    program = f"""
import os, sys
from armor_async import Scorer
def reward():
    with Scorer(deadline=20) as scorer:
        return scorer.score_blocking({rubric()!r}, "Yes.").reward
first = reward()
if os.fork() == 0:
    os._exit(reward() != first)
sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    assert subprocess.run([sys.executable, "-c", program], timeout=60).returncode == 0


def test_the_cap_holds_across_loops_and_reconnections(sim):
    with Scorer(max_cost=0.01) as scorer:
        asyncio.run(scorer.score_many((rubric(), f"Early {n}") for n in range(10)))
        sim.configure(credit=0)
        with pytest.raises(OutOfBudget):
            scorer.score_blocking(rubric(), "No credit.")
        sim.configure(credit=None)
        with pytest.raises(OutOfBudget, match="cost cap"):
            asyncio.run(scorer.score_many((rubric(), f"Late {n}") for n in range(500)))
    assert 0.007 < sim.stats()["dollars"] <= 0.01


def test_threads_loops_and_pickles(sim):
    sim.configure(latency=0.02)
    with Scorer() as scorer, ThreadPoolExecutor(16) as pool:
        scores = list(pool.map(lambda n: scorer.score_blocking(rubric(), f"Answer {n % 2}"), range(32)))
        assert asyncio.run(scorer.score(rubric(), "Answer 0")) == scores[0]
        assert sim.stats()["billed_calls"] == 8
        pickled = pickle.dumps(scorer)
    assert sim.env["OPENAI_API_KEY"].encode() not in pickled
    with pickle.loads(pickled) as copy:
        assert copy.score_blocking(rubric(), "Answer 1") == scores[1]


def test_it_needs_no_closing(sim):
    before = threading.active_count()
    Scorer().score_blocking(rubric(), "Yes.")
    gc.collect()
    assert threading.active_count() <= before
    script = f"from armor_async import Scorer; s = Scorer(); print(s.score_blocking({rubric()}, 'Yes.').error)"
    done = subprocess.run([sys.executable, "-X", "dev", "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "None\n", "")


def test_configuration_is_checked_on_first_use():
    scorer = Scorer()
    with pytest.raises(ConfigError, match="No model for the verifier"):
        scorer.score_blocking(rubric(), "Yes.")
    with pytest.raises(ConfigError, match="no setting"):
        Scorer(verifer="openai:gpt-6-luna")


async def test_one_caller_leaving_does_not_fail_another(sim):
    sim.configure(latency=0.1)
    async with Models(Settings.load(), ["verifier"]) as models:
        scorer = Scorer.over(models)
        first, second = (asyncio.create_task(scorer.score(rubric(), "Same.")) for _ in range(2))
        await asyncio.sleep(0.03)
        first.cancel()
        assert (await second).reward is not None
    assert sim.stats()["billed_calls"] == 4


async def test_scoring_goes_ahead_of_other_work_and_memory_is_bounded(sim, monkeypatch):
    sim.configure(latency=0.01)
    monkeypatch.setattr("armor_async.scoring.grader.KEPT_ANSWERS", 8)
    async with Models(Settings.load(concurrency=1), ["verifier"]) as models:
        grader = Grader(models, load_prompts([VERIFIER], None), Urgency.USUAL)
        items = [Item(query_of(rubric()), f"Other {n}") for n in range(10)]
        others = [asyncio.create_task(grader.score(item)) for item in items]
        await others[0]
        await Scorer.over(models).score(rubric(), "Urgent.")
        assert not others[-1].done()
        await asyncio.gather(*others)
        assert [grader.saved(item) is not None for item in reversed(items)] == [True] * 8 + [False] * 2


def test_warming_the_cache_changes_the_bill_and_not_the_score(sim):
    sim.configure(latency=0.1)
    outcomes = []
    for warm_cache in (False, True):
        sim.reset()
        with Scorer(warm_cache=warm_cache) as scorer:
            outcomes.append((scorer.score_blocking(rubric(), "A long answer. " * 500), scorer.spend.cost_usd))
    (cold, cold_cost), (warm, warm_cost) = outcomes
    assert cold == warm
    assert warm_cost < cold_cost
