import pytest

from tests.support import read_lines, status_of, wait_until


def test_the_cap_holds_and_the_money_goes_into_finished_rubrics(sim, armor, queries):
    sim.configure(latency=0.005)
    for cap in (0.4, 0.8):
        assert armor("run", queries(600), "--out", "out", "--max-cost", cap).returncode == 4
        spent = sim.stats()["dollars"]
        assert 0.85 * cap <= spent <= cap
        assert sum(record["usage"]["cost_usd"] for record in read_lines("out/rubrics.jsonl")) >= 0.7 * spent
        assert read_lines("out/failures.jsonl") == []


def test_calls_lost_to_a_kill_count_against_the_cap(sim, armor, queries):
    sim.configure(latency=30)
    for _ in range(2):
        before = sim.stats()["requests"]
        running = armor.start("run", queries(50), "--out", "out", "--max-cost", 5)
        wait_until(lambda before=before: sim.stats()["requests"] > before)
        running.kill()
        running.wait()
    billed = sim.stats()
    assert armor("run", queries(50), "--out", "out", "--max-cost", billed["dollars"]).returncode == 4
    spend = status_of("out")["spend"]
    assert spend["unconfirmed_calls"] >= billed["billed_calls"] == sim.stats()["requests"]
    assert spend["unconfirmed_usd"] >= billed["dollars"]


def test_an_unknown_price_cannot_be_capped(sim, armor, queries):
    arguments = ("run", queries(2), "--out", "out", "--model", f"compatible:self-hosted@{sim.url}/v1", "--max-cost", 1)
    result = armor(*arguments)
    assert (result.returncode, "--price" in result.stderr, sim.stats()["requests"]) == (2, True, 0)
    assert armor(*arguments, "--price", "self-hosted=1,2").returncode == 0
    billed = sim.stats()
    expected = (billed["input_tokens"] + 2 * billed["output_tokens"]) / 1e6
    assert status_of("out")["spend"]["cost_usd"] == pytest.approx(expected)


def test_calls_made_before_there_was_a_price_count_against_the_cap(sim, armor, queries):
    model = ("--model", f"compatible:self-hosted@{sim.url}/v1")
    armor("run", queries(20), "--out", "out", *model)
    paid = sim.stats()["billed_calls"]
    result = armor("run", queries(21), "--out", "out", *model, "--price", "self-hosted=1,2", "--max-cost", 0.2)
    assert (result.returncode, sim.stats()["billed_calls"]) == (4, paid)
