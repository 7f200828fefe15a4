import asyncio
import json
import signal
import time
from decimal import Decimal
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest

from armor_async import Settings
from armor_async.formats.responses import read_responses
from armor_async.formats.rubrics import read_rubrics
from armor_async.jobs.score import score_file
from armor_async.rubric import Verdict
from armor_async.scoring import Score
from armor_async.scoring.grader import Grader
from armor_async.scoring.healthbench import Tags, Totals, example_scores
from armor_async.store.rollouts import read_log
from tests.scoring.support import read_lines, rubric, write_lines

SCORE = ("score", "rubrics.jsonl", "responses.jsonl", "--out", "scores.jsonl")


def write_step(responses):
    write_lines("rubrics.jsonl", map(rubric, range(5)))
    rows = [{"id": f"q{n % 5}", "response": f"Answer {n}", "n": n} for n in range(responses)]
    write_lines("responses.jsonl", rows)
    return rows


def test_order_duplicates_and_reruns(sim, armor):
    sim.configure(latency=0.02, latency_spread=1)
    rows = write_step(40) * 2
    write_lines("responses.jsonl", rows)
    assert armor(*SCORE).returncode == 0
    scored = read_lines("scores.jsonl")
    assert [{name: row[name] for name in rows[0]} for row in scored] == rows
    assert all(row["reward"] == sum(v["verdict"] == "PASS" for v in row["verdicts"]) / 4 for row in scored)
    write_lines("responses.jsonl", rows[::-1])
    assert armor(*SCORE).returncode == 0
    assert read_lines("scores.jsonl") == scored[::-1]
    assert sim.stats()["billed_calls"] == 160
    write_lines("rubrics.jsonl", [rubric(n, criteria=5) for n in range(5)])
    assert armor(*SCORE).returncode == 0
    assert {len(row["verdicts"]) for row in read_lines("scores.jsonl")} == {5}
    assert sim.stats()["billed_calls"] == 200


def test_a_row_that_cannot_be_scored_has_no_reward_and_is_tried_again(sim, armor):
    sim.configure(poison="POISON")
    write_lines("rubrics.jsonl", [rubric(0), rubric(1), rubric(1, criteria=2), rubric(2, criteria=0)])
    rows = [("q0", "POISON"), ("q9", "a"), ("q1", "a"), ("q2", "a"), ("q0", None), ("q0", ""), ("q0", "a")]
    write_lines("responses.jsonl", [{"id": name, "response": text} for name, text in rows])
    with Path("responses.jsonl").open("a") as file:
        file.write('{"id": broken\n{"prompt": "Explain topic 0.", "response": "a"}\n')
    assert armor(*SCORE).returncode == 3
    scored = read_lines("scores.jsonl")
    assert [row["error"] and row["error"].split(":")[0] for row in scored] == [
        *("server_error", "no_rubric", "unclear_rubric", "bad_rubric", "bad_response", None, None, "broken_row", None)
    ]
    assert all((row["reward"] is None) == bool(row["error"]) for row in scored)
    sim.configure(poison=None)
    armor(*SCORE)
    assert read_lines("scores.jsonl")[0]["reward"] is not None


def test_the_cap_stops_it_and_a_higher_one_finishes(sim, armor):
    write_step(150)
    assert armor(*SCORE, "--max-cost", 0.01).returncode == 4
    assert 0 < sim.stats()["dollars"] <= 0.01
    assert armor(*SCORE, "--max-cost", 5).returncode == 0
    assert len(read_lines("scores.jsonl")) == 150
    assert sim.stats()["paid_twice"] == 0


@pytest.mark.parametrize(("stop", "code", "lost"), [(signal.SIGTERM, 75, 0), (signal.SIGKILL, -9, 40)])
def test_paid_verdicts_survive_a_stop(sim, armor, stop, code, lost):
    write_step(100)
    sim.configure(latency=0.1)
    process = armor.start(*SCORE, "--concurrency", 8)
    while sim.stats()["billed_calls"] < 80:
        time.sleep(0.02)
    process.send_signal(stop)
    assert process.wait() == code
    assert 0 < len(read_lines("scores.jsonl")) < 100
    assert armor(*SCORE).returncode == 0
    assert [row["n"] for row in read_lines("scores.jsonl")] == list(range(100))
    assert sim.stats()["paid_twice"] <= lost


def test_mistakes_cost_nothing_and_overwrite_nothing(sim, armor):
    write_step(2)
    write_lines("mine.jsonl", [{"id": "q0", "answer": "a"}])
    for arguments, message in [
        ((*SCORE[:4], "responses.jsonl"), "is an input"),
        ((*SCORE[:4], "mine.jsonl"), "no journal"),
        (("score", "responses.jsonl", "rubrics.jsonl", *SCORE[3:]), "Found no rubrics"),
        (("score", "rubrics.jsonl", "mine.jsonl", *SCORE[3:]), "--response-column"),
    ]:
        done = armor(*arguments)
        assert (done.returncode, message in done.stderr) == (2, True), done.stderr
    assert sim.stats()["requests"] == 0
    assert read_lines("mine.jsonl") == [{"id": "q0", "answer": "a"}]


def test_parquet_keeps_its_other_columns(sim, armor):
    write_step(0)
    table = pyarrow.Table.from_pylist([{"id": "r1", "task": "q1", "completion": "a", "price": Decimal("1.50")}])
    pyarrow.parquet.write_table(table, "responses.parquet")
    assert armor("score", "rubrics.jsonl", "responses.parquet", *SCORE[3:], "--response-id-column=task").returncode == 0
    assert read_lines("scores.jsonl")[0]["price"] == "1.50"


def test_healthbench_by_hand():
    tags = Tags(("theme:x",), (("axis:accuracy",), ("axis:accuracy", "level:example"), ("axis:tone",)))

    def scores(*verdicts):
        rulings = tuple(Verdict("c", points, v, "") for points, v in zip((10, -5, -2), verdicts, strict=True))
        return example_scores(Score(0.0, rulings), tags)

    good, bad = scores("PASS", "FAIL", "PASS"), scores("FAIL", "PASS", "FAIL")
    assert good == {"overall": 0.8, "axis:accuracy": 1.0}
    assert bad == {"overall": -0.5, "axis:accuracy": -0.5}
    totals = Totals()
    totals.add(good, tags.example)
    totals.add(bad, ())
    assert totals.summary()["axis:accuracy"] == {"score": 0.25, "clipped_first": 0.5, "examples": 2}
    assert totals.summary()["theme:x"]["score"] == 0.8
    totals.add(bad, ())
    assert totals.summary()["overall"]["score"] == 0


def test_a_healthbench_file_is_scored_per_axis(sim, armor):
    criteria = [{"criterion": f"c{n}", "points": p, "tags": [f"axis:a{n // 2}"]} for n, p in enumerate([5, -9, 4])]
    write_lines("rubrics.jsonl", [{"prompt_id": "h", "prompt": rubric()["messages"], "rubrics": criteria}])
    write_lines("responses.jsonl", [{"prompt_id": "h", "response": f"Answer {n}"} for n in range(20)])
    done = armor(*SCORE)
    rows = read_lines("scores.jsonl")
    assert min(row["healthbench"]["overall"] for row in rows) < 0 == min(row["reward"] for row in rows)
    summary = json.loads(Path("scores.jsonl.run/summary.json").read_text())["healthbench"]
    assert summary["axis:a1"]["score"] == sum(row["verdicts"][2]["verdict"] == "PASS" for row in rows) / 20
    assert "axis:a1" in done.stdout


def test_a_finished_output_outlasts_a_run_without_credit(sim, armor):
    write_step(10)
    armor(*SCORE)
    finished = Path("scores.jsonl").read_bytes()
    sim.configure(credit=0)
    assert armor(*SCORE, "--one-call").returncode == 4
    assert Path("scores.jsonl").read_bytes() == finished


async def test_work_runs_only_so_far_ahead_of_a_row_that_is_not_written(sim, monkeypatch):
    monkeypatch.setattr("armor_async.jobs.score._MOST_UNWRITTEN", 5)
    begun, score, first_may_end = [], Grader.score, asyncio.Event()

    async def held_up(self, item):
        begun.append(item.answer)
        if len(begun) == 1:
            await first_may_end.wait()
        return await score(self, item)

    monkeypatch.setattr(Grader, "score", held_up)
    write_step(30)
    rows = read_responses("responses.jsonl", read_rubrics("rubrics.jsonl"))

    def observe(snapshot):
        if snapshot.done >= 4 and not first_may_end.is_set():
            ahead.append(len(begun))
            first_may_end.set()

    ahead = []
    summary = await score_file(rows, Path("scores.jsonl"), Settings(), observer=observe)
    assert (ahead, summary.scored) == ([5], 30)


def test_a_rubric_s_own_grading_is_used_unless_another_is_named(sim, armor):
    write_step(5)
    write_lines("rubrics.jsonl", (rubric(n) | {"grading": "levels", "one_call": True} for n in range(5)))
    armor(*SCORE)
    armor(*SCORE, "--grading", "verdicts", "--no-one-call")
    assert sim.stats()["billed_by_role"] == {"one_call_level_verifier": 5, "verifier": 20}
    logged = next(read_log(Path("scores.jsonl.run")))
    assert logged.answer in armor("show", "scores.jsonl.run", logged.id).stdout
