"""Every method, from the command line against the simulator."""

import pytest

from armor_async.methods import METHODS
from tests.support import read_lines, rubrics_in


@pytest.mark.parametrize("name", METHODS)
def test_a_method_runs_accounts_for_its_calls_and_replays_them(name, sim, armor, queries):
    sim.configure(refusal_rate=0.02, latency=0.002, latency_spread=1)
    command = ("run", queries(6), "--out", "run", "--method", name)
    done = armor(*command)
    assert done.returncode in (0, 3), done.stderr
    failures, records = read_lines("run/failures.jsonl"), read_lines("run/rubrics.jsonl")
    assert {failure["reason"] for failure in failures} <= {"refused"}
    assert len(records) == 6 - len(failures) >= 4
    for record in records:
        assert record["method"] == name
        assert min(criterion["weight"] for criterion in record["criteria"]) > 0
    billed = sim.stats()["billed_calls"]
    if not failures:
        assert sum(record["usage"]["calls"] for record in records) == billed

    # A lower T makes the method run again on the journal, where only a failed query has calls to make.
    unaffected = {id_: made for id_, made in rubrics_in("run").items() if len(made[1]) < 7}
    assert armor(*command, "--rounds", 6).returncode == done.returncode
    assert {id_: rubrics_in("run")[id_] for id_ in unaffected} == unaffected
    assert sim.stats()["billed_calls"] - billed <= 2 * len(failures)
