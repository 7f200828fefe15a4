"""A run that shows nothing must not look like a good one."""

import pytest

from armor_async.jobs.check import check
from armor_async.methods.armor import ARMOR
from armor_async.methods.evolution import Plan
from armor_async.settings import Settings
from tests.support import Script, status_of

USELESS = [{"verdict": "FAIL", "level": 0}, {"verdict": "PASS", "level": 4}]


@pytest.mark.parametrize("always", USELESS)
def test_a_verifier_that_never_varies_stops_the_run_early(sim, armor, queries, always):
    sim.configure(always=always, latency=0.01)
    result = armor("run", queries(500), "--out", "out", "--concurrency", 20)
    assert (result.returncode, f"verdicts were all {always['verdict']}" in result.stderr) == (2, True)
    assert sim.stats()["billed_calls"] < 2000


@pytest.mark.parametrize("always", [None, *USELESS])
async def test_check_needs_one_pass_and_one_fail(sim, always):
    sim.configure(always=always)
    failed = [role.role for role in (await check(Settings.load())).roles if role.problem]
    assert failed == ["level_verifier"] * bool(always)


@pytest.mark.parametrize(("failed", "warnings"), [(2, []), (3, ["never_attacked"])])
async def test_an_attack_that_fails_most_criteria_tested_nothing(failed, warnings):
    models = Script(
        initializer=[{"criteria": list("ABCD")}],
        attacker=[{"response": "I would rather not.", "defect": "None."}],
        verifier=[{"reason": "", "verdict": "FAIL" if n < failed else "PASS"} for n in range(4)],
    )
    assert (await ARMOR.evolve(models.asker(ARMOR.roles), (), Plan(1, 1))).warnings == warnings


def test_the_summary_counts_what_is_in_the_file_and_names_the_next_command(sim, armor, queries):
    armor("run", queries(8), "--out", "out")
    contents = status_of("out")["contents"]
    printed = armor("run", queries(8), "--out", "out", "--limit", 2).stdout
    assert "rubrics   8 (8 from earlier runs)" in printed
    assert f"changed   {contents['changed']} of 8 rubrics" in printed
    assert (0 < contents["changed"] <= contents["outcomes"]["accepted"], "Next: armor report out" in printed) == (
        True,
        True,
    )
    assert "8 of 8 done" in armor("status", "out").stdout
