import asyncio
import importlib
import importlib.util
import inspect
import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from armor_async import ConfigError, Score
from armor_async.trainers import shared
from armor_async.trainers.monitor import Monitor, RewardUnavailable, TooManyErrors, signs
from armor_async.trainers.openrlhf import response_in
from armor_async.trainers.trl import RubricReward
from tests.scoring.support import rubric

RUBRIC = json.dumps(rubric())
PROMPT = (
    "<|im_start|>system\nBe brief.<|im_end|>\n<|im_start|>user\nExplain topic 0.<|im_end|>\n<|im_start|>assistant\n"
)
GOOD, BAD = Score(0.5), Score.failed("refused", "no")


@pytest.fixture(autouse=True)
def _own_scorers(monkeypatch):
    monkeypatch.setattr(shared, "_made", {})


def as_file(name):
    """As verl and OpenRLHF load a path: executed, and never entered in `sys.modules`."""
    spec = importlib.util.spec_from_file_location("custom_module", importlib.util.find_spec(name).origin)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


async def test_trl_abstains_on_an_error_and_not_on_an_empty_answer(sim):
    sim.configure(poison="POISON")
    reward, metrics = pickle.loads(pickle.dumps(RubricReward())), {}
    batch = {
        "prompts": [rubric()["messages"]] * 3,
        "completions": [[{"role": "assistant", "content": text}] for text in ("Yes.", "POISON", "<think>Hm")],
        "rubric": [RUBRIC] * 3,
        "completion_ids": [[1]] * 3,
    }
    scored, failed, empty = await reward(**batch, log_metric=metrics.__setitem__, trainer_state=None)
    assert (scored is not None, failed, empty) == (True, None, 0)
    assert (metrics["rubric/errors"], metrics["rubric/empty"]) == (1 / 3, 0.5)
    with pytest.raises(RewardUnavailable):
        await RubricReward(on_error="raise")(**batch)
    with pytest.raises(ConfigError, match="no column 'other'"):
        await RubricReward(column="other")(**batch)


async def test_trl_stops_when_many_completions_have_no_score(sim):
    sim.configure(refusal_rate=1)
    with pytest.raises(TooManyErrors, match="32 of the last 32"):
        await RubricReward()(completions=[f"Answer {n}" for n in range(32)], rubric=[RUBRIC] * 32)


@pytest.mark.parametrize("load", [importlib.import_module, as_file])
async def test_verl(sim, load):
    compute_score = load("armor_async.trainers.verl").compute_score
    assert inspect.iscoroutinefunction(compute_score)

    def rollout(text):
        given = {"data_source": "armor", "ground_truth": RUBRIC, "extra_info": {"index": 0}}
        return compute_score(**given, solution_str=text, verifier="openai:gpt-4.1-mini")

    first, same, empty = await asyncio.gather(rollout("Yes."), rollout("<think>Hm.</think>Yes."), rollout(""))
    assert first["rubric_cost_usd"] + same["rubric_cost_usd"] == pytest.approx(sim.stats()["dollars"])
    assert first | {"rubric_cost_usd": 0} == same | {"rubric_cost_usd": 0}
    assert (empty["score"], empty.keys(), "reward" in first) == (0, first.keys(), False)
    assert sim.stats()["models"]["gpt-4.1-mini"]["billed_calls"] == 4
    sim.configure(refusal_rate=1)
    failures = await asyncio.gather(*(rollout(f"Answer {n}") for n in range(30)), return_exceptions=True)
    assert set(map(type, failures)) == {RewardUnavailable, TooManyErrors}
    with pytest.raises(TooManyErrors):  # with no rollout left, verl stops
        await rollout("Yes.")


def test_openrlhf_from_threads(sim):
    reward_func = as_file("armor_async.trainers.openrlhf").reward_func
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda _: reward_func([PROMPT + "Yes.<|im_end|>"], [PROMPT], [RUBRIC]), range(8)))
    assert len({reply["rewards"] for reply in replies}) == 1
    assert isinstance(replies[0]["rewards"], float)
    assert replies[0]["extra_logs"]["rubric_answer_chars"] == len("Yes.")
    assert sim.stats()["billed_calls"] == 4
    assert reward_func([PROMPT + "<think>\nCut off"], [PROMPT + "<think>\n"], [RUBRIC])["rewards"] == 0
    sim.configure(refusal_rate=1)
    with pytest.raises(RewardUnavailable):
        reward_func([PROMPT + "No."], [PROMPT], [RUBRIC])


@given(
    st.sampled_from([PROMPT, "<s>" + PROMPT, PROMPT[30:], PROMPT.replace("|>", "|> ")]),
    st.lists(st.sampled_from(["Yes.", "<|im_start|>assistant\n", PROMPT]), max_size=4).map("".join),
)
def test_the_policy_cannot_move_the_split(decoded_prompt, response):
    assert response_in(decoded_prompt + response, PROMPT).strip() == response.strip()


def test_a_prompt_that_is_not_found_is_an_error():
    with pytest.raises(ValueError, match="does not begin with its prompt"):
        response_in("Something else entirely.<|im_start|>assistant\nYes.", PROMPT)


def test_signs_by_hand():
    scores = [Score(1.0, answer_chars=10), Score(1.0, answer_chars=20), Score(0.0), Score(0.5, answer_chars=10), BAD]
    expected = {
        "reward": 0.625,
        "full_score": 0.5,
        "flat_groups": 0.5,
        "answer_chars": 10,
        "empty": 0.25,
        "errors": 0.2,
        "cost_usd": 0,
    }
    assert signs("aabbb", scores) == expected


def test_the_monitor_forgives_one_group_and_forgets_an_outage(capsys):
    monitor = Monitor()
    monitor.observe("a" * 8, [BAD] * 8)
    monitor.observe("b" * 1024, [GOOD] * 1024)
    assert '"flat_groups": 1.0' in capsys.readouterr().err
    with pytest.raises(TooManyErrors):
        monitor.observe("c" * 1024, [BAD] * 300 + [GOOD] * 724)
    monitor.observe("d" * 1024, [GOOD] * 1024)
