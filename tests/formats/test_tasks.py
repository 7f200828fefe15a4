import json

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from armor_async.errors import ConfigError
from armor_async.formats import QueryReader, Selection, to_query
from armor_async.formats.frames import ValueReader, rows_in
from armor_async.formats.values import parse_cell

CHAT = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
ASK = [{"role": "user", "content": "Why?"}]
AFTER_CHAT = ["user Hi", "assistant Hello", "user Why?"]
CHOSEN = ["user Why?\n\nA. salt\nB. sand"]


def said(query):
    return [f"{message.role} {message.content}" for message in query.messages]


@pytest.mark.parametrize(
    ("row", "task"),
    [
        ({"instruction": "Why?", "system": "Be brief", "history": [["Hi", "Hello"]]}, ["system Be brief", *AFTER_CHAT]),
        ({"conversations": [{"from": "human", "value": "Why?"}], "system": "Terse"}, ["system Terse", "user Why?"]),
        ({"prompt": "Why?", "system": "gpt-4o"}, ["user Why?"]),
        ({"prompt": "Why?", "system": "Claude 3 Opus"}, ["user Why?"]),
        ({"prompt": "Why?", "system": "简短回答"}, ["system 简短回答", "user Why?"]),
        ({"prompt": "Why?", "Chat History": CHAT}, AFTER_CHAT),
        ({"prompt": "Why?", "history": CHAT + ASK}, AFTER_CHAT),
        ({"messages": CHAT + ASK, "history": CHAT}, AFTER_CHAT),
        ({"prompt": "Why?", "history": "[['Hi', 'Hello']]"}, AFTER_CHAT),
        ({"prompt": "Why?", "history": "[]", "images": [], "image": {"bytes": None}}, ["user Why?"]),
        ({"context": CHAT + ASK}, AFTER_CHAT),
        ({"question": "Why?", "context": "It rained."}, ["user Why?\n\nIt rained."]),
        ({"instruction": "Why?", "context": "It rained."}, ["user Why?\n\nIt rained."]),
        ({"prompt": "It rained. Why?", "passage": "It rained."}, ["user It rained. Why?"]),
        ({"question": "Why?", "documents": [{"title": "T", "text": "One"}, "Two"]}, ["user Why?\n\nT\nOne\n\nTwo"]),
        ({"question": "Why?", "choices": ["salt", "sand"]}, CHOSEN),
        ({"question": "Why?", "choices": "['salt' 'sand']"}, CHOSEN),
        ({"question": "Why?", "options": {"A": "salt", "B": "sand", "C": None}}, CHOSEN),
        ({"question": "Why?", "choices": {"text": ["salt", "sand"], "label": ["A", "B"]}}, CHOSEN),
        ({"question": "Why?", "options": [{"key": "A", "value": "salt"}, {"key": "B", "value": "sand"}]}, CHOSEN),
        ({"question": "Why?", "Option A": "salt", "Option B": "sand"}, CHOSEN),
        ({"question": "Why?", "A": 1, "B": 0, "C": 3}, ["user Why?\n\nA. 1\nB. 0\nC. 3"]),
        ({"question": "Is 10 over 20?", "choices": [1, 2]}, ["user Is 10 over 20?\n\nA. 1\nB. 2"]),
        ({"question": "Salt or sand?", "choices": ["Salt", "sand"]}, ["user Salt or sand?"]),
        ({"prompt": "Why?", "options": {"temperature": 1}, "choices": [{"message": CHAT[1]}]}, ["user Why?"]),
        ({"prompt": json.dumps(CHAT + ASK)}, AFTER_CHAT),
        ({"prompt": repr(CHAT + ASK)}, AFTER_CHAT),
        ({"prompt": str(np.array(CHAT + ASK))}, AFTER_CHAT),
        ({"prompt": np.array(CHAT + ASK), "id": np.int64(4)}, AFTER_CHAT),
        ({"prompt": f"{ASK} fails. Why?"}, [f"user {ASK} fails. Why?"]),
        ({"messages": [{"role": "user", "content": [{"type": "text", "value": "Why?"}]}]}, ["user Why?"]),
    ],
)
def test_the_whole_task_is_read(row, task):
    assert said(to_query(row)) == task


def test_the_first_turn_may_be_in_the_history():
    assert said(to_query({"prompt": "Why?", "history": CHAT}, first_turn=True)) == ["user Hi"]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"prompt": ASK, "images": ["a.png"]}, "'images'"),
        ({"prompt": "Why?", "Audio": {"path": "a.wav"}}, "'audio'"),
        ({"messages": [ASK[0] | {"images": ["..."]}]}, "images"),
        ({"question": "Why?", "context": {"title": ["T"], "sentences": [["S"]]}}, "'context'.*--query-column"),
    ],
)
def test_a_task_is_not_read_in_part(row, cause):
    with pytest.raises(ValueError, match=cause):
        to_query(row)


POINTS = [{"criterion": "A", "description": "B", "Weight": 5}, {"criterion": "C", "points": -2, "required": True}]


@pytest.mark.parametrize(
    ("row", "options", "known_id"),
    [
        (
            {"instruction": "Why?", "input": "x", "system": "Be brief", "history": [["Hi", "Hello"]]},
            {},
            "258d9d40a6817b0a",
        ),
        ({"question": "Why?", "context": "It rained.", "choices": ["a", "b"]}, {}, "eabc977a7470b151"),
        ({"messages": ASK, "system": "Be brief", "context": "It rained."}, {}, "82ec5fa8ddff78d2"),
        ({"prompt": repr(ASK), "system_prompt": "Be brief"}, {}, "6ffeaf1b7ac92140"),
        ({"body": repr(ASK)}, {"query_column": "body"}, "3ab83ba1c2616d8e"),
        ({"prompt": "Why?", "rubric": POINTS}, {"from_rubrics": True}, "59e6ac18e30ee0f3"),
        ({"prompt": "Why?", "rubric": POINTS}, {"from_rubrics": True, "negative_weights": "merit"}, "5c02fdccc81ed510"),
        (
            {"prompt": "Why?", "rubric": [{"criteria": ["A (2 points)"]}, "B"]},
            {"from_rubrics": True},
            "fea2a6d90cf45ae0",
        ),
    ],
)
def test_a_derived_id_is_the_one_that_run_folders_hold(row, options, known_id):
    assert to_query(row, **options).id == known_id
    named = to_query(row | {"id": "q"}, **options)
    assert (named.earlier_digest or named.digest())[:16] == known_id
    assert named.earlier_digest != named.digest()


def test_a_refused_row_has_the_id_that_its_text_alone_would_have(save, read):
    (refused,) = read(save([{"prompt": "Why?", "images": ["a.png"]}]))
    assert (refused.reason, refused.id) == ("not_text", to_query("Why?").id)


_TEXT = st.text(st.sampled_from("'\"\\ \n[]{},.1nanarray(é"), max_size=12)


@given(st.lists(st.fixed_dictionaries({"text": _TEXT, "tags": st.lists(_TEXT, max_size=2)}), max_size=3))
def test_a_printed_list_reads_back(items):
    arrays = np.array([item | {"tags": np.array(item["tags"], dtype=object)} for item in items])
    assert parse_cell(json.dumps(items)) == parse_cell(repr(items)) == parse_cell(str(arrays)) == items


def test_words_that_name_columns_do_not_make_a_header(save, read):
    assert [said(query) for query in read(save("history\nWhy?\n", "a.txt"))] == [["user history"], ["user Why?"]]


@pytest.mark.parametrize(
    "document",
    [
        {"a": {"prompt": "Hi"}, "b": {"prompt": "Why?"}},
        {"id": {"0": "a", "1": "b"}, "prompt": {"0": "Hi", "1": "Why?"}},
    ],
)
def test_an_object_of_rows_or_of_columns(document, save, read):
    queries = read(save(json.dumps(document), "a.json"))
    assert [(query.id, *said(query)) for query in queries] == [("a", "user Hi"), ("b", "user Why?")]


def test_a_json_list_may_hold_what_python_writes(save, read, monkeypatch):
    monkeypatch.setattr("armor_async.formats.containers.documents._CHUNK", 5)
    rows = [{"id": 2**70, "prompt": "a\ud83d \\ud83d 😀", "n": float("nan")}]
    assert [(q.id, *said(q)) for q in read(save(json.dumps(rows), "a.json"))] == [
        (str(2**70), "user a\ufffd \\ud83d 😀")
    ]


def test_reference_kept_columns_and_source(tmp_path, read):
    row = {"question": "Why?", "choices": ["salt", "sand"], "Gold": 2, "meta": {"n": float("nan")}, "raw": b"x", "x": 1}
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist([row]), tmp_path / "a.parquet")
    reader = QueryReader(["a.parquet"], Selection(reference_column="gold", keep_columns=("meta", "raw")))
    (query,) = reader
    assert (said(query), query.reference, query.source) == (CHOSEN, "2", "a.parquet, row 1")
    assert query.columns == {"meta": {"n": None}, "raw": "b'x'"}
    assert reader.columns.note() == "Columns used: 'question', 'choices', 'Gold', 'meta', 'raw'. Not used: 'x'."
    with pytest.raises(ConfigError, match="no column 'topic'"):
        read("a.parquet", keep_columns=("topic",))


class _DatasetOfTables(list):
    """As a Hugging Face Dataset after `with_format("arrow")`."""

    format = property(lambda self: {"type": "arrow"})

    def __iter__(self):
        return (pyarrow.Table.from_pylist([row]) for row in self.copy())

    def with_format(self, kind):
        return self if kind else self.copy()


def _pandas(rows):
    return pytest.importorskip("pandas").DataFrame(rows)


@pytest.mark.parametrize(
    "table",
    [
        list,
        pyarrow.Table.from_pylist,
        _DatasetOfTables,
        _pandas,
        lambda rows: _pandas(rows).convert_dtypes().set_index("id"),
        lambda rows: _pandas(rows).assign(prompt=lambda frame: frame.prompt.map(np.array)),
        lambda rows: [row for _, row in _pandas(rows).iterrows()],
    ],
)
def test_tables_in_memory_are_read_by_row(table):
    rows = [{"id": 7, "prompt": ASK, "system": None, "x": 1}, {"id": 7, "prompt": CHAT, "system": "Be brief.", "x": 2}]
    reader = ValueReader()
    queries = [reader.read(value) for value in rows_in(table(rows))]
    reader.close()
    assert [(q.id, *said(q)) for q in queries] == [("7", "user Why?"), ("7#2", "system Be brief.", "user Hi")]
    assert reader.columns.note() == "Columns used: 'id', 'prompt', 'system'. Not used: 'x'."
