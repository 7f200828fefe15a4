import json

import pytest

from armor_async.errors import ConfigError
from armor_async.formats import criteria_from, to_query
from armor_async.query import Message, Query
from armor_async.rubric import Criterion

HI = [{"role": "user", "content": "Hi"}]
OURS = {"id": "q", "messages": HI, "criteria": [{"text": "A", "weight": 2}, {"text": "B", "weight": -1}]}
POINTS = [{"criterion": "A", "points": 2, "tags": []}, {"criterion": "B", "points": -1, "tags": []}]
WEIGHTS = [{"criterion": "A", "weight": 2}, {"criterion": "B", "weight": -1}]
REQUIREMENTS = [{"requirement": "A", "weight": 2.0}, {"requirement": "B", "weight": -1.0}]
SIGNED = (Criterion("A", 2), Criterion("B", -1))
RAR = {
    "question": "Hi",
    "rubric": [
        {"title": "a", "description": "Essential Criteria: A", "weight": 5},
        {"title": "b", "description": "Pitfall Criteria: B", "weight": -2},
    ],
    "rubric_list": ["Essential Criteria: A", "Pitfall Criteria: B"],
}


@pytest.mark.parametrize(
    "value",
    [
        "Hi",
        HI,
        [Message("user", "Hi")],
        {"Question": "Hi", "turns": 3},
        {"turns": ["Hi", "Again"]},
        {"turns": [{"content": "Hi"}]},
        {"instruction": "Hi", "input": ""},
        {"prompt": "Hi", "messages": HI, "text": "Hi Hello"},
        {"messages": json.dumps(HI)},
        {"conversations": [{"from": "human", "value": "Hi"}, {"from": "gpt", "value": "Hello"}]},
        [{"role": "user", "content": [{"type": "text", "text": "Hi"}]}, {"role": "assistant", "content": None}],
    ],
)
def test_the_usual_layouts_give_one_query_and_one_id(value):
    assert to_query(value) == Query(to_query("Hi").id, (Message("user", "Hi"),))


def test_columns_that_belong_to_the_task_are_kept():
    query = to_query({"system_prompt": "Be brief", "instruction": "Translate", "input": "Hola"})
    assert query.messages == (Message("system", "Be brief"), Message("user", "Translate\n\nHola"))


def test_a_prompt_that_looks_like_json_stays_text():
    assert to_query(json.dumps(HI)).messages == (Message("user", json.dumps(HI)),)


@pytest.mark.parametrize(("given", "kept"), [("007", "007"), (0, "0"), (7.0, "7"), (2**70, str(2**70))])
def test_ids_are_kept(given, kept, save, read):
    assert read(save([{"uid": given, "prompt": "Hi"}]))[0].id == kept


def test_named_columns(save, read):
    path = save([{"Body Text": "Hi", "prompt": "no", "id": 1, "meta": {"n": 4}}])
    assert read(path, query_column="body_text", id_column="meta.n") == [Query("4", (Message("user", "Hi"),))]
    with pytest.raises(ConfigError, match=r"no column 'n'.*'Body Text'"):
        read(path, id_column="n")


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (None, "empty"),
        (42, "not int"),
        (["a", "b"], "role and content"),
        ({"body": "Hi"}, "no query column"),
        ({"id": [1], "prompt": "Hi"}, "the id"),
        ([{"role": "assistant", "content": "Hi"}], "no user message"),
        ([*HI, {"role": "user", "content": ""}], "last user message is empty"),
        ([{"role": "narrator", "content": "Hi"}], "role of message 1"),
        ([{"role": "user", "content": [{"type": "image_url", "image_url": {}}]}], "not text"),
    ],
)
def test_what_is_not_a_query_says_why(value, cause):
    with pytest.raises(ValueError, match=cause):
        to_query(value)


@pytest.mark.parametrize(
    "row",
    [
        OURS | {"initial_criteria": [{"text": "Old", "weight": 1}]},
        {"prompt_id": "q", "prompt": HI, "rubrics": POINTS},
        {"id": "q", "question": "Hi", "rubrics": json.dumps(POINTS)},
        {"id": "q", "prompt": HI, "Rubrics": POINTS, "reward_model": {"rubrics": POINTS}},
        {"id": "q", "prompt": HI, "reward_model": {"ground_truth": "", "rubrics": POINTS}},
        {"id": "q", "prompt": "Hi", "criteria": WEIGHTS, "total_weight": 1},
        {"id": "q", "prompt": "Hi", "atomic_rubric": WEIGHTS, "dimensions": [{"criterion": "C", "weight": 1}]},
        {"id": "q", "prompt": "Hi", "rubric": {"sections": [{"criteria": REQUIREMENTS}]}},
        {"prompt": HI, "reward_model": {"ground_truth": json.dumps(OURS)}},
        {"prompt": HI, "rubric": json.dumps(OURS)},
        {"input": "<|user|>Hi", "label": json.dumps(OURS)},
    ],
)
def test_existing_rubrics(row, save, read):
    path = save([row])
    assert criteria_from(row) == SIGNED
    assert read(path, from_rubrics=True) == [Query("q", (Message("user", "Hi"),), SIGNED)]
    assert read(path, from_rubrics=False) == [Query("q", (Message("user", "Hi"),))]
    with pytest.raises(ConfigError, match="--from-rubrics"):
        read(path)


def test_a_checklist_has_equal_weights():
    query = to_query({"session_id": "s", "conversation_input": HI, "checklist": ["A", "B"]}, from_rubrics=True)
    assert query == Query("s", (Message("user", "Hi"),), (Criterion("A"), Criterion("B")))


def test_an_autorubric_dataset_gives_each_query_once(save, read):
    items = [
        {"submission": "x", "rubric": None},
        {"submission": "y"},
        {"submission": "z", "prompt": "Bye", "rubric": [{"requirement": "C"}]},
    ]
    path = save(json.dumps({"prompt": "Hi", "rubric": REQUIREMENTS, "items": items}), "a.json")
    found = [(query.messages[0].content, query.criteria) for query in read(path, from_rubrics=True)]
    assert found == [("Hi", SIGNED), ("Bye", (Criterion("C", 10),))]


def test_the_direction_of_a_rar_pitfall_is_never_guessed(save, read):
    with pytest.raises(ConfigError, match="--negative-weights"):
        read(save([RAR]), from_rubrics=True)
    with pytest.raises(ValueError, match="pitfall"):
        criteria_from({"rubric_list": RAR["rubric_list"]})
    for meaning, weights in {"fault": [5, -2], "merit": [5, 2], "drop": [5]}.items():
        assert [criterion.weight for criterion in criteria_from(RAR, meaning)] == weights


@pytest.mark.parametrize(
    "criteria",
    [
        [{"text": "A", "weight": 0}],
        [{"text": "A", "weight": float("nan")}],
        [{"text": "A", "weight": 10**400}],
        [{"text": "A", "weight": 1e308}, {"text": "B", "weight": 1e308}],
        [{"text": "A", "weight": "high"}],
        [{"text": "A", "weight": 5}, {"text": "B", "weight": None}],
        [{"text": " "}],
        [{"requirement": "A", "options": [{"label": "fair", "value": 0.5}]}],
        '[{"text": "A"',
    ],
)
def test_a_bad_rubric_fails_its_row(criteria, save, read):
    good, bad = read(save([OURS, OURS | {"criteria": criteria}]), from_rubrics=True)
    assert (good.criteria, bad.reason) == (SIGNED, "bad_rubric")


def test_a_ground_truth_is_not_a_rubric(save, read):
    path = save([{"prompt": HI, "reward_model": {"ground_truth": '{"answer": 4}'}, "label": ["a"]}])
    assert read(path)[0].criteria == ()
    with pytest.raises(ConfigError, match="no list of criteria"):
        read(path, from_rubrics=True)


def test_a_rubric_is_not_moved_to_another_turn():
    with pytest.raises(ValueError, match="--first-turn"):
        to_query(OURS | {"messages": HI * 2}, from_rubrics=True, first_turn=True)
