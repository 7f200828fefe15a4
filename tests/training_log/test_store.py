import pickle
import shutil
import subprocess
import sys
import threading
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from armor_async import ConfigError
from armor_async.store import rollout_log
from armor_async.store.rollout_log import RolloutLog
from armor_async.store.rollouts import Dropped, Repair, Rollout, Unreadable, read_log
from tests.support import ROOT
from tests.training_log.support import refused, repair_of, rollout, write

LOG = Path("log")


def files():
    return sorted(LOG.glob("rollout-log/2*.jsonl"))


def count_and_cost(entries):
    entries = [entry for entry in entries if not isinstance(entry, Repair)]
    return sum(getattr(entry, "rollouts", 1) for entry in entries), sum(entry.cost_usd for entry in entries)


@settings(max_examples=30)
@given(st.text(), st.text(), st.text(min_size=1))
def test_any_text_comes_back_as_it_was_and_is_found_by_name(answer, name, rollout_id):
    first = rollout("PF", name, answer=answer, id=rollout_id, step=3, version=1, fallback=True, cost_usd=None)
    first = replace(first, verdicts=(replace(first.verdicts[0], level=3, required=True, reason=answer),))
    other = refused(f"{name}{rollout_id}+", id=f"{name}{rollout_id}-")
    with TemporaryDirectory() as folder:
        write(folder, entries := [first, other, repair_of(first)])
        assert list(read_log(Path(folder))) == entries
        assert list(read_log(Path(folder), [name])) == list(read_log(Path(folder), [rollout_id])) == entries[::2]


def test_a_file_cut_anywhere_keeps_its_whole_lines():
    write(LOG, entries := [rollout(), rollout(name="other")])
    (path,) = files()
    whole = path.read_bytes()
    for size in range(0, len(whole), 7):
        path.write_bytes(whole[:size])
        found = list(read_log(LOG))
        assert found == entries[: len(found)]
        assert len(found) >= sum(b'"rollout"' in line for line in whole[:size].split(b"\n")[:-1])


def test_a_damaged_line_is_named_and_a_newer_format_refused():
    write(LOG, [kept := rollout()])
    (path,) = files()
    path.write_bytes(b'junk\n[]\n{"kind":"rollout"}\n\n' + path.read_bytes().replace(b"\n", b"\r\n"))
    assert list(read_log(LOG)) == [*(Unreadable(f"{path.name}, line {n}") for n in (1, 2, 3)), kept]
    path.write_text('{"kind":"format","version":99}\n')
    with pytest.raises(ConfigError, match="newer"):
        list(read_log(LOG))


def test_processes_share_a_log_and_neither_a_kill_nor_an_exit_loses_it():
    script = f"""
import sys; sys.path.insert(0, {str(ROOT)!r})
from tests.training_log.support import RolloutLog, rollout
log = RolloutLog("log")
for n in range(500):
    log.add(rollout(id=f"{{sys.argv[1]}}-{{n}}"))
print(flush=True)
sys.stdin.read()
log.add(rollout(id=f"{{sys.argv[1]}}-last"))
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        subprocess.Popen([sys.executable, "-c", script, "killed"], **pipes) as killed,
        subprocess.Popen([sys.executable, "-c", script, "ended"], **pipes),
    ):
        killed.stdout.readline()
        time.sleep(1)
        killed.kill()
    names = [f"{name}-{n}" for name in ("killed", "ended") for n in range(500)]
    assert sorted(entry.id for entry in read_log(LOG)) == sorted([*names, "ended-last"])


def test_a_bound_drops_the_oldest_of_all_writers_and_keeps_cost_and_repairs():
    repair = repair_of(hack := rollout())
    idle = write(LOG, [hack, repair, Repair("q", "sound", hack, cost_usd=2.0)], max_mb=0.1)
    (foreign := LOG / "rollout-log" / "mine.jsonl").write_text("{}\n")
    others = [pickle.loads(pickle.dumps(idle)) for _ in range(4)]
    for number in range(1000):
        others[number % 4].add(rollout())
    for log in others:
        log.flush()
    idle.add(last := rollout())  # its own file is gone by now
    idle.flush()
    entries = list(read_log(LOG))
    assert 0.05 < sum(path.stat().st_size for path in files()) / 2**20 <= 0.1
    assert count_and_cost(entries) == (1002, 1002 * 0.25)
    assert (hack in entries, last in entries, foreign.exists()) == (False, True, True)
    assert [entry for entry in entries if isinstance(entry, Repair)] == [repair]
    assert sum(entry.repair_cost_usd for entry in entries if isinstance(entry, Dropped)) == 2.0


def test_a_failing_disk_is_reported_and_logging_resumes(capsys):
    log = write(LOG, [rollout()])
    shutil.rmtree(LOG)
    LOG.write_text("in the way")
    log.add(rollout())
    log.flush()
    assert '"entries_lost": 1' in capsys.readouterr().err
    with pytest.raises(ConfigError, match="Cannot keep a log"):
        RolloutLog.create(LOG)
    LOG.unlink()
    log.add(rollout(answer="\ud800"))
    log.add(later := rollout())
    log.flush()
    assert list(read_log(LOG)) == [later]


def test_a_hanging_disk_holds_up_nobody_and_fills_no_memory(monkeypatch):
    stuck, released, append = threading.Event(), threading.Event(), rollout_log._File.append
    monkeypatch.setattr(rollout_log, "_MOST_WAITING", 5)
    monkeypatch.setattr(rollout_log._File, "append", lambda *given: (stuck.set(), released.wait(), append(*given))[2])
    log = RolloutLog(LOG)
    log.add(rollout())
    stuck.wait()
    for _ in range(50):
        log.add(rollout())
    released.set()
    log.flush()
    assert [type(entry) for entry in read_log(LOG)] == [Rollout] * 6
