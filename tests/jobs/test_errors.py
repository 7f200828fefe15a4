"""What a run does about each kind of trouble."""

import json
import resource

import pytest

from tests.support import read_lines, rubrics_in, status_of, wait_until


def failures():
    return {row["id"]: row["reason"] for row in read_lines("out/failures.jsonl")}


def test_an_outage_pauses_the_run_and_fails_no_row(sim, armor, queries):
    sim.configure(latency=0.05)
    running = armor.start("run", queries(30), "--out", "out")
    wait_until(lambda: sim.stats()["requests"] > 100)
    sim.configure(outage=True)
    wait_until(lambda: any(lane["trouble"] for lane in _lanes()))
    assert "server_error" in status_of("out")["bottleneck"]
    sim.configure(outage=False)
    assert running.wait() == 0
    assert "lane_paused" in running.stderr.read()
    assert len(rubrics_in("out")) == 30


def _lanes():
    try:
        return status_of("out")["lanes"]
    except FileNotFoundError:
        return []


@pytest.mark.parametrize("trouble", [{"outage": True}, {"fault_rate": 1, "fault_kinds": ["rate_limit"]}])
def test_a_long_outage_exits_75(sim, armor, queries, monkeypatch, trouble):
    monkeypatch.setenv("ARMOR_OUTAGE_LIMIT", "1")
    sim.configure(**trouble)
    result = armor("run", queries(30), "--out", "out")
    assert (result.returncode, failures()) == (75, {})
    assert "has not answered" in result.stderr


def test_a_query_that_always_draws_errors_fails_alone_and_is_tried_again(sim, armor, queries):
    sim.configure(poison="number 3 ")
    assert armor("run", queries(6), "--out", "out").returncode == 3
    assert (failures(), len(rubrics_in("out"))) == ({"q3": "server_error"}, 5)
    sim.configure(poison=None)
    assert armor("run", queries(6), "--out", "out").returncode == 0
    assert (failures(), len(rubrics_in("out"))) == ({}, 6)


@pytest.mark.parametrize("kind", ["cut_off", "unreadable"])
def test_bad_replies_are_asked_for_again_and_then_named(sim, armor, queries, kind):
    sim.configure(fault_rate=1, fault_kinds=[kind])
    assert armor("run", queries(1), "--out", "out").returncode == 3
    assert (failures(), sim.stats()["requests"]) == ({"q0": kind}, 4)
    assert status_of("out")["spend"]["cost_usd"] == pytest.approx(sim.stats()["dollars"])


def test_refusals_end_a_round_and_are_replayed(sim, armor, queries):
    sim.configure(refusal_rate=0.1)
    assert armor("run", queries(40), "--out", "out", "--rounds", 2).returncode == 3
    rounds = [played for record in read_lines("out/rubrics.jsonl") for played in record["rounds"]]
    assert {played["cause"] for played in rounds if played["outcome"] == "inconclusive"} == {"refused"}
    assert set(failures().values()) == {"refused"}
    armor("run", queries(40), "--out", "out")
    assert sim.stats()["paid_twice_by_role"] == {"plus_initializer": len(failures())}


@pytest.mark.parametrize(
    ("provider", "flags", "reason"),
    [
        ({"context_tokens": 20_000}, (), "too_long"),
        ({}, ("--tpm", 3e5), "over_quota"),
        ({"tpm": 3e5}, (), "over_quota"),
    ],
)
def test_a_request_that_can_never_fit_fails_alone(sim, armor, tmp_path, provider, flags, reason):
    sim.configure(**provider)
    words = 300_000 if reason == "over_quota" else 30_000
    sim.configure(context_tokens=provider.get("context_tokens", 10**6))
    rows = [{"id": "big", "prompt": "word " * words}, {"id": "small", "prompt": "Hello?"}]
    (tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert armor("run", "in.jsonl", "--out", "out", "--rounds", 0, *flags).returncode == 3
    assert (failures(), list(rubrics_in("out"))) == ({"big": reason}, ["small"])


@pytest.mark.parametrize("limit", ["credit", "daily_quota"])
def test_running_out_exits_4_and_fails_no_row(sim, armor, queries, limit):
    sim.configure(latency=0.02, **{limit: 100})
    assert (armor("run", queries(20), "--out", "out").returncode, failures()) == (4, {})
    sim.configure(**{limit: None})
    assert armor("run", queries(20), "--out", "out").returncode == 0
    assert sim.stats()["paid_twice"] == 0


def test_a_daily_quota_can_be_waited_for(sim, armor, queries):
    sim.configure(daily_quota=10)
    running = armor.start("run", queries(20), "--out", "out", "--wait-for-quota")
    wait_until(lambda: any(lane["waiting_for"] == "daily quota" for lane in _lanes()))
    sim.configure(daily_quota=None)
    assert running.wait() == 0


def test_bad_configuration_exits_2(sim, armor, queries, monkeypatch):
    sim.configure(rejected_parameters=["messages"])
    result = armor("run", queries(50), "--out", "out")
    assert (result.returncode, "messages" in result.stderr, failures()) == (2, True, {})
    monkeypatch.setenv("GEMINI_API_KEY", "wrong-secret")
    result = armor("run", queries(50), "--out", "out2")
    assert (result.returncode, "GEMINI_API_KEY" in result.stderr, "wrong-secret" in result.stderr) == (2, True, False)


def test_few_open_files_slow_a_run_and_do_not_break_it(sim, armor, queries):
    sim.configure(latency=0.01)
    result = armor(
        "run", queries(40), "--out", "out", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
    )
    assert (result.returncode, status_of("out")["errors"]) == (0, {})


def test_a_small_server_is_not_flooded(sim, armor, queries):
    sim.configure(slots=2, latency=0.05)
    model = f"compatible:self-hosted@{sim.url}/v1"
    assert armor("run", queries(150), "--out", "out", "--rounds", 0, "--model", model, "--timeout", 3).returncode == 0
    assert sim.stats()["peak_in_flight"] < 80
    assert status_of("out")["spend"]["cost_usd"] is None


def test_limits_that_the_user_sets_are_never_exceeded(sim, armor, queries):
    sim.configure(rpm=6000, latency=0.1)
    armor("run", queries(300), "--out", "out", "--rounds", 0, "--rpm", 6000, "--concurrency", 15)
    assert (sim.stats()["rate_limited"], len(rubrics_in("out"))) == (0, 300)
    assert sim.stats()["peak_in_flight"] <= 15
