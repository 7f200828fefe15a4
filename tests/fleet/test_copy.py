from pathlib import Path

import pytest
from fsspec.implementations.memory import MemoryFileSystem

from armor_async.errors import ConfigError
from armor_async.fleet.destination import Destination
from armor_async.store.folder import RunFolder

OUTPUT = {"rubrics.jsonl", "failures.jsonl", "run.json"}


@pytest.mark.parametrize(("shard", "below"), [([], ""), (["--shard=1/2"], "shards/1-of-2")])
def test_finished_output_is_copied_without_the_journal(sim, armor, queries, tmp_path, shard, below):
    result = armor("run", queries(6), "--out=run", "--rounds=0", f"--copy-to=file://{tmp_path}/copy", *shard)
    assert result.returncode == 0
    copied = {path.name: path.read_bytes() for path in Path("copy", below).iterdir()}
    assert copied == {name: Path("run", below, name).read_bytes() for name in OUTPUT}


@pytest.mark.parametrize("url", ["queries.jsonl/below", "nosuch://bucket", "run", "memory://me:hunter/22@host/path"])
def test_a_bad_destination_is_refused_before_any_call(sim, armor, queries, url):
    result = armor("run", queries(2), "--out=run", f"--copy-to={url}")
    assert (result.returncode, sim.stats()["requests"]) == (2, 0)
    assert "hunter" not in result.stderr


def test_a_failed_copy_exits_75_and_is_repeated_for_free(sim, armor, queries):
    command = ("run", queries(4), "--out=run", "--rounds=0", "--copy-to=copy")
    (obstacle := Path("copy/.rubrics.jsonl.new/.rubrics.jsonl.new")).mkdir(parents=True)
    failed = armor(*command)
    assert failed.returncode == 75
    assert "The output is safe" in failed.stderr
    obstacle.rmdir()
    obstacle.parent.rmdir()
    assert armor(*command).returncode == 0
    assert len(Path("copy/rubrics.jsonl").read_text().splitlines()) == sim.stats()["requests"] == 4


def test_a_stopped_run_copies_nothing(sim, armor, queries):
    assert armor("run", queries(4), "--out=run", "--max-cost=0.000001", "--copy-to=copy").returncode == 4
    assert not list(Path("copy").iterdir())


def test_a_store_s_error_shows_no_credentials(monkeypatch):
    def refuse(*_):
        raise OSError("bad secret s3cr3t-value at https://store.invalid/b?Signature=abcdef")

    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "s3cr3t-value")
    monkeypatch.setattr(MemoryFileSystem, "pipe_file", refuse)
    with pytest.raises(ConfigError, match="bad secret") as refusal:
        Destination("memory://bucket", RunFolder(Path("run")))
    assert "s3cr3t" not in str(refusal.value)
    assert "abcdef" not in str(refusal.value)
