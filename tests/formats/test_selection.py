import subprocess
import sys

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from armor_async.errors import ConfigError
from armor_async.formats import QueryReader, Selection

ROWS = [{"prompt": f"Query {number % 150}"} for number in range(200)]
rows = st.fixed_dictionaries(
    {"id": st.sampled_from(["a", "a#2", "a#2#2", "b", None]), "prompt": st.sampled_from(["x", "y", "z", ""])}
)
size = st.none() | st.integers(1, 12)


@settings(derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(rows, min_size=1, max_size=15), size, size, st.booleans(), st.integers(1, 4))
def test_shards_partition_what_one_process_selects(save, read, rows, limit, sample, dedupe, shards):
    path, options = save(rows), {"limit": limit, "sample": sample, "dedupe": dedupe}
    everything, selected = read(path), read(path, **options)
    assert len({item.id for item in everything}) == len(rows)
    assert selected == [item for item in everything if item in selected]
    parts = [item for index in range(shards) for item in read(path, shard=(index, shards), **options)]
    assert sorted(parts, key=everything.index) == selected


def test_repeats_are_renamed_and_duplicates_dropped(save):
    path = save([{"id": "a", "prompt": text} for text in "xyxz"])
    reader = QueryReader([path], Selection(dedupe=True))
    assert [query.id for query in reader] == ["a", "a#2", "a#4"]
    assert (reader.renamed, reader.dropped) == (2, 1)


def test_samples_are_nested_and_seeded(save, read):
    path = save(ROWS)
    small, large = read(path, sample=50), read(path, sample=100)
    assert (len(small), len(large)) == (50, 100)
    assert set(small) < set(large)
    assert small != read(path, sample=50, seed=1)


def test_ids_do_not_move_with_the_file(save, read):
    before = read(save([*ROWS[:5], {"prompt": ""}, 7]))
    after = read(save([{"prompt": "New"}, *ROWS[:5], {"prompt": ""}, 7], "renamed.jsonl"))
    assert [item.id for item in before] == [item.id for item in after[1:]]


def test_count_follows_the_selection(save):
    selections = [Selection(), Selection(limit=7), Selection(sample=500), Selection(shard=(1, 4))]
    assert [QueryReader([save(ROWS)], selection).count() for selection in selections] == [200, 7, 200, 200]


@pytest.mark.parametrize("options", [{"limit": 0}, {"sample": -1}, {"shard": (2, 2)}, {"negative_weights": "flip"}])
def test_a_selection_that_makes_no_sense_is_refused(options):
    with pytest.raises(ConfigError):
        Selection(**options)


def test_jsonl_needs_no_heavy_library(save):
    script = "import sys, armor_async.formats as i; list(i.QueryReader(sys.argv[1:])); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script, save(ROWS)], text=True).split()
    assert {"pyarrow", "fsspec"}.isdisjoint(modules)
