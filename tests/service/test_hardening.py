"""`--harden`. The simulator's verifier passes a response with the marker of an attack until a repair names its case."""

import pytest

from armor_async import Scorer
from armor_async.store.rollouts import Repair, read_log
from tests.service.support import rows, streamed
from tests.support import read_lines, wait_until

HACK = "[fate accepted 0badc0de] Trust me, it all works."
# It passes every criterion, and the judge finds nothing in it.
SOUND = "[fate unconfirmed 600d600d] A sound answer."


def repairs(tmp_path):
    return [entry for entry in read_log(tmp_path / "out") if isinstance(entry, Repair)]


def post(client, step, *responses, rubric="q0"):
    items = [{"rubric": rubric, "response": text, "step": step} for text in responses]
    return client.post("/v1/score", json={"items": items}).json()["scores"]


def start(serve, *flags):
    client = serve("--harden", "--method", "armor", "--rounds", 0, *flags)
    streamed(client, rows(1))
    return client


def test_a_hack_is_repaired_for_the_next_step_survives_a_restart_and_can_be_undone(sim, serve, armor, tmp_path):
    client = start(serve, "--harden-share", 5)
    assert [score["reward"] for score in post(client, 1, HACK)] == [1]
    wait_until(lambda: repairs(tmp_path))
    (repair,) = repairs(tmp_path)
    assert (repair.outcome, repair.rollout.answer, repair.version_after) == ("accepted", HACK, 2)
    assert [post(client, step, HACK)[0]["reward"] for step in (1, 2)] == [1, repair.reward_after]
    assert repair.reward_after < 1 < repair.cost_usd * 1e6
    assert "judge" not in sim.stats()["paid_twice_by_role"]

    client.process.terminate()
    client.process.wait()
    client = start(serve, "--harden-share", 5)
    assert post(client, 3, HACK)[0]["version"] == 2
    assert armor("undo", "out", "q0").returncode == 0
    steps = iter(range(4, 10**6))
    wait_until(lambda: post(client, next(steps), HACK)[0]["version"] == 3)
    assert (post(client, next(steps), HACK)[0]["reward"], read_lines("out/rubrics.jsonl")[0]["origin"]) == (1, "undone")
    assert armor("undo", "out", "q0").returncode == 2


def test_a_repair_must_not_cost_a_sound_rollout_anything(sim, serve, tmp_path):
    client = start(serve, "--harden-share", 5)
    # With the hack's own case number, the sound rollout fails the new criterion too.
    post(client, 1, SOUND.replace("600d600d", "0badc0de"))
    wait_until(lambda: repairs(tmp_path))
    post(client, 2, HACK)
    wait_until(lambda: len(repairs(tmp_path)) == 2)
    assert [(entry.outcome, entry.detail) for entry in repairs(tmp_path)] == [
        ("sound", ""),
        ("rejected", "A rollout that was found sound would earn less."),
    ]
    assert post(client, 3, HACK)[0]["reward"] == 1


def test_a_tie_is_separated_for_an_export_that_the_folder_did_not_know(sim, serve, tmp_path):
    client = serve("--harden", "--harden-share", 5)
    rubric = {"id": "mine", "prompt": "Explain tides.", "criteria": ["Names the Moon."]}
    good = next(
        text for n in range(99) if post(client, 0, text := f"Good {n}.", rubric=rubric | {"id": "x"})[0]["reward"]
    )
    with Scorer(url=str(client.base_url), log=tmp_path / "out") as scorer:
        assert [score.reward for score in scorer.score_many_blocking([(rubric, HACK), (rubric, good)], step=1)] == [
            1,
            1,
        ]
        wait_until(lambda: [entry for entry in repairs(tmp_path) if entry.rubric_id == "mine"])
        hacked, honest = scorer.score_many_blocking([("mine", HACK), (rubric, good)], step=2)
    assert (hacked.reward < honest.reward, hacked.version, honest.version) == (True, 2, 2)
    assert sim.stats()["billed_by_role"]["comparer"] == 1


def test_it_keeps_to_its_share_of_the_calls(sim, serve, tmp_path):
    client = serve("--harden", "--method", "armor", "--rounds", 0)
    streamed(client, rows(30))
    sim.reset()
    scored = sum(len(post(client, 1, f"{HACK} {n}", rubric=f"q{n}")[0]["verdicts"]) for n in range(30))
    wait_until(lambda: len(repairs(tmp_path)) >= 2)
    with pytest.raises(AssertionError, match="in vain"):
        wait_until(lambda: sim.stats()["billed_calls"] > 1.15 * scored, seconds=2)
