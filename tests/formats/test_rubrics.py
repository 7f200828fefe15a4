import csv
import io
import json

import numpy as np
import pytest

from armor_async.errors import ConfigError
from armor_async.formats import criteria_from
from armor_async.formats.rubrics import Tags, query_of, read_rubrics, rubric_text
from armor_async.formats.rules import read_rules
from armor_async.rubric import Criterion, Grading

SIGNED = (Criterion("A", 5), Criterion("B", -2))
EQUAL = (Criterion("A"), Criterion("B"))
POINTS = [{"criterion": "A", "points": 5}, {"criterion": "B", "points": -2}]
RULE = {"verifier": "rule", "function": "LastWord", "parameters": {"word": "sea", "count": None}}


@pytest.mark.parametrize(
    ("rubric", "expected"),
    [
        ([{"Criterion": "A", "Weight": 5}, {"Criterion": "B", "Weight": "\u22122"}], SIGNED),
        ([{"criterion": "A", "point": 5}, {"point": "B", "weight": -2}], SIGNED),
        ([item | {"score": 1, "id": 3, "verified": True} for item in POINTS], SIGNED),
        (repr(POINTS), SIGNED),
        ({"criterion": ["A", "B"], "points": [5, -2]}, SIGNED),
        ({"criteria": ["A", "B"], "weights": [5, -2]}, SIGNED),
        ({"merits": POINTS[:1], "pitfalls": POINTS[1:]}, SIGNED),
        (["A (5 points)", "[weight: -2] B"], SIGNED),
        ({"facts": ["A"], "style": ["B"], "other": []}, EQUAL),
        ("1. A\n\n2) B", EQUAL),
        ("  - A\n  - B", EQUAL),
        ("* A\n   - more\n* B", (Criterion("A\n- more"), Criterion("B"))),
        ([{"id": 1, "rule": "A"}, {"name": "B"}], EQUAL),
        (["A", "A"], (Criterion("A"), Criterion("A"))),
        (["Lists (3 points) or more"], (Criterion("Lists (3 points) or more"),)),
        ([{"criterion": "Accuracy", "description": "A"}], (Criterion("Accuracy: A"),)),
        ([{"title": "Accuracy", "description": "A"}], (Criterion("A"),)),
        ([{"text": "A", "Required": "TRUE"}, {"text": "B", "required": None}], (Criterion("A", 1, True), EQUAL[1])),
    ],
)
def test_shapes(rubric, expected):
    assert criteria_from({"rubric": rubric}) == expected


@pytest.mark.parametrize(
    ("rubric", "cause"),
    [
        ([{"criterion": "A", "score": -5}], "criterion 1 has 'score'"),
        ([{"criterion": "A", "w": 3}], "'w'"),
        ([{"criterion": "A", "weight": "1,500"}], "such as 2.5"),
        ([{"criterion": "A", "importance": "high"}], "'importance'"),
        ([{"criterion": "A", "weight": 2, "points": 3}], "two different weights"),
        ([{"criterion": "A", "weight": 2, "is_negative": True}], "may be a fault"),
        ([{"criterion": "A", "type": "Penalty"}], "may be a fault"),
        ([{"question": "A", "expected_answer": "No"}], "may be a fault"),
        ([{"criterion": "A", "must_pass": True}], "`required`"),
        ([{"criterion": "A", "required": "maybe"}], "true or false"),
        ([{"criterion": "A", "levels": {"1": "poor"}}], "scale"),
        ([{"name": "Facts", "weight": 3, "criteria": ["A"]}], "group"),
        ({"must": ["A"], "Must not": ["B"]}, "'must_not' may list faults"),
        ({"criteria": ["A", "B"], "weights": [1]}, "`weights`"),
        ({"criteria": ["A"], "pitfalls": ["B"]}, "'pitfalls'"),
        ("1. A\nPenalties:\n2. B", "after criterion 1"),
        (["ending:last_word"], "name of a function"),
    ],
)
def test_what_could_change_a_reward_is_not_ignored(rubric, cause):
    with pytest.raises(ValueError, match=cause):
        criteria_from({"rubric": rubric})


def test_a_rule_comes_with_its_parameters():
    bare = {"criterion": "ending:last_word", "points": 3}
    (rule,) = criteria_from({"Rubrics": [bare], "reward_model": {"rubrics": [bare | {"tags": RULE}]}})
    assert rule.text.endswith('ending:last_word (LastWord) with {"word":"sea"}')


def test_numpy_values():
    assert query_of({"prompt": np.str_("Hi"), "rubrics": np.array(POINTS)}).criteria == SIGNED


RECORD = {"id": "q", "prompt": "Hi", "criteria": [{"text": "A", "weight": 1, "required": True}]}


def test_a_record_says_how_it_is_graded(save, tmp_path):
    said = {"grading": "levels", "one_call": True, "columns": {"x": 1}, "version": 3, "warnings": ["w"]}
    rows = [
        RECORD | said | {"initial_criteria": ["B"]},
        RECORD | {"grading": "exact"},
        RECORD | said | {"grading": "x"},
    ]
    save(rows, "run/rubrics.jsonl")
    ours, foreign, broken = read_rubrics(str(tmp_path / "run"))
    assert (ours.query.version, ours.warnings, ours.initial, ours.query.columns) == (3, ("w",), EQUAL[1:], {"x": 1})
    assert (ours.query.grading, foreign.query.grading) == (Grading("levels", True), None)
    assert (broken.id, broken.reason) == ("q", "bad_rubric")
    assert query_of(rubric_text(ours.query)) == ours.query


def test_healthbench_keeps_its_tags_in_a_table(save):
    text = io.StringIO()
    rubric = [item | {"tags": ["axis:x"]} for item in POINTS]
    csv.writer(text).writerows([["prompt", "rubrics", "example_tags"], ["Hi", rubric, ["theme:y"]]])
    (row,) = read_rubrics(save(text.getvalue(), "a.csv"))
    assert row.tags == Tags(("theme:y",), (("axis:x",), ("axis:x",)))


RULES = [{"text": "Is kind", "required": True}, {"text": "Lies", "weight": -2}]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", RULES * 2),
        ("a.json", json.dumps({"rules": RULES})),
        ("a.csv", "Text;Weight;Required\nIs kind;;yes\nLies;-2;FALSE\n"),
        ("summed.csv", "text;weight;required\nIs kind;1,0;yes\nLies;-2,00;\nTotal;-1;\n"),
        ("fenced.csv", "```csv\ntext,weight,required\nIs kind,1,yes\nLies,-2,\n```\n"),
    ],
)
def test_rules(name, content, save):
    assert read_rules(save(content, name)) == (Criterion("Is kind", 1, True), Criterion("Lies", -2))


def test_plain_text_has_a_rule_on_each_line(save):
    assert read_rules(save("A\r\n\r\nB", "a.txt")) == EQUAL


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no rules"),
        ([{"text": "A", "weight": "2,5"}, {"text": "B", "weight": "1.500"}], "line 2: .* points and commas"),
        ([*RULES, {"text": "Lies"}], "line 3: an earlier"),
        ([{"weight": 1}], "line 1: the rule has no"),
    ],
)
def test_no_rule_is_lost(content, cause, save):
    with pytest.raises(ConfigError, match=cause):
        read_rules(save(content))
