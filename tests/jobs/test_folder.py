"""A folder loses nothing: not an edit, a finished rubric, its settings or the count of what was spent."""

import json
import shutil
import sqlite3
from contextlib import closing
from hashlib import sha256
from pathlib import Path

import pandas as pd
import pytest

from armor_async import ConfigError, OutOfBudget, QueryReader, Selection, Settings, evolve
from armor_async.jobs.generate import generate
from armor_async.jobs.intake import Redo
from armor_async.store.folder import RunFolder
from armor_async.store.ledger import Entry
from armor_async.store.opening import reading, writing
from tests.support import ROOT, read_lines, rubrics_in, status_of

OUT = Path("out")
RUBRICS = OUT / "rubrics.jsonl"


async def run(path, selection=None, redo=None, **settings):
    return await generate(QueryReader([str(path)], selection), OUT, Settings.load(**settings), redo=redo)


def records():
    return {record["id"]: record for record in read_lines(RUBRICS)}


def origins(name):
    with reading(RunFolder(OUT)) as journal:
        return [version.origin for version in journal.versions(journal.find(name).number)]


def save(rows, **options):
    RUBRICS.write_text("".join(json.dumps(row) + "\n" for row in rows), **options)


async def test_a_command_that_names_nothing_goes_on_as_the_folder_began(sim, queries, monkeypatch, tmp_path):
    named = {"method": "guarded", "rounds": 1, "one_call": True, "generator": "anthropic:claude-haiku-5-5", "seed": 3}
    await run(queries(2), **named)
    began = json.loads((OUT / "run.json").read_text())
    upgraded = shutil.copytree(ROOT / "prompts", tmp_path / "upgraded")
    for prompt in upgraded.iterdir():
        prompt.write_text(f"Reworded. {prompt.read_text()}")
    monkeypatch.setattr("armor_async.roles.prompts.BUILT_IN", upgraded)
    assert (await run(queries(3))).reused == 2
    assert json.loads((OUT / "run.json").read_text()) == began


async def test_a_model_at_its_own_address_must_be_named_again(sim, queries):
    await run(queries(1), model=f"openai:gpt-6-luna@{sim.env['OPENAI_BASE_URL']}", rounds=0)
    with pytest.raises(ConfigError, match="Name it again"):
        await run(queries(1))


async def test_rewording_in_code_costs_nothing(sim, queries, monkeypatch):
    await run(queries(5), rounds=3)
    paid = sim.stats()["requests"]
    monkeypatch.setattr("armor_async.methods.memory._result", lambda past: "Told in other words.")
    assert (await run(queries(5), rounds=2)).replayed
    assert sim.stats()["requests"] == paid


@pytest.mark.parametrize(
    ("settings", "keys"),
    [
        ({"method": "armor"}, "288b175fab25fa0e"),
        ({"method": "armor-plus"}, "892e78c30da43f64"),
        ({"method": "armor-plus", "one_call": True}, "f22f1f522b20caec"),
    ],
)
async def test_the_keys_of_saved_replies_stay_as_released(sim, queries, settings, keys):
    """If this fails, stored folders would pay again, unless the cause is a prompt file or a simulated reply."""
    await run(queries(12), **settings)
    with reading(RunFolder(OUT)) as journal:
        entries = [entry for saved in journal.queries() for entry in journal.entries(saved.number)]
    assert len({entry.role for entry in entries}) == 6
    assert sha256(b"".join(sorted(entry.key for entry in entries))).hexdigest()[:16] == keys


async def test_an_edited_line_becomes_a_version_that_only_a_redo_replaces(sim, queries):
    await run(queries(3), rounds=1)
    rows = records()
    first = dict(rows["q1"])
    rows["q1"] |= {"criteria": ["Is mine.", {"text": "Is kind.", "weight": 2}], "note": "checked"}
    save(rows.values(), encoding="utf-8-sig", newline="\r\n")
    assert "1 edited rubrics" in " ".join((await run(queries(3), rounds=2)).notes)
    mine = records()["q1"]
    assert mine["criteria"] == [{"text": "Is mine.", "weight": 1}, {"text": "Is kind.", "weight": 2}]
    assert (mine["note"], origins("q1"), origins("q0")) == ("checked", ["evolved", "edited"], ["evolved", "evolved"])
    save((records() | {"q1": first}).values())
    await run(queries(3))
    assert (records()["q1"]["criteria"], records()["q1"]["version"]) == (first["criteria"], 3)
    await run(queries(3), redo=Redo(frozenset({"q1"})))
    assert origins("q1")[-1] == "redone"


@pytest.mark.parametrize("line", ["{not json}", '{"id": "q0", "criteria": []}', '{"id": "new", "criteria": ["A."]}'])
async def test_a_bad_edit_is_named_and_left_alone(sim, queries, line):
    await run(queries(1), rounds=0)
    RUBRICS.write_text(line)
    with pytest.raises(ConfigError, match="line 1 cannot be read"):
        await run(queries(1))
    assert RUBRICS.read_text() == line


async def test_a_failure_never_takes_a_finished_rubric(sim, queries, tmp_path):
    await run(queries(3), rounds=0)
    before = rubrics_in(OUT)
    (tmp_path / "blank.jsonl").write_text("".join(f'{{"id": "q{n}", "text": ""}}\n' for n in range(3)))
    assert (await run("blank.jsonl", Selection(query_column="text"))).failed == 3
    assert rubrics_in(OUT) == before
    sim.configure(poison="topic number 1 ")
    await run(queries(3), rounds=1)
    assert ([row["id"] for row in read_lines(OUT / "failures.jsonl")], rubrics_in(OUT)["q1"]) == (["q1"], before["q1"])


@pytest.mark.parametrize("content", [b"", b"not a database" * 999, "half"])
async def test_a_damaged_journal_is_named_and_the_run_can_go_on_without_it(sim, queries, content):
    spent = (await run(queries(20))).spend.cost_usd
    before, journal = rubrics_in(OUT), OUT / "journal.sqlite"
    journal.write_bytes(journal.read_bytes()[:50_000] if content == "half" else content)
    with pytest.raises(ConfigError, match="is damaged"):
        await run(queries(20))
    journal.unlink()
    sim.reset()
    with pytest.raises(OutOfBudget):
        await run(queries(21), max_cost=spent)
    assert (rubrics_in(OUT), sim.stats()["requests"]) == (before, 0)
    assert status_of(OUT)["spend"]["cost_usd"] == pytest.approx(spent)


async def test_a_journal_that_is_behind_the_file_takes_its_rubrics_and_their_cost(sim, queries):
    await run(queries(2))
    older = (OUT / "journal.sqlite").read_bytes()
    spent, before = (await run(queries(5))).spend.cost_usd, rubrics_in(OUT)
    (OUT / "journal.sqlite").write_bytes(older)
    last = await run(queries(5))
    assert (rubrics_in(OUT), last.calls, last.spend.cost_usd) == (before, 0, pytest.approx(spent))


async def test_rules_and_columns_come_later_for_nothing_and_stay(sim, tmp_path):
    (path := tmp_path / "in.csv").write_text("id,prompt,team\na,Explain tides.,sea\n")
    await run(path)
    own, paid = records()["a"]["criteria"], sim.stats()["requests"]
    for rule in ("Is polite.", "Is brief."):
        (tmp_path / "rules.csv").write_text(f"text,required\n{rule},true\n")
        await run(path, Selection(keep_columns=("team",)), rules="rules.csv")
    assert "Not used: 'team'" in " ".join((await run(path)).notes)
    assert records()["a"]["criteria"] == [*own, {"text": "Is brief.", "weight": 1, "required": True}]
    assert (records()["a"]["columns"], records()["a"]["version"], sim.stats()["requests"]) == ({"team": "sea"}, 3, paid)


async def test_a_redo_that_was_stopped_goes_on_and_does_not_begin_again(sim, queries):
    await run(queries(3), rounds=1)
    redo = Redo(frozenset({"q0", "q1"}))
    sim.configure(poison="topic number 1 ")
    await run(queries(3), redo=redo)
    sim.configure(poison=None)
    await run(queries(3), redo=redo)
    assert [origins(name) for name in ("q0", "q1", "q2")] == [["evolved", "redone"]] * 2 + [["evolved"]]
    assert records()["q0"]["initial_usage"]["calls"] == 1
    with pytest.raises(ConfigError, match="'q9'"):
        await run(queries(3), redo=Redo(frozenset({"q9"})))


async def test_a_row_that_always_fails_does_not_keep_a_redo_from_ending(sim, queries):
    path = queries(2)
    with path.open("a") as file:
        file.write('{"id": "blank", "prompt": ""}\n')
    for redo in (None, Redo(frozenset({"q0"})), Redo(frozenset({"q0"}))):
        assert (await run(path, rounds=0, redo=redo)).failed == 1
    assert origins("q0") == ["evolved", "redone", "redone"]


async def test_only_a_row_that_is_gone_from_its_own_file_has_left_the_input(sim, queries):
    def left():
        return [name for name, record in records().items() if "left_input" in record["warnings"]]

    await run(queries(3), rounds=0)
    await run(queries(3), Selection(limit=1))
    assert left() == []
    await run(queries(2))
    assert left() == ["q2"]
    await run(queries(1, "other.jsonl"))
    assert left() == ["q2"]
    await run(queries(3))
    assert left() == []


async def test_a_data_frame_is_read_by_rows(sim):
    frame = pd.DataFrame({"id": [7, 8], "prompt": ["Explain tides.", "Explain rain."]})
    made = [record async for record in evolve(frame, OUT, Settings(rounds=0))]
    assert {record.id: record.messages[0].content for record in made} == {"7": "Explain tides.", "8": "Explain rain."}


def test_folding_old_answers_keeps_their_spend():
    with writing(RunFolder(OUT)) as journal:
        subjects = [journal.answer(f"digest {n}") for n in range(10)]
        for n, subject in enumerate(subjects):
            entry = Entry(subject, 0, "verifier", "m", "ok", n % 3 > 0, 0.25, 0, 0, 1, 100 + n, key=b"k", reply="{}")
            journal.landed(journal.sending(entry), entry)
        journal.flush()
        before = journal.spend()
        assert [journal.fold_answers(keep=3, most=5) for _ in range(3)] == [5, 2, 0]
        assert (journal.spend(), journal.known_cost()) == (before, pytest.approx(2.5))
        assert [len(journal.entries(subject)) for subject in subjects] == [0] * 7 + [1] * 3
    with closing(sqlite3.connect(OUT / "journal.sqlite")) as db:
        assert db.execute("SELECT count(*) FROM replies").fetchone() == (3,)
