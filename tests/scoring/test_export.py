from pathlib import Path

import pyarrow.parquet
import pytest

from armor_async import QueryReader, Selection
from armor_async.scoring import query_of
from tests.scoring.support import read_lines, rubric, write_lines

TURNS = [("system", "Be brief."), ("user", "Hi \u2028 é"), ("assistant", "Hello"), ("user", '{"Why": 1}?')]
ROWS = [
    rubric(0),
    {
        "id": "007",
        "messages": [{"role": role, "content": content} for role, content in TURNS],
        "criteria": [{"text": "Says why.", "weight": 2.5}, {"text": "Is rude.", "weight": -1}],
    },
]
FILES = [
    "trl.jsonl",
    "trl.parquet",
    "verl.parquet",
    "verl.jsonl",
    "openrlhf.jsonl",
    "healthbench.jsonl",
    "autorubric.json",
]


@pytest.mark.parametrize("name", FILES)
def test_every_export_reads_back(sim, armor, name):
    write_lines("rubrics.jsonl", ROWS)
    assert armor("export", "rubrics.jsonl", "--format", Path(name).stem, "--out", name).returncode == 0
    assert list(QueryReader([name], Selection(from_rubrics=True))) == list(map(query_of, ROWS))
    write_lines("responses.jsonl", [{"id": "007", "response": "Because."}])
    assert armor("score", name, "responses.jsonl", "--out", "scores.jsonl").returncode == 0
    assert [verdict["weight"] for verdict in read_lines("scores.jsonl")[0]["verdicts"]] == [2.5, -1]


def test_a_run_is_exported_and_hardened_again(sim, armor, queries):
    armor("run", queries(3), "--out", "run", "--rounds", 0)
    assert armor("export", "run", "--format", "verl", "--out", "data/train.parquet").returncode == 0
    rows = pyarrow.parquet.read_table("data/train.parquet").to_pylist()
    assert [row["extra_info"]["index"] for row in rows] == [0, 1, 2]
    assert armor("run", "data/train.parquet", "--from-rubrics", "--out", "again").returncode == 0
    first = {row["id"]: row["criteria"] for row in read_lines("run/rubrics.jsonl")}
    assert {row["id"]: row["initial_criteria"] for row in read_lines("again/rubrics.jsonl")} == first


def test_rows_left_out_are_reported(armor):
    write_lines("rubrics.jsonl", [rubric(0), rubric(1, criteria=0)])
    done = armor("export", "rubrics.jsonl", "--format", "trl", "--out", "train.jsonl")
    assert (done.returncode, len(read_lines("train.jsonl"))) == (3, 1)
    assert "line 2" in done.stderr
    assert armor("export", "rubrics.jsonl", "--format", "trl", "--out", "rubrics.jsonl").returncode == 2
    assert armor("export", "rubrics.jsonl", "--format", "trl", "--out", "train.csv").returncode == 2
