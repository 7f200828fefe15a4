import asyncio
import json
import shutil
from pathlib import Path

import pytest

from armor_async.errors import ConfigError, OutOfBudget
from armor_async.fleet.merge import merge
from armor_async.formats import QueryReader, Selection
from armor_async.jobs.generate import generate
from armor_async.settings import Settings
from armor_async.store.folder import RunFolder
from armor_async.store.locks import holding
from benchmarks.batch import rubrics_in

RUN = Path("run")
LAST = RunFolder(RUN, (1, 2))


def run_shard(path, index, count=2, limit=None, **settings):
    reader = QueryReader([str(path)], Selection(limit=limit))
    asyncio.run(generate(reader, RUN, Settings(shard=(index, count), **{"rounds": 0} | settings)))


@pytest.fixture
def finished(sim, queries):
    path = queries(12)
    for index in range(2):
        run_shard(path, index)
    return path


def test_merged_shards_equal_one_process_and_account_for_every_row(sim, armor, queries):
    path = queries(20)
    path.write_text(path.read_text() + '{"id": "q3", "prompt": "Again, \\u2028 3."}\n{"id": "blank", "prompt": ""}\n')
    shards = [armor.start("run", path, "--out=run", f"--shard={i}/3", "--allow-failures") for i in range(3)]
    assert armor("run", path, "--out=single").returncode == 3
    assert [shard.wait() for shard in shards] == [0, 0, 0]
    for journal in RUN.rglob("journal.sqlite"):
        journal.write_text("never opened")
    merged = armor("merge", "run", "--copy-to=copy")
    assert merged.returncode == 3
    assert "All 22 selected rows are accounted for: 21 rubrics and 1 failures" in merged.stdout
    assert rubrics_in(RUN) == rubrics_in(Path("single")) == rubrics_in(Path("copy"))
    assert (RUN / "failures.jsonl").read_text() == Path("single/failures.jsonl").read_text()
    assert json.loads((RUN / "run.json").read_text())["merged"]["rows"] == 22
    assert armor("merge", "run").stdout in merged.stdout


def test_empty_shards_merge(sim, queries):
    for index in range(3):
        run_shard(queries(1), index, 3)
    assert sorted(share.rows for share in merge(RUN)) == [0, 0, 1]


def test_a_folder_without_shards_is_refused():
    with pytest.raises(ConfigError, match="no shards"):
        merge(RUN)
    assert not RUN.exists()


def test_a_missing_shard_is_refused(finished):
    shutil.rmtree(LAST.path)
    with pytest.raises(ConfigError, match="missing: 1"):
        merge(RUN)


def test_a_running_shard_is_refused(finished):
    with holding(LAST.lock), pytest.raises(ConfigError, match="running: 1"):
        merge(RUN)


def test_a_shard_that_finished_once_and_then_stopped_is_refused(finished):
    with pytest.raises(OutOfBudget):
        run_shard(finished, 1, rounds=2, max_cost=1e-6)
    with pytest.raises(ConfigError, match="stopped: 1"):
        merge(RUN)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"rounds": 1}, "rounds was 0, now 1"),
        ({"model": "openai:gpt-4.1-mini"}, "initializer's model"),
        ({"prompts": Path("edited")}, "initializer's prompt"),
        ({"limit": 11}, "12 rows, now 11"),
        ({"path": "reworded.jsonl"}, "other contents"),
        ({"path": "renamed.jsonl"}, "other ids"),
    ],
)
def test_shards_that_were_run_differently_are_refused(sim, queries, change, cause):
    path = queries(12)
    Path("reworded.jsonl").write_text(path.read_text().replace("number 4", "number four"))
    Path("renamed.jsonl").write_text(path.read_text().replace("q4", "q40"))
    Path("edited").mkdir()
    prompt = Path(__file__).parents[2] / "prompts" / "plus_initializer.md"
    Path("edited/plus_initializer.md").write_text("Be brief.\n" + prompt.read_text())
    run_shard(path, 0)
    run_shard(**{"path": path, "index": 1} | change)
    with pytest.raises(ConfigError, match=cause):
        merge(RUN)
    assert not (RUN / "rubrics.jsonl").exists()


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda lines: lines[1:], "accounts for"),
        (lambda lines: [lines[1], *lines[1:]], "repeats the id"),
        (lambda lines: [*lines[:-1], lines[-1][:50]], "damaged at line"),
    ],
)
def test_damage_leaves_the_last_merge_and_is_mended_for_free(sim, finished, damage, cause):
    merge(RUN)
    before, calls = (RUN / "rubrics.jsonl").read_bytes(), sim.stats()["requests"]
    LAST.rubrics.write_bytes(b"".join(damage(LAST.rubrics.read_bytes().splitlines(keepends=True))))
    with pytest.raises(ConfigError, match=cause):
        merge(RUN)
    assert (RUN / "rubrics.jsonl").read_bytes() == before
    run_shard(finished, 1)
    assert sum(share.rubrics for share in merge(RUN)) == 12
    assert sim.stats()["requests"] == calls


def test_only_the_latest_selection_is_merged(finished):
    for index in range(2):
        run_shard(finished, index, limit=5)
    assert sum(share.unselected for share in merge(RUN)) == 7
    assert [json.loads(rubric)[0] for rubric in rubrics_in(RUN)] == ["q0", "q1", "q2", "q3", "q4"]


def test_a_file_from_elsewhere_is_not_overwritten(finished):
    (RUN / "rubrics.jsonl").write_text("mine")
    with pytest.raises(ConfigError, match="would be overwritten"):
        merge(RUN)
    assert (RUN / "rubrics.jsonl").read_text() == "mine"


def test_an_edit_of_the_merged_file_is_not_overwritten(finished):
    merge(RUN)
    edited = (RUN / "rubrics.jsonl").read_text().replace('"weight":1', '"weight":2', 1)
    (RUN / "rubrics.jsonl").write_text(edited)
    with pytest.raises(ConfigError, match="was edited"):
        merge(RUN)
    assert (RUN / "rubrics.jsonl").read_text() == edited
