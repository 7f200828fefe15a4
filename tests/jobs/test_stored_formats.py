"""What users stored with a release opens in every later one.

format1.tar.xz holds folders that release 0.1.0 left, with simulated replies. If a test here fails because a built-in
prompt changed, keep the old text for format 1, whose folders hold only its digest.
"""

import shutil
import socket
import tarfile
from pathlib import Path

import pytest

from armor_async import Record
from tests.support import ROOT, read_lines, rubrics_in, status_of

# What the release paid for the four queries.
CALLS = 109


@pytest.fixture(autouse=True)
def _folders(tmp_path):
    with tarfile.open(Path(__file__).with_name("format1.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")


def test_looking_at_a_folder_changes_nothing_in_it(armor):
    folder = shutil.copytree(ROOT / "examples/model-written-run", Path("old"))
    journal = (folder / "journal.sqlite").read_bytes()
    records = [Record.from_json(line) for line in (folder / "rubrics.jsonl").read_bytes().splitlines()]
    assert [(record.grading, record.version) for record in records] == [("verdicts", 1)] * 8
    assert "accepted" in armor("show", folder, "discount").stdout
    assert [armor(command, folder).returncode for command in ("status", "report")] == [0, 0]
    assert (folder / "journal.sqlite").read_bytes() == journal


def test_real_replies_are_replayed_with_no_model_to_ask(armor, monkeypatch):
    folder = shutil.copytree(ROOT / "examples/model-written-run", "old")
    monkeypatch.setenv("ARMOR_OUTAGE_LIMIT", "1")
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        model = f"compatible:model-written@http://127.0.0.1:{unanswered.getsockname()[1]}/v1"
        result = armor("run", ROOT / "examples/queries.jsonl", "--out", folder, "--model", model, "--rounds", 3)
    assert result.returncode == 0, result.stderr
    assert status_of(folder)["calls"] == 0 < status_of(folder)["replayed"]


@pytest.mark.parametrize(("folder", "flags"), [("finished", ()), ("guarded", ("--limit", 2))])
def test_a_finished_run_keeps_its_lines_and_its_replies(sim, armor, folder, flags):
    lines, spend = Path(folder, "rubrics.jsonl").read_bytes(), status_of(folder)["spend"]
    assert armor("run", "queries.jsonl", "--out", folder, *flags).returncode == 0
    assert (Path(folder, "rubrics.jsonl").read_bytes(), status_of(folder)["spend"]) == (lines, pytest.approx(spend))
    assert armor("run", "queries.jsonl", "--out", folder, "--patience", 2, *flags).returncode == 0
    assert sim.stats()["requests"] == 0 < status_of(folder)["replayed"]


@pytest.mark.parametrize("folder", ["killed", "served"])
def test_a_half_done_run_pays_only_for_the_rest(sim, armor, folder):
    assert armor("run", "queries.jsonl", "--out", folder).returncode == 0
    assert rubrics_in(folder) == rubrics_in("finished")
    assert status_of(folder)["replayed"] > 10
    scored = 2 * (folder == "served")
    assert status_of(folder)["spend"]["calls"] == CALLS + scored


def test_shards_go_on_and_merge(sim, armor):
    assert armor("run", "queries.jsonl", "--out", "sharded", "--shard", "0/2").returncode == 0
    assert armor("merge", "sharded").returncode == 0
    assert (rubrics_in("sharded"), sim.stats()["requests"]) == (rubrics_in("finished"), 0)


def test_scores_and_evals_are_computed_again_for_nothing(sim, armor):
    rewards, graded = [row["reward"] for row in read_lines("scored.jsonl")], read_lines("evaluated/pairs.jsonl")
    assert armor("score", "finished", "responses.jsonl", "--out", "scored.jsonl").returncode == 0
    assert armor("eval", "pairs.jsonl", "--out", "evaluated").returncode == 0
    assert [row["reward"] for row in read_lines("scored.jsonl")] == rewards
    assert (read_lines("evaluated/pairs.jsonl"), sim.stats()["requests"]) == (graded, 0)


def test_failures_are_kept_until_they_are_tried_again(sim, armor):
    assert "server_error" in armor("show", "failed", "q1").stdout
    assert armor("run", "queries.jsonl", "--out", "failed").returncode == 0
    assert (read_lines("failed/failures.jsonl"), {r["max_rounds"] for r in read_lines("failed/rubrics.jsonl")}) == (
        [],
        {1},
    )


def test_a_query_that_is_now_read_more_fully_keeps_its_rubric_until_redone(sim, armor):
    before = rubrics_in("reread")
    assert "--redo-warning changed_query" in armor("run", "system.jsonl", "--out", "reread").stdout
    assert (rubrics_in("reread"), sim.stats()["requests"]) == (before, 0)
    assert armor("run", "system.jsonl", "--out", "reread", "--redo-warning", "changed_query").returncode == 0
    (record,) = read_lines("reread/rubrics.jsonl")
    assert (record["origin"], record["messages"][0]["role"]) == ("redone", "system")
    assert "changed_query" not in record["warnings"]
