import json

import pytest
from playwright.sync_api import expect

from benchmarks.report_screenshot import CHROMIUM, chromium, open_report

MARKUP = '</script><img src="missing.png"><b>needle</b>'


@pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium")
def test_the_page_searches_filters_and_opens_a_query_offline(sim, armor, queries, tmp_path):
    path, out = queries(10), tmp_path / "run"
    with path.open("a") as file:
        file.write(json.dumps({"id": "odd", "prompt": MARKUP}) + "\n" + json.dumps({"id": "blank", "prompt": ""}))
    assert armor("run", path, "--out", out).returncode == 3
    assert armor("report", out).returncode == 0

    complaints, requests = [], []
    with chromium() as browser:
        page = browser.new_page()
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(str(error)))
        page.on("request", lambda request: requests.append(request.url))
        open_report(page, out)
        expect(page.locator("canvas[width]")).to_have_count(8)
        expect(page.locator(".list summary")).to_have_count(12)

        page.get_by_label("Filter").select_option("failed")
        expect(page.locator(".list summary .id")).to_have_text(["blank"])
        page.get_by_label("Filter").select_option("all")
        page.get_by_label("Search").fill("NEEDLE")
        expect(page.locator(".list summary .id")).to_have_text(["odd"])
        page.click(".list summary")
        expect(page.locator(".story .text").first).to_have_text(MARKUP)
        expect(page.locator(".story")).to_contain_text("Round 3")
        expect(page.locator("img")).to_have_count(0)
    assert complaints == []
    assert requests == [(out / "report.html").as_uri()]
