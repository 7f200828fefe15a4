import json
import os
import subprocess
import sys

import pytest

from benchmarks.speed.projections import BUILD, FREE, TIER_1, Need, hours
from benchmarks.speed.quota import Case
from tests.support import ROOT

two_cores = pytest.mark.skipif(
    not hasattr(os, "sched_getaffinity") or len(os.sched_getaffinity(0)) < 2, reason="needs Linux and two cores"
)


def run(module, *arguments):
    command = [sys.executable, "-m", f"benchmarks.{module}", *map(str, arguments)]
    done = subprocess.run(command, env=os.environ | {"PYTHONPATH": str(ROOT)}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@two_cores
def test_the_literal_method_pays_more_for_the_same_rubrics_and_the_table_reaches_the_page(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("Before\n<!-- savings -->\nstale\n<!-- /savings -->\nAfter\n")
    run("speed", "savings", "--rows=12", "--page", page)
    lines = page.read_text().splitlines()
    assert (lines[0], lines[-1], "stale" in lines) == ("Before", "After", False)
    calls = [float(line.split("|")[2]) for line in lines if line.endswith("x |")]
    assert calls[0] > calls[1] == calls[2] == calls[3]


@two_cores
def test_a_quota_case_reports_a_share():
    printed = run("speed", "quota", "--rows=3", "--repeats=1", "--jobs=1", "--only", "slots")
    assert 0 < float(printed.strip().splitlines()[-1].split("|")[3].strip(" %")) < 100


def test_a_changing_limit_allows_the_sum_of_its_stretches():
    case = Case("", "", {"rpm": 60}, changes=((10, 30), (20, 120)))
    assert [case.allowed("rpm", seconds) for seconds in (5, 14, 25)] == [5, 12, 25]


@pytest.mark.parametrize(
    ("need", "tier", "expected", "limit"),
    [
        (Need(300_000, 1e6, 1), BUILD, 1, "RPM"),
        (Need(1, 240e6, 1), BUILD, 2, "TPM"),
        (Need(1, 1, 120), TIER_1, 2, "10-minute spend"),
        (Need(500, 1, 1e6), FREE, 500 / 900, "RPM"),
        (Need(1_450, 1, 0), FREE, 48.5, "daily requests"),
        (Need(1, 1, 560), TIER_1, 2 * 720 + 1, "monthly spend"),
    ],
)
def test_projected_hours(need, tier, expected, limit):
    assert hours(need, tier) == (pytest.approx(expected), limit)


def test_the_cost_study_accounts_for_what_the_provider_billed(sim, queries, tmp_path):
    printed = run("cost_study", queries(4), "--out=study", "--rounds", 2)
    total = next(line for line in printed.splitlines() if line.startswith("| All |")).split("|")
    assert float(total[3]) == sim.stats()["billed_calls"] / 4
    assert float(total[6]) == pytest.approx(sim.stats()["dollars"] / 4, abs=1e-6)
    assert "Share still evolving" in (tmp_path / "study" / "cost-study.html").read_text()


@pytest.mark.parametrize(("case", "results"), [("armor-one-evolving", 3), ("armor-one-scoring", 2)])
def test_a_trial_runs_to_its_end_on_the_virtual_clock(case, results, queries, tmp_path):
    run("speed.trial", "armor", case, queries(3))
    ended = json.loads((tmp_path / "trial.json").read_text())["ended"]
    assert (len(ended), min(ended) > 5) == (results, True)
