"""The same command goes on where it stopped, and pays only for what is new."""

import json
import resource
import signal
import sqlite3
import subprocess
from contextlib import closing

import pytest

from benchmarks.faults import endure
from tests.support import read_lines, rubrics_in, status_of, wait_until


def test_faults_and_kills_end_with_the_rubrics_of_a_clean_run(queries, tmp_path):
    result = endure([queries(120)], tmp_path, kills=5, seed=1)
    assert result.kills == 5
    assert result.faults > 300
    assert result.rubrics == result.same_rubrics == 120
    assert result.ledger_usd >= result.billed_usd


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_the_calls_in_flight(sim, armor, queries, stop):
    sim.configure(latency=0.3)
    running = armor.start("run", queries(40), "--out", "out")
    wait_until(lambda: sim.stats()["requests"] > 100)
    assert "Another run is writing" in armor("run", queries(40), "--out", "out").stderr
    running.send_signal(stop)
    assert running.wait() == 75
    assert status_of("out")["spend"]["calls"] == sim.stats()["billed_calls"]
    sim.configure(latency=0)
    assert armor("run", queries(40), "--out", "out").returncode == 0
    assert (len(rubrics_in("out")), sim.stats()["paid_twice"]) == (40, 0)


def test_a_signal_ends_a_run_that_waits_for_input(sim, armor, tmp_path):
    running = armor.start("run", "-", "--out", "out", stdin=subprocess.PIPE)
    wait_until((tmp_path / "out/status.json").exists)
    running.terminate()
    assert running.wait() == 75


def test_more_rows_rounds_or_room_pay_only_for_what_is_new(sim, armor, queries):
    armor("run", queries(10), "--out", "out", "--rounds", 2)
    two_rounds = rubrics_in("out")
    armor("run", queries(20), "--out", "out", "--rounds", 7, "--max-tokens", 9000, "--timeout", 50)
    paid = sim.stats()["billed_calls"]
    full = rubrics_in("out")
    armor("run", queries(20), "--out", "out", "--rounds", 2)
    assert two_rounds.items() <= rubrics_in("out").items()
    assert (sim.stats()["billed_calls"], sim.stats()["paid_twice"]) == (paid, 0)
    armor("run", queries(20), "--out", "fresh")
    assert full == rubrics_in("fresh")
    assert sim.stats()["billed_calls"] == 2 * paid


def test_an_interrupted_change_of_rounds_loses_no_rubric(sim, armor, queries):
    armor("run", queries(30), "--out", "out", "--rounds", 1)
    sim.configure(latency=0.1)
    before = sim.stats()["requests"]
    running = armor.start("run", queries(30), "--out", "out", "--rounds", 7)
    wait_until(lambda: sim.stats()["requests"] > before + 350)
    running.kill()
    running.wait()
    assert len(rubrics_in("out")) == 30


def test_a_torn_or_deleted_output_is_rebuilt(sim, armor, queries, tmp_path):
    armor("run", queries(5), "--out", "out")
    output = tmp_path / "out/rubrics.jsonl"
    whole, paid = output.read_bytes(), sim.stats()["requests"]
    output.write_bytes(whole[:-50])
    assert armor("run", queries(5), "--out", "out").returncode == 0
    assert (output.read_bytes(), sim.stats()["requests"]) == (whole, paid)


def test_changes_that_would_mix_results_are_refused(sim, armor, queries, tmp_path):
    assert armor("run", queries(3), "--out", "out", "--verifier", "openai:misspelt").returncode == 2
    assert armor("run", queries(3), "--out", "out").returncode == 0
    before = rubrics_in("out")
    (tmp_path / "own").mkdir()
    (tmp_path / "own/plus_initializer.md").write_text("List criteria.\n\n{{standing}}\n\n{{task}}")
    (tmp_path / "other.jsonl").write_text(json.dumps({"id": "q1", "prompt": "Something else"}))
    for arguments, named in [
        ((queries(3), "--attacker", "openai:gpt-6-luna"), "attacker's model was gemini:"),
        ((queries(3), "--prompts", "own"), "initializer's prompt"),
        ((queries(3), "--effort", "high"), "effort was low, now high"),
        ((queries(3), "--method", "direct"), "method was armor"),
        (("other.jsonl",), "different query under the id 'q1'"),
    ]:
        result = armor("run", *arguments, "--out", "out")
        assert (result.returncode, named in result.stderr) == (2, True), result.stderr
    assert rubrics_in("out") == before


def test_folders_that_are_not_ours_to_write_are_left_alone(sim, armor, queries, tmp_path):
    armor("run", queries(1), "--out", "out")
    with closing(sqlite3.connect("out/journal.sqlite")) as journal:
        journal.execute("PRAGMA user_version = 999")
    assert "Upgrade" in armor("run", queries(1), "--out", "out").stderr
    (tmp_path / "out/journal.sqlite").unlink()
    (tmp_path / "out/run.json").unlink()
    assert "would be overwritten" in armor("run", queries(1), "--out", "out").stderr
    assert len(rubrics_in("out")) == 1


def test_a_full_disk_stops_the_run_with_its_data_intact(sim, armor, queries):
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, 1_000_000))

    result = armor("run", queries(100), "--out", "out", "--concurrency", 4, preexec_fn=small_disk)
    assert (result.returncode, "disk space" in result.stderr) == (75, True), result.stderr
    assert read_lines("out/failures.jsonl") == []
    assert len(rubrics_in("out")) < 100
    assert armor("run", queries(100), "--out", "out").returncode == 0
    assert len(rubrics_in("out")) == 100
    assert status_of("out")["replayed"] + status_of("out")["reused"] > 0
