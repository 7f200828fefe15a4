"""The pilot, status and show, and the report on shards."""

import csv
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from armor_async.jobs.pilot_sample import draw, size_of
from armor_async.query import Message, Query
from armor_async.report.spreadsheet import _cell
from tests.support import wait_until


def test_a_pilot_projects_the_run_and_the_run_reuses_its_calls(sim, armor, queries):
    sim.configure(rpm=600_000)
    assert armor("pilot", queries(200), "--out", "out").returncode == 0
    projected = json.loads(Path("out/pilot.json").read_text())
    assert armor("run", queries(200), "--out", "out").returncode == 0
    billed = sim.stats()
    assert (projected["sampled"], billed["paid_twice"]) == (50, 0)
    assert projected["cost_usd"]["low"] < billed["dollars"] < projected["cost_usd"]["high"]
    verifier = next(lane for lane in projected["lanes"] if lane["model"] == "openai:gpt-6-luna")
    assert verifier["seconds"]["value"] == pytest.approx(verifier["calls"] / 10_000)


@given(st.lists(st.integers(1, 50_000), min_size=2, max_size=40), st.integers(2, 50), st.integers(0, 9))
def test_a_cost_in_proportion_to_length_is_projected_exactly(lengths, count, seed):
    rows = [Query(str(n), (Message("user", "x" * length),)) for n, length in enumerate(lengths)]
    sample = draw(rows, count, seed)
    total = sample.total([size_of(query) for query in sample.queries], by_length=True)
    assert total == pytest.approx([sum(map(size_of, rows))] * 3)


def test_status_and_show_work_during_a_run_and_after_a_kill(sim, armor, queries):
    sim.configure(latency=0.5)
    running = armor.start("run", queries(20), "--out", "out")
    wait_until(lambda: sim.stats()["by_role"].get("level_verifier"))
    status = json.loads(armor("status", "out", "--json").stdout)
    assert (status["state"], status["progress"]["total"]) == ("running", 20)
    assert "initializer" in armor("show", "out", "q0").stdout.lower()
    running.kill()
    running.wait()
    assert json.loads(armor("status", "out", "--json").stdout)["state"] == "dead"


def test_show_tells_each_kind_of_story_as_text(sim, armor, tmp_path):
    rows = [{"id": "odd", "prompt": "\x1b[2J[bold]text[/bold]"}, {"id": "bad", "prompt": "poison"}]
    (tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, rows)))
    sim.configure(poison="poison")
    armor("run", "in.jsonl", "--out", "out")
    story = armor("show", "out", "odd").stdout
    assert "\\x1b[2J[bold]text[/bold]" in story
    assert "Round 3" in story
    assert "server_error" in armor("show", "out", "bad").stdout
    assert armor("show", "out", "absent").returncode == 2


def test_status_sums_shards_and_the_report_follows_a_merge(sim, armor, queries):
    armor("run", queries(12), "--out", "out", "--shard", "0/2")
    assert [part["state"] for part in json.loads(armor("status", "out", "--json").stdout)["parts"]] == [
        "finished",
        "missing",
    ]
    sim.configure(latency=30)
    running = armor.start("run", queries(12), "--out", "out", "--shard", "1/2")
    wait_until(Path("out/shards/1-of-2/status.json").exists)
    assert armor("report", "out").returncode == 2
    running.kill()
    running.wait()
    sim.configure(latency=0)
    armor("run", queries(12), "--out", "out", "--shard", "1/2")
    progress = json.loads(armor("status", "out", "--json").stdout)["progress"]
    assert progress["done"] == 12
    assert [armor(*command).returncode for command in [("merge", "out"), ("report", "out")]] == [0, 0]
    assert all(armor("show", "out", f"q{n}").returncode == 0 for n in range(3))
    totals = csv.DictReader(Path("out/rounds.csv").read_text().splitlines())
    assert sum(float(row["cost_usd"]) for row in totals) == pytest.approx(progress["spend"]["cost_usd"])


def test_text_in_the_csv_is_never_a_formula():
    assert [_cell(value) for value in ("=1+1", " @x", "judge", -1)] == ["'=1+1", "' @x", "judge", -1]
