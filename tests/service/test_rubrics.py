import json
from pathlib import Path

from tests.service.support import outcomes, refusal, rows, score, statuses, streamed
from tests.support import read_lines, rubrics_in, wait_until


def test_the_folder_is_a_runs_and_asking_again_is_free(sim, serve, armor, queries):
    client = serve()
    found = streamed(client, rows(12))
    assert score(client, "An answer.").status_code == 200
    paid = sim.stats()["requests"]
    assert {name: line["rubric"] for name, line in found.items()} == {
        record["id"]: record for record in read_lines("out/rubrics.jsonl")
    }
    assert streamed(client, rows(12)) == outcomes(client.get("/v1/rubrics")) == found
    assert client.get("/v1/rubrics/q3").json() == found["q3"]
    assert list(outcomes(client.get("/v1/rubrics?id=q5&id=q1"))) == ["q5", "q1"]

    other = {"queries": [*rows(1, 50), {"id": "q3", "prompt": "Something else."}]}
    assert refusal(client.post("/v1/rubrics", json=other)) == (409, "id_taken")
    bad = {"queries": [*rows(1, 50), {"prompt": " "}]}
    assert refusal(client.post("/v1/rubrics", json=bad)) == (422, "empty_query")
    assert refusal(client.get("/v1/rubrics/q50")) == (404, "unknown_id")

    client.process.terminate()
    assert client.process.wait() == 0
    assert all("event" in line for line in read_lines(client.log))
    assert armor("run", queries(12), "--out", "out").returncode == 0
    assert sim.stats()["requests"] == paid
    assert armor("run", queries(12), "--out", "plain").returncode == 0
    assert rubrics_in("out") == rubrics_in("plain")


def test_accepted_work_outlasts_the_connection_a_kill_and_a_signal(sim, serve):
    sim.configure(outage=True)
    client = serve()
    assert client.post("/v1/rubrics", json={"queries": rows(10)}).status_code == 202
    with client.stream("POST", "/v1/rubrics", json={"queries": rows(10, 10), "stream": True}) as dropped:
        assert dropped.status_code == 200
    client.process.kill()
    client.process.wait()

    sim.configure(outage=False, latency=0.3)
    client = serve()
    with client.stream("GET", "/v1/rubrics?wait=true") as reply:
        wait_until(lambda: sim.stats()["in_flight"])
        client.process.terminate()
        reply.read()
    assert (len(outcomes(reply)), statuses(outcomes(reply)), client.process.wait()) == (20, {"paused"}, 75)

    sim.configure(latency=0)
    found = outcomes(serve().get("/v1/rubrics?wait=true"))
    assert (len(found), statuses(found), len(rubrics_in("out"))) == (20, {"done"}, 20)
    assert sim.stats()["paid_twice"] == 0


def test_a_failed_query_is_reported_and_can_be_submitted_again(sim, serve):
    sim.configure(poison="topic number 1 ")
    client = serve()
    odd = {"id": "a/b c\u2028", "prompt": "A lone surrogate: \ud83d"}
    body = json.dumps({"queries": [*rows(2), odd, odd], "stream": True})
    found = outcomes(client.post("/v1/rubrics", content=body, headers={"content-type": "application/json"}))
    assert {name: line["status"] for name, line in found.items()} == {"q0": "done", "q1": "failed", odd["id"]: "done"}
    assert client.get("/v1/rubrics/a/b%20c%E2%80%A8").json()["rubric"]["messages"][0]["content"].endswith("\ufffd")
    assert [row["id"] for row in read_lines("out/failures.jsonl")] == ["q1"]
    sim.configure(poison=None)
    assert statuses(streamed(client, rows(2))) == {"done"}
    assert Path("out/failures.jsonl").read_text() == ""


def test_a_generator_in_trouble_stops_neither_scoring_nor_the_service(sim, serve, monkeypatch):
    monkeypatch.setenv("ARMOR_OUTAGE_LIMIT", "0.01")
    sim.configure(per_model={"gemini-3.1-flash-lite": {"outage": True}})
    client = serve("--max-queued", 5)
    client.post("/v1/rubrics", json={"queries": rows(5)})
    wait_until(lambda: 'armor_lane_failing{model="gemini:gemini-3.1-flash-lite"} 1' in client.get("/metrics").text)
    full = client.post("/v1/rubrics", json={"queries": rows(6)})
    assert (refusal(full), full.headers["retry-after"]) == ((429, "overloaded"), "10")
    assert score(client, "One.").json()["scores"][0]["error"] is None

    sim.configure(per_model={"gemini-3.1-flash-lite": {"daily_quota": 0}})
    assert {(line["status"], line["reason"]) for line in streamed(client, rows(5)).values()} == {
        ("paused", "out_of_budget")
    }
    assert score(client, "Two.").json()["scores"][0]["error"] is None
    assert client.get("/health").status_code == 200

    sim.configure(per_model={})
    wait_until(lambda: client.get("/v1/status").json()["pending"] == 0)
    assert len(rubrics_in("out")) == 5


def test_scoring_goes_ahead_of_generation(sim, serve):
    sim.configure(latency=0.2)
    client = serve("--model", "openai:gpt-6-luna", "--concurrency", 1)
    client.post("/v1/rubrics", json={"queries": rows(30)})
    wait_until(lambda: client.get("/v1/status").json()["progress"]["lanes"][0]["waiting"] >= 8)
    before = sim.stats()["requests"]
    assert score(client, "An answer.").json()["scores"][0]["error"] is None
    assert sim.stats()["requests"] - before < 4 + 8
