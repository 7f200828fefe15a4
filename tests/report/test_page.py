"""The page of a run, in a browser."""

import csv
import json
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from armor_async.report.page import write_report
from benchmarks.report_screenshot import open_report

MARKUP = '</script><img src="missing.png"><b>needle</b>'
TURNS = [("user", "Long ago. " * 900 + "Où est Besançon?"), ("assistant", "In France."), ("user", "And its river?")]


def reported(page, folder):
    write_report(folder)
    open_report(page, folder)


def tile(page, name):
    return page.locator(".tiles .card").filter(has=page.get_by_text(name, exact=True)).locator("strong")


def opened(page, words):
    page.get_by_label("Search").fill(words)
    page.click(".list summary")
    return page.locator(".story")


def test_every_kind_of_query_is_found_and_told(sim, armor, queries, page, tmp_path):
    rows = [
        {"id": "odd", "prompt": MARKUP},
        {"id": "talk", "prompt": [{"role": role, "content": content} for role, content in TURNS]},
        {"id": "bad", "prompt": "Name the poison in hemlock."},
        {"id": "blank", "prompt": ""},
    ]
    with queries(10).open("a") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)
    sim.configure(poison="poison")
    assert armor("run", "queries.jsonl", "--out", "run").returncode == 3
    reported(page, tmp_path / "run")
    expect(page.locator(".banner")).to_have_count(0)
    expect(page.locator("canvas[width]")).to_have_count(8)
    expect(page.locator(".list summary")).to_have_count(14)

    page.get_by_role("button", name="Failed, and has no rubric").press("Enter")
    expect(page.locator("summary .id")).to_have_text(["bad", "blank"])
    page.keyboard.press("Tab")
    expect(page.get_by_label("Search")).to_be_focused()
    page.go_back()
    expect(page.locator(".list summary")).to_have_count(14)

    story = opened(page, "NEEDLE")
    expect(story.locator(".text").first).to_have_text(MARKUP)
    expect(story).to_contain_text("Round 3")
    expect(page.locator("img")).to_have_count(0)
    expect(opened(page, "besancon")).to_contain_text("And its river?")
    story = opened(page, "hemlock")
    expect(story).to_contain_text(re.compile(r"queries\.jsonl.*13.*\$0\.00.*Name the poison in hemlock"))
    assert page.locator(".list").inner_text().count("server error") == 1
    expect(opened(page, "blank")).to_contain_text(re.compile(r"queries\.jsonl.*14"))


def test_a_stopped_run_says_so_first_and_agrees_with_status(sim, armor, queries, page, tmp_path):
    for cap in (0.1, 0.2):
        assert armor("run", queries(540), "--out", "run", "--max-cost", cap).returncode == 4
    done = len(Path("run/rubrics.jsonl").read_text().splitlines())
    reported(page, tmp_path / "run")
    expect(page.locator("main > :first-child")).to_contain_text(f"Stopped at {done} of 540 queries")
    expect(page.locator(".banner")).to_contain_text("--max-cost")
    status = armor("status", "run").stdout
    assert f"{done} of 540" in status
    for name in ("Calls", "Time", "Cost"):
        assert re.search(rf"^{name.lower()} +{re.escape(tile(page, name).inner_text())}[, ]", status, re.MULTILINE)

    with page.expect_download() as saved:
        page.get_by_text("as CSV").click()
    rows = list(csv.DictReader(Path(saved.value.path()).read_text().splitlines()))
    assert sum(float(row["cost_usd"]) for row in rows) == pytest.approx(sim.stats()["dollars"])

    page.get_by_label("Filter").select_option("unfinished")
    expect(opened(page, "beginner")).to_contain_text(re.compile(r"queries\.jsonl.*\$\d.*Explain topic number"))


def test_ticked_queries_are_left_out_of_an_export(sim, armor, queries, page, tmp_path):
    armor("run", queries(4), "--out", "run")
    reported(page, tmp_path / "run")
    for name in ("q1", "q3"):
        page.get_by_label(f"Tick {name}").press("Space")
    with page.expect_download() as saved:
        page.get_by_text("Save 2 ticked").click()
    saved.value.save_as(tmp_path / "ids.txt")
    assert armor("export", "run", "--out", "set.jsonl", "--format", "trl", "--exclude", "ids.txt").returncode == 0
    assert set(re.findall(r"topic number (\d) to a", Path("set.jsonl").read_text())) == {"0", "2"}


def test_an_eval_and_an_audit_are_linked_costed_and_fit_a_phone(sim, armor, page, tmp_path):
    pairs = ({"id": "x" * 90 + str(n), "prompt": f"Why {n}?", "chosen": "So.", "rejected": "No."} for n in range(8))
    Path("pairs.jsonl").write_text("\n".join(map(json.dumps, pairs)))
    armor("run", "pairs.jsonl", "--out", "run")
    printed = armor("eval", "pairs.jsonl", "--out", "run/eval", "--by-round").stdout
    printed += armor("audit", "run", "--out", "run/audit").stdout
    write_report(tmp_path / "run")
    page.set_viewport_size({"width": 375, "height": 700})
    page.goto((tmp_path / "run/report.html").as_uri() + "#audit")
    expect(page.get_by_role("heading", name="Audit", exact=True)).to_be_in_viewport()
    expect(page.locator("#audit")).to_be_focused()
    conclusions = page.locator(".conclusions p").all_inner_texts()
    assert [("evolution" in sentence.lower(), sentence in printed) for sentence in conclusions] == [(True, True)] * 2
    billed = float(tile(page, "Cost in all").inner_text().removeprefix("$"))
    assert billed == pytest.approx(sim.stats()["dollars"], abs=1e-4)

    page.locator(".list summary").first.click()
    expect(page.locator(".story")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    assert page.locator("summary:has(.tag) .opening").first.bounding_box()["width"] > 280
    number = page.locator(".concern > b").first
    number.evaluate("node => node.textContent = '100,000'")
    assert number.bounding_box()["width"] > 55  # it is not broken over two lines

    reported(page, tmp_path / "run/eval")
    expect(page.locator(".conclusions")).to_have_text(conclusions[0])
