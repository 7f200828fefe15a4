from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from armor_async import Interrupted, Scorer, Settings
from armor_async.grading import GRADING_ROLES
from armor_async.jobs.job import open_job
from armor_async.service.rewards import Rewards
from armor_async.store.folder import RunFolder
from tests.scoring.support import rubric
from tests.service.support import openrlhf, refusal, rows, score, slime, statuses, streamed
from tests.support import read_lines, status_of, wait_until


def test_every_route_gives_the_scorers_rewards_and_pays_once(sim, serve):
    texts = [f"<think>Hm.</think>Answer {n}." for n in range(6)] + [""]
    with Scorer() as scorer:
        expected = scorer.score_many_blocking([(rubric(), text) for text in texts])
    rewards = [one.reward for one in expected]
    assert len(set(rewards)) > 2
    sim.reset()
    client = serve()
    with Scorer(url=str(client.base_url)) as remote:
        assert remote.score_many_blocking([(rubric(), text) for text in texts]) == expected
    assert [client.post("/get_reward", json=openrlhf(text)).json()["rewards"] for text in texts] == rewards
    assert [client.post("/slime_reward", json=slime(text)).json() for text in texts] == rewards
    assert 'armor_responses_total{outcome="scored"} 21' in client.get("/metrics").text
    client.process.terminate()
    client.process.wait()
    assert [one["reward"] for one in score(serve(), *texts).json()["scores"]] == rewards
    assert sim.stats()["billed_calls"] == 6 * 4


def test_an_error_is_never_a_reward_and_harms_no_other_request(sim, serve):
    client = serve("--deadline", 3)
    for _ in range(30):
        assert refusal(client.post("/get_reward", json=openrlhf("A.") | {"labels": ["42"]})) == (422, "bad_rubric")
    assert refusal(client.post("/get_reward", json=openrlhf("A.") | {"query": ["Other."]})) == (422, "bad_request")
    sim.configure(refusal_rate=1)
    assert refusal(client.post("/slime_reward", json=slime("A."))) == (502, "refused")
    assert score(client, "A.").json()["scores"][0]["reward"] is None
    sim.configure(refusal_rate=0, credit=0)
    assert refusal(client.post("/get_reward", json=openrlhf("B."))) == (402, "out_of_budget")
    sim.configure(credit=None, outage=True)
    assert refusal(client.post("/get_reward", json=openrlhf("B."))) == (504, "deadline")
    sim.configure(outage=False)
    wait_until(lambda: client.post("/get_reward", json=openrlhf("B.")).status_code == 200)


def test_the_cap_covers_scoring_and_holds_across_restarts(sim, serve):
    for start in (0, 100):
        client = serve("--max-cost", 0.003)
        replies = [score(client, f"Answer {n}.") for n in range(start, start + 25)]
        assert refusal(replies[-1]) == (402, "out_of_budget")
        assert statuses(streamed(client, rows(3))) == {"paused"}
        assert 0.001 < sim.stats()["dollars"] <= 0.003
        client.process.kill()
        client.process.wait()


def test_overload_is_a_429_and_a_stop_keeps_what_it_can(sim, serve):
    sim.configure(latency=100)
    client = serve("--max-scoring", 8)
    assert refusal(score(client, "A.", "B.", "C.")) == (413, "too_large")
    with ThreadPoolExecutor() as pool:
        stuck = pool.submit(score, client, "A.")
        wait_until(lambda: sim.stats()["in_flight"] == 4)
        sim.configure(latency=2)
        quick = pool.submit(score, client, "B.")
        wait_until(lambda: sim.stats()["requests"] == 8)
        full = score(client, "C.")
        client.process.terminate()
    assert (refusal(full), full.headers["retry-after"]) == ((429, "overloaded"), "1")
    assert (quick.result().status_code, refusal(stuck.result())) == (200, (503, "stopping"))
    assert client.process.wait() == 0
    spend = status_of("out")["spend"]
    assert (spend["calls"], spend["unconfirmed_calls"]) == (4, 4)


def test_a_verifier_alone_is_enough_to_score(sim, serve, monkeypatch):
    for name in [name for name in sim.env if name.endswith("_KEY")]:
        monkeypatch.delenv(name)
    client = serve("--verifier", f"compatible:self-hosted@{sim.url}/v1")
    assert score(client, "A.").json()["scores"][0]["error"] is None
    assert refusal(client.post("/v1/rubrics", json={"queries": rows(1)})) == (424, "no_generator")


async def test_the_journal_keeps_only_the_latest_answers(sim, monkeypatch):
    monkeypatch.setattr("armor_async.service.rewards.KEPT_ANSWERS", 2)
    async with open_job(RunFolder(Path("out")), Settings(), GRADING_ROLES, identity={}, calls_each=1) as job:
        rewards = Rewards(job, Scorer.over(job.models), 100)
        await rewards.score([rewards.item((rubric(), f"Answer {n}", "")) for n in range(5)])
        job.journal.flush()
        job.models.stop(Interrupted("Once is enough."))
        with pytest.raises(Interrupted):
            await rewards.keep_journal_small()
        assert [len(job.journal.entries(subject)) for subject in range(1, 6)] == [0, 0, 0, 4, 4]
        assert job.journal.spend().calls == 20


def test_openrlhf_s_address_can_state_the_policy_s_format(sim, serve):
    reply = serve().post("/get_reward?reasoning=opened", json=openrlhf("Thinking.</think>Yes."))
    assert reply.json()["extra_logs"]["rubric_answer_chars"] == len("Yes.")


def test_serving_a_run_keeps_its_failures(sim, serve, armor, queries):
    sim.configure(poison="topic number 1 ")
    armor("run", queries(2), "--out", "out", "--rounds", 0)
    assert serve().get("/v1/rubrics/q1").json()["status"] == "failed"
    assert [row["id"] for row in read_lines("out/failures.jsonl")] == ["q1"]
