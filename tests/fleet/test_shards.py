import json
from contextlib import aclosing
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from armor_async.api import evolve
from armor_async.errors import ConfigError
from armor_async.fleet.merge import merge
from armor_async.formats import QueryReader
from armor_async.formats.input_digest import InputDigest
from armor_async.query import Message, Query
from armor_async.settings import Settings


def slurm(task, first, last, count, step=1):
    values = {"ID": task, "MIN": first, "MAX": last, "COUNT": count, "STEP": step}
    return {f"SLURM_ARRAY_TASK_{name}": str(value) for name, value in values.items()}


def shard_in(monkeypatch, variables, text):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    return Settings.load(shard=text).shard


@pytest.mark.parametrize(
    ("variables", "text", "expected"),
    [
        ({"JOB_COMPLETION_INDEX": "2"}, "auto/8", (2, 8)),
        ({"JOB_COMPLETION_INDEX": "0", "ARMOR_SHARD": "auto/3"}, None, (0, 3)),
        (slurm(0, 0, 7, 8), "auto", (0, 8)),
        (slurm(8, 1, 8, 8), "auto", (7, 8)),
        (slurm(1, 1, 8, 8), "auto/8", (0, 8)),
        (slurm(30, 10, 40, 4, step=10), "auto", (2, 4)),
        (slurm(3, 0, 7, 8), None, None),
        ({"JOB_COMPLETION_INDEX": "2"}, None, None),
        (slurm(3, 0, 7, 8), "1/2", (1, 2)),
    ],
)
def test_the_index_comes_from_the_array_only_when_asked(monkeypatch, variables, text, expected):
    assert shard_in(monkeypatch, variables, text) == expected


@pytest.mark.parametrize(
    ("variables", "text", "cause"),
    [
        ({}, "auto/4", "neither"),
        ({"JOB_COMPLETION_INDEX": "2"}, "auto", "auto/N"),
        ({"JOB_COMPLETION_INDEX": "4"}, "auto/4", "from 0 to N-1"),
        (slurm(3, 3, 3, 1), "auto/8", "whole array"),
        (slurm(5, 1, 7, 3), "auto", "evenly spaced"),
    ],
)
def test_an_unclear_index_is_refused(monkeypatch, variables, text, cause):
    with pytest.raises(ConfigError, match=cause):
        shard_in(monkeypatch, variables, text)


@pytest.mark.parametrize(
    ("first", "second"), [(["--shard=0/2"], ["--shard=0/3"]), (["--shard=0/2"], []), ([], ["--shard=0/2"])]
)
def test_a_folder_is_never_split_a_second_way(sim, armor, queries, first, second):
    command = ("run", queries(6), "--out=run", "--rounds=0")
    assert armor(*command, *first).returncode == 0
    requests, files = sim.stats()["requests"], set(Path("run").rglob("*"))
    refused = armor(*command, *second)
    assert refused.returncode == 2
    assert "would pay again" in refused.stderr
    assert (sim.stats()["requests"], set(Path("run").rglob("*"))) == (requests, files)


def test_of_two_splits_that_start_together_one_is_refused(sim, armor, queries):
    command = ("run", queries(6), "--out=run", "--rounds=0")
    racers = [armor.start(*command, f"--shard=0/{count}") for count in (2, 3)]
    assert sorted(racer.wait() for racer in racers) == [0, 2]
    assert len(list(Path("run/shards").iterdir())) == 1


@pytest.mark.parametrize("from_file", [False, True])
async def test_shards_run_from_python_can_be_merged(sim, queries, from_file):
    path = queries(9)
    for index in range(2):
        rows = QueryReader([str(path)]) if from_file else map(json.loads, path.read_text().splitlines())
        async with aclosing(evolve(rows, "run", Settings(rounds=0, shard=(index, 2)))) as results:
            assert 0 < len([result async for result in results]) < 9
    assert sum(share.rubrics for share in merge(Path("run"))) == sim.stats()["billed_calls"] == 9


@given(st.dictionaries(st.text(), st.text(), min_size=1), st.randoms())
def test_a_census_ignores_order_and_nothing_else(texts, random):
    def input_digest(rows):
        taken = InputDigest()
        for name, text in rows:
            taken.add(Query(name, (Message("user", text),)))
        return taken.to_dict()

    rows = list(texts.items())
    (name, text), *others = random.sample(rows, len(rows))
    assert input_digest([(name, text), *others]) == input_digest(rows)
    assert input_digest([(name, text + "."), *others])["contents"] != input_digest(rows)["contents"]
    assert input_digest([(name + ".", text), *others])["ids"] != input_digest(rows)["ids"]
