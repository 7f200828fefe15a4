"""The list that pages share, on rows of its own."""

from pathlib import Path

import pytest
from playwright.sync_api import expect

from armor_async.report.document import assets, document

SCRIPT = """start(async () => {
  listSection("rows", "Rows", {
    rows: await unpack("rows"), columns: ["Id"], cells: (row) => el("span.id", row.id), file: "ids.txt",
    detail: (row) => el("p.story", row.text), orders: new Map([["given", ["As given", () => 0]]]),
    filters: new Map([["all", ["All", () => true]], ["plain", ["Plain", (row) => row.text === "plain"]]]),
  });
});"""
ODD = "a&open=b #?%41+é"


@pytest.fixture
def listed(page, tmp_path):
    rows = [{"id": f"q{n}", "text": "plain"} for n in range(200)]
    rows += [{"id": ODD, "text": "Crème brûlée", "words": "Łódź Straße"}, {"id": "q1\nq2", "text": "two lines"}]
    (tmp_path / "list.html").write_bytes(document("List", assets("list.js") + SCRIPT, {"rows": rows}))
    page.goto((tmp_path / "list.html").as_uri())
    return page


def test_search_ignores_case_and_accents(listed):
    for words in ("CREME", "brulee lodz", "strasse", "cre\u0300me"):
        listed.get_by_label("Search").fill("nothing has this")
        expect(listed.locator("summary")).to_have_count(0)
        listed.get_by_label("Search").fill(words)
        expect(listed.locator("summary")).to_have_text([ODD])


def test_back_closes_a_row_and_leaves_the_list_as_it_was(listed):
    listed.get_by_label("Filter").select_option("plain")
    listed.get_by_text("Show more").press("Enter")
    expect(listed.locator("summary:focus")).to_have_text("q50")
    listed.keyboard.press("Enter")
    expect(listed.locator(".story")).to_be_visible()
    link = listed.url
    listed.go_back()
    expect(listed.locator(".story")).to_be_hidden()
    expect(listed.locator("summary")).to_have_count(100)
    expect(listed.locator("summary:focus")).to_be_in_viewport()
    expect(listed.get_by_label("Filter")).to_have_value("plain")

    listed.goto("about:blank")
    listed.goto(link)
    expect(listed.locator("details[open] summary:focus")).to_have_text("q50")
    expect(listed.locator(".story")).to_be_in_viewport()
    expect(listed.locator(".found")).to_have_text("200 of 202")


def test_any_id_survives_in_an_address_and_a_mistyped_address_shows_the_list(listed):
    listed.get_by_label("Search").fill("creme")
    listed.click("summary")
    expect(listed.locator(".story")).to_be_visible()
    listed.reload()
    expect(listed.locator("details[open] summary")).to_have_text([ODD])
    listed.goto(listed.url.split("?")[0] + "?filter=absent&order=%&open=absent")
    expect(listed.locator(".found")).to_have_text("202 of 202")


def test_ticks_outlast_a_search_and_are_saved_one_a_line(listed):
    listed.get_by_label("Tick q3", exact=True).check()
    listed.get_by_label("Tick q4", exact=True).check()
    for words in ("creme", "two lines"):
        listed.get_by_label("Search").fill(words)
        listed.get_by_text("Tick all found").click()
    listed.get_by_label("Search").fill("")
    listed.get_by_label("Tick q4", exact=True).uncheck()
    expect(listed.get_by_label("Tick q3", exact=True)).to_be_checked()
    with listed.expect_download() as saved:
        listed.get_by_text("Save 2 ticked").click()
    assert Path(saved.value.path()).read_text("utf-8") == f"q3\n{ODD}\n"
    listed.get_by_text("Untick all").click()
    expect(listed.locator(":checked[type=checkbox]")).to_have_count(0)
