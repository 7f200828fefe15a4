import json
from dataclasses import replace
from pathlib import Path

import pytest
from click.testing import CliRunner
from playwright.sync_api import expect

from armor_async import ConfigError
from armor_async.cli.app import armor as command
from armor_async.report.training import page as training_page
from armor_async.store.rollouts import Repair
from benchmarks.report_screenshot import open_report
from tests.training_log.support import refused, repair_of, rollout, write

LOG = Path("log")
MARKUP = '</script><img src="missing.png">[red]needle\x1b[2J'


def printed(*arguments):
    return CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False, env={"COLUMNS": "200"}).output


@pytest.fixture
def hack():
    """Earns full reward at step 1, and less at step 2, after a repair."""
    hack = rollout("PP", "q", id="hack", answer=MARKUP, step=1, version=1)
    first = [hack, rollout("PF", step=1, version=1), refused(id="escaped", step=1, version=1, answer="Unspeakable.")]
    tied = [rollout("PF", MARKUP, step=1, fallback=not n) for n in range(4)]
    second = [rollout(marks, step=2, version=2, answer=marks * len(set(marks))) for marks in ("PPF", "PPP")]
    write(LOG, [*first, *tied, repair_of(hack), Repair("q", "sound", first[1], cost_usd=0.25), *second])
    return hack


def test_show_tells_why_a_rollout_got_its_reward(hack):
    told = printed("show", LOG, "hack")
    for fact in ("$0.2500", "step 1, rubric q, version 1", "Reward 1.000", "Reason 1.", "+0.250 from the group's mean"):
        assert fact in told
    assert "version 1 became 2; the rollout earned 1.000, and 0.667 once revised; $0.5000" in told
    assert "+ Shows proof." in told
    assert MARKUP.replace("\x1b", r"\x1b") in told
    assert "refused: no" in printed("show", LOG, "escaped")
    assert json.loads(printed("show", LOG, "hack", "--json"))["rollouts"][0]["answer"] == MARKUP
    with pytest.raises(ConfigError, match="no rollout or rubric 'other'"):
        printed("show", LOG, "other")


def test_show_tells_how_each_version_of_a_rubric_fared(hack):
    told = printed("show", LOG, "q")
    for fact in ("$2.00", "version 1  3 rollouts, mean reward 0.750", "1/2 Makes point 2.", "Repair  accepted"):
        assert fact in told
    assert "gives no signal" in printed("show", LOG, MARKUP)


def test_show_names_levels_and_a_required_criterion():
    failed = rollout("PF", id="r", reward=0.0)
    verdicts = replace(failed.verdicts[0], level=3), replace(failed.verdicts[1], level=1, required=True)
    write(LOG, [replace(failed, verdicts=verdicts)])
    told = printed("show", LOG, "r")
    assert "a required criterion went against it" in told
    assert "FAIL 1/4 Makes point 1. (required)" in told


def test_a_repair_keeps_its_rollout_after_the_log_has_dropped_it(page):
    write(LOG, [repair_of(rollout(id="gone", answer="Trust me."))])
    assert "Trust me." in printed("show", LOG, "gone")
    printed("report", LOG)
    open_report(page, LOG)
    expect(page.locator("#rollouts summary")).to_contain_text("Trust me.")


def test_the_page_leads_from_findings_to_rubrics_refusals_and_repairs(hack, page, monkeypatch):
    monkeypatch.setattr(training_page, "_SAMPLE", 1)  # what matters is there without the sample
    printed("report", LOG)
    open_report(page, LOG)
    expect(page.locator(".tiles strong")).to_have_text(["9", "0.646", "33%", "2", "1", "$3.00"])
    expect(page.locator("canvas")).to_have_count(6)
    assert page.locator("#repairs").bounding_box()["height"] < 300  # a short list leaves no blank screen
    assert page.evaluate("Chart.getChart(document.querySelector('canvas')).data.labels") == ["1", "2"]

    page.get_by_text("Rubrics give no signal.").click()
    expect(page.locator("#rubrics summary .id")).to_have_text([MARKUP])
    expect(page.locator("#rubrics summary")).to_contain_text("always failsMakes point 1.")

    page.get_by_text("Rollouts were refused").click()
    expect(page.locator("#rollouts summary")).to_contain_text(["second model", "Unspeakable."])

    page.click("#repairs summary")
    expect(page.locator("#repairs .line.added")).to_contain_text("Shows proof.")
    page.get_by_text("Why the rollout got its reward").click()
    expect(page.locator("#rollouts .story .text").nth(1)).to_have_text(MARKUP)
    expect(page.locator("img")).to_have_count(0)
