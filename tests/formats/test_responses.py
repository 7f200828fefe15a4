import gzip
import io
import json
from decimal import Decimal

import pyarrow
import pyarrow.parquet
import pytest

from armor_async.errors import ConfigError
from armor_async.formats.responses import read_responses
from armor_async.formats.rubrics import read_rubrics
from armor_async.query import Failure

SEA, SKY = "Why is the sea salty?", "Why is the sky blue?"


@pytest.fixture
def responses(save):
    def responses(rows, ids=(0, 1), name="responses.jsonl", **options):
        rubrics = [{"id": n, "prompt": text, "criteria": ["A"]} for n, text in zip(ids, (SEA, SKY), strict=True)]
        rows = [{"response": "x"} | row for row in rows] if isinstance(rows, list) else rows
        return list(read_responses(save(rows, name), read_rubrics(save(rubrics, "rubrics.jsonl")), **options))

    return responses


def matched(rows):
    return [r.rubric.reason if isinstance(r.rubric, Failure) else r.rubric.query.messages[0].content for r in rows]


@pytest.mark.parametrize(
    ("ids", "rows", "expected"),
    [
        ((0, 1), [{"id": 1}, {"prompt": SEA + "\n"}, {"id": 2}, {}], [SKY, SEA, "no_rubric", "no_id"]),
        ((0, 1), [{"id": "0.0"}, {"id": 1.0}], [SEA, SKY]),
        (("1.0", "1"), [{"id": "1.0"}, {"id": "1"}], [SEA, SKY]),
        ((0, 1), [{"id": 0, "prompt": SKY}, {"id": 0, "question": "Who?"}], ["wrong_query"] * 2),
        ((0, 1), [{"id": 1, "prompt": f"<|user|>\n{SKY}<|assistant|>"}, {"id": 0, "prompt": ""}], [SKY, SEA]),
        ((7, 7), [{"id": 7, "prompt": SKY}, {"id": 7}], [SKY, "unclear_rubric"]),
        ((7, "7#2"), [{"id": 7, "prompt": SKY}, {"id": 7, "prompt": SEA}, {"id": 7}], [SKY, SEA, "unclear_rubric"]),
        ((7, "7#2"), [{"id": 7}, {"id": "7#2"}], [SEA, SKY]),
        ((0, 1), [{"id": "r1", "prompt_id": 1}, {"id": "r2", "prompt_id": 5}], [SKY, "no_rubric"]),
        ((0, 1), [{"id": 0, "task_id": "t"}, {"id": 1, "task_id": "t"}], [SEA, SKY]),
        ((0, 1), [{"id": 0, "prompt_id": 1, "prompt": SKY}], [SKY]),
    ],
)
def test_a_response_gets_its_own_rubric_or_none(ids, rows, expected, responses):
    assert matched(responses(rows, ids)) == expected


def test_rival_ids_are_not_guessed_between(responses):
    rows = [{"id": 0, "prompt_id": 1}]
    with pytest.raises(ConfigError, match=r"'id', 'prompt_id'.*--response-id-column"):
        responses(rows)
    assert matched(responses(rows, id_column="prompt_id")) == [SKY]


def test_messages_are_unpacked_from_a_table_alone(responses):
    text = json.dumps([{"role": "assistant", "reasoning_content": "Hm", "content": "Salt"}])
    quoted = text.replace('"', '""')
    assert responses(f'id,response\n0,"{quoted}"\n', name="a.csv")[0].answer == "Salt"
    assert responses([{"id": 0, "response": text}])[0].answer == text


def test_a_path_goes_through_lists(responses):
    row = {"id": 0, "body": {"choices": [{"text": "a"}, {"text": "b"}]}}
    assert responses([row], column="body.choices.1.text")[0].answer == "b"


def test_every_column_reaches_the_output(responses):
    reply = [{"role": "assistant", "content": "Salt", "tokens": 1}]
    own = {"id": 0, "response": reply, "cost": Decimal("0.5"), "error": "timed out", "input_error": "x", "reward": None}
    packed = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist([own]), packed)
    (row,) = responses(gzip.compress(packed.getvalue()), name="a.parquet.gz")
    added = {"reward": 1, "error": None}
    assert row.joined(added) == own | added | {"cost": "0.5", "input_input_error": "timed out"}
