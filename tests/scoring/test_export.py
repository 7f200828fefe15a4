import json
import re
from pathlib import Path

import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from armor_async import QueryReader, Selection
from armor_async.cli.export import export as command
from armor_async.errors import ConfigError
from armor_async.formats.ids import in_validation
from armor_async.formats.rubrics import query_of
from armor_async.jobs import export_files
from armor_async.trainers.policy import Policy
from tests.scoring.support import read_lines, rubric, write_lines

TURNS = [("system", "Be brief."), ("user", "Hi \u2028 é"), ("assistant", "Hello"), ("user", '{"Why": 1}?')]
ROWS = [
    rubric(0),
    {
        "id": "007",
        "messages": [{"role": role, "content": content} for role, content in TURNS],
        "criteria": [{"text": "Says why.", "weight": 2.5, "required": True}, {"text": "Is rude.", "weight": -1}],
        "grading": "levels",
        "one_call": True,
        "version": 3,
        "reference": "The secret answer.",
        "columns": {"topic": "why"},
    },
]
FILES = [
    "trl.jsonl",
    "trl.parquet",
    "verl.parquet",
    "verl.jsonl",
    "openrlhf.jsonl",
    "healthbench.jsonl",
    "autorubric.json",
]


@pytest.fixture
def export(capsys):
    """Runs the command in this process on lists of rows or on paths, and returns its exit code and notes."""

    def run(*arguments, to="trl.jsonl"):
        given = [write_lines(f"in{n}.jsonl", a) if isinstance(a, list) else str(a) for n, a in enumerate(arguments)]
        code = command.main([*given, "--format", Path(to).stem, "--out", to], standalone_mode=False)
        return code, capsys.readouterr().err

    return run


def rows_in(name):
    if name.endswith(".parquet"):
        return pyarrow.parquet.read_table(name).to_pylist()
    return json.loads(Path(name).read_text())["items"] if name.endswith(".json") else read_lines(name)


def ids_in(name="trl.jsonl"):
    return [row["id"] for row in rows_in(name)]


@pytest.mark.parametrize("name", FILES)
def test_every_export_reads_back_with_its_grading_and_columns_but_no_reference(export, name):
    assert export(ROWS, to=name)[0] == 0
    back = list(QueryReader([name], Selection(from_rubrics=True)))
    assert back == list(map(query_of, ROWS))
    assert (back[1].grading.scale, back[1].grading.one_call, back[1].criteria[0].required) == ("levels", True, True)
    assert re.search(r"""["']version["']: ?3""", str(rows_in(name)[1]))
    assert [row["topic"] for row in rows_in(name)] == [None, "why"]
    assert "secret" not in str(rows_in(name))


def test_a_run_is_exported_hardened_again_and_scored(sim, armor, queries):
    armor("run", queries(3), "--out", "run", "--rounds", 0, "--method", "armor")
    assert armor("export", "run", "--format", "verl", "--out", "data/train.parquet").returncode == 0
    assert [row["extra_info"]["index"] for row in rows_in("data/train.parquet")] == [0, 1, 2]
    assert armor("run", "data/train.parquet", "--from-rubrics", "--out", "again", "--method", "armor").returncode == 0
    first = {row["id"]: row["criteria"] for row in read_lines("run/rubrics.jsonl")}
    assert {row["id"]: row["initial_criteria"] for row in read_lines("again/rubrics.jsonl")} == first
    write_lines("responses.jsonl", [{"id": "q1", "response": "Because."}])
    assert armor("score", "data/train.parquet", "responses.jsonl", "--out", "scores.jsonl").returncode == 0


def test_broken_rows_are_reported_unless_excluded(export):
    rows = [rubric(0), rubric(1, criteria=0)]
    code, notes = export(rows)
    assert (code, ids_in(), "line 2" in notes) == (3, ["q0"], True)
    Path("ids.txt").write_text("q1")
    assert export(rows, "--exclude", "ids.txt")[0] == 0


def test_no_input_or_earlier_export_is_lost(export):
    export([rubric(0)])
    for arguments, to, cause in [
        (["trl.jsonl"], "trl.jsonl", "is an input"),
        ([write_lines("trl.validation.jsonl", ROWS), "--validation", 0.1], "trl.jsonl", "is an input"),
        ([ROWS], "trl.csv", "should end in"),
        ([[rubric(1) | {"warnings": ["unfit"]}]], "trl.jsonl", "No rubric is left"),
    ]:
        with pytest.raises(ConfigError, match=cause):
            export(*arguments, to=to)
    assert (ids_in(), read_lines("trl.validation.jsonl")) == (["q0"], ROWS)


def test_unmerged_shards_are_refused(export):
    Path("run/shards/0-of-2").mkdir(parents=True)
    write_lines("run/shards/0-of-2/rubrics.jsonl", ROWS)
    with pytest.raises(ConfigError, match="armor merge"):
        export("run")


def test_no_id_is_written_twice(export):
    code, notes = export([rubric(0), rubric(1)], [rubric(0, criteria=2), rubric(2) | {"id": "q1"}])
    written = [query_of(row["rubric"]) for row in rows_in("trl.jsonl")]
    assert [(query.id, len(query.criteria)) for query in written] == [("q0", 4), ("q1", 4), ("q1#2", 4)]
    assert (code, "Left out 1 rubrics for an id" in notes, "1 ids were taken" in notes) == (0, True, True)


def test_excluded_ids_are_read_as_windows_saves_them(export):
    Path("ids.txt").write_bytes(b"\xef\xbb\xbfq0\r\n\r\n q2 \r\nq9\r\n")
    _, notes = export([rubric(n) for n in range(4)], "--exclude", "ids.txt")
    assert ids_in() == ["q1", "q3"]
    assert "Left out 2 excluded ids. No rubric has the other 1, such as 'q9'." in notes


@pytest.mark.parametrize(
    ("options", "kept", "said"),
    [
        ((), ["q0", "q2"], "--keep-warning unfit"),
        (("--skip-warning", "never_attacked"), ["q0"], "Left out 1 rubrics with the warning never_attacked."),
        (("--keep-warning", "unfit"), ["q0", "q1", "q2"], "Written with warnings: unfit 1, never_attacked 1."),
    ],
)
def test_warnings_choose_rubrics(export, options, kept, said):
    rows = [rubric(n) | {"warnings": names} for n, names in enumerate([[], ["unfit"], ["never_attacked"]])]
    assert said in export(rows, *options)[1]
    assert ids_in() == kept


def test_near_duplicates_are_dropped_across_files(export):
    template = " ".join(f"word{n}" for n in range(100))
    first, second = ([rubric(n) | {"messages": [{"role": "user", "content": f"{template} {n}"}]}] for n in (0, 1))
    assert "Left out 1 near-duplicates" in export(first, [*second, rubric(2)], "--drop-near-duplicates")[1]
    assert ids_in() == ["q0", "q2"]


def test_a_query_stays_on_its_side_of_the_split(export):
    rows = [rubric(n) for n in range(300)]
    export(rows[:100], "--validation", 0.2, to="trl.parquet")
    early = set(ids_in("trl.validation.parquet"))
    export(rows[::-1], "--validation", 0.2, to="trl.parquet")
    train, held_out = set(ids_in("trl.parquet")), set(ids_in("trl.validation.parquet"))
    assert train ^ held_out == {row["id"] for row in rows}
    assert early == held_out & {row["id"] for row in rows[:100]}
    assert 40 < len(held_out) < 80
    assert "from an earlier export" in export(rows, to="trl.parquet")[1]


@given(st.text(), st.floats(0, 1), st.floats(0, 1))
def test_a_smaller_validation_set_lies_within_a_larger(name, one, other):
    assert in_validation(name, min(one, other)) <= in_validation(name, max(one, other))


def test_rules_are_added_and_tags_stay_with_their_criteria(export):
    items = [{"criterion": text, "points": 5, "tags": [f"axis:{text}"]} for text in ("Kind.", "Right.")]
    rules = write_lines("rules.jsonl", [{"text": "Kind.", "weight": 1, "required": True}])
    _, notes = export([{"prompt": "Why?", "rubrics": items}], "--rules", rules, to="healthbench.jsonl")
    assert rows_in("healthbench.jsonl")[0]["rubrics"] == [
        items[1],
        {"criterion": "Kind.", "points": 1, "required": True, "tags": []},
    ]
    assert "only weighs" in notes


def test_own_columns_fill_verls_and_never_replace_a_formats(export):
    rows = [rubric(0) | {"data_source": "math", "label": "hard", "extra_info": {"split": "a", "index": 9}}]
    export(rows, "--keep-columns", "data_source,label,extra_info", to="verl.parquet")
    [row] = rows_in("verl.parquet")
    assert (row["data_source"], row["label"]) == ("math", "hard")
    assert row["extra_info"] == {"split": "a", "index": 0, "id": "q0"}
    assert "'input_label'" in export(rows, "--keep-columns", "label", to="openrlhf.jsonl")[1]
    [row] = rows_in("openrlhf.jsonl")
    assert (query_of(row["label"]).id, row["input_label"]) == ("q0", "hard")


def test_parquet_takes_a_columns_type_from_all_rows(export, monkeypatch):
    monkeypatch.setattr(export_files, "_ROWS_PER_GROUP", 1)
    export([rubric(n) | {"columns": {"level": value}} for n, value in enumerate([None, 1, 2.5])], to="trl.parquet")
    assert [row["level"] for row in rows_in("trl.parquet")] == [None, 1, 2.5]
    with pytest.raises(ConfigError, match="column 'level'"):
        export([rubric(n) | {"columns": {"level": value}} for n, value in enumerate([1, "hard"])], to="trl.parquet")
    assert len(rows_in("trl.parquet")) == 3


def test_the_policys_format_travels_with_the_rubric(export):
    export([rubric()], "--reasoning", "opened")
    [row] = rows_in("trl.jsonl")
    assert Policy().answers([(row["rubric"], "Hm.</think>Yes.", "")])[0][1] == "Yes."
    assert query_of(row["rubric"]) == query_of(rubric())
