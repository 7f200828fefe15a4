import csv
import gzip
import io
import json
import sys
from datetime import UTC, datetime
from pathlib import Path

import fsspec
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from armor_async.errors import ConfigError
from armor_async.formats import QueryReader, read_rows
from armor_async.formats.containers import documents
from armor_async.query import Message, Query

ROWS = [{"id": "007", "prompt": 'Café, "au lait";\nplease'}, {"id": "b", "prompt": "a\u2028b\0c\ufeffd\x85e"}]
EXPECTED = [Query(row["id"], (Message("user", row["prompt"]),)) for row in ROWS]
PUBLIC = Path(__file__).parents[3] / "shared/data/queries"
quick = settings(
    derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture]
)


def jsonl(rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows).encode()


def table(rows, delimiter=","):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([rows[0], *(row.values() for row in rows)])
    return text.getvalue().encode()


def parquet(rows, **options):
    sink = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), sink, **options)
    return sink.getvalue()


FILES = {
    "a.jsonl": jsonl(ROWS),
    "windows.JSONL": b"\xef\xbb\xbf\r\n" + jsonl(ROWS).replace(b"\n", b"\r\n\r\n"),
    "list.jsonl": json.dumps(ROWS).encode(),
    "a.json": json.dumps(ROWS, indent=2).encode(),
    "lines.json": jsonl(ROWS),
    "wrapped.json": json.dumps({"version": 2, "data": ROWS}).encode(),
    "jq.json": "\n".join(json.dumps(row, indent=2) for row in ROWS).encode(),
    "a.csv": table(ROWS),
    "semicolons.csv": b"\xef\xbb\xbfsep=;\r\n" + table(ROWS, ";") + b";\r\n",
    "titled.csv": b"Prompt,\nExported today, by us\n\n" + table(ROWS).replace(b"id,prompt", b" ID ,Prompt"),
    "padded.csv": table(ROWS, ";").replace(b"id;", b"id; ").replace(b"007;", b"007; ").replace(b"b;", b"b; "),
    "prompts.json": json.dumps({"prompts": ROWS}).encode(),
    "a.tsv": table(ROWS, "\t"),
    "excel.txt": table(ROWS, "\t"),
    "a.parquet": parquet(ROWS),
}


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_queries(name, save, read):
    assert read(save(FILES[name], name)) == EXPECTED
    assert read(save(gzip.compress(FILES[name]), name + ".gz")) == EXPECTED
    fsspec.filesystem("memory").pipe(f"/{name}/{name}", FILES[name])
    assert read(f"memory://{name}/{name}") == read(f"memory://{name}") == EXPECTED


@pytest.mark.parametrize("name", ["a.jsonl", "a.json", "a.csv", "a.tsv", "a.parquet"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_standard_input_is_recognised_and_not_used_up_by_counting(name, pack, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(pack(FILES[name]))))
    reader = QueryReader(["-"])
    assert reader.count() is None
    assert list(reader) == EXPECTED


@pytest.mark.parametrize("name", FILES)
def test_count(name, save):
    assert QueryReader([save(FILES[name], name)]).count() == 2


@quick
@given(st.lists(st.text(min_size=1).filter(str.strip), min_size=1, max_size=4))
def test_any_text_survives(save, monkeypatch, texts):
    monkeypatch.setattr(documents, "_CHUNK", 3)
    rows = [{"id": str(number), "prompt": text} for number, text in enumerate(texts)]
    files = {"a.jsonl": jsonl(rows), "a.csv": table(rows), "a.json": json.dumps(rows, indent=1)}
    for name, content in files.items():
        assert [row.fields for row in read_rows([save(content, name)], columns=["id", "prompt"])] == rows


@quick
@given(st.sampled_from(sorted(FILES)), st.integers(0, 2000), st.integers(0, 9), st.binary(max_size=4))
def test_a_damaged_file_is_read_or_refused(save, read, name, at, cut, junk):
    at %= len(FILES[name])
    path = save(FILES[name][:at] + junk + FILES[name][at + cut :], name)
    try:
        items = read(path)
    except ConfigError as error:
        items = [error]
    assert items


def test_text_has_a_query_on_each_line(save, read):
    lines = ["[1] is a list?", '{"a": 1} is what?', "Question, why"]
    for first in lines:
        queries = read(save(f"{first}\r\n\r\n  second ", "a.txt"))
        assert [query.messages[0].content for query in queries] == [first, "  second "]


def test_a_table_of_one_column_keeps_its_commas(save, read):
    queries = read(save('prompt\nQuestion, why?\n"Two\nlines"\n', "a.csv"))
    assert [query.messages[0].content for query in queries] == ["Question, why?", "Two\nlines"]


def test_a_title_is_not_taken_for_the_header(save, read):
    queries = read(save("Prompts\nprompt,topic\nHi,greeting\n", "a.csv"))
    assert [query.messages[0].content for query in queries] == ["Hi"]


def test_rows_know_their_lines(save):
    assert [row.line for row in read_rows([save(FILES["a.csv"], "a.csv")])] == [2, 4]
    assert [row.where[-13:] for row in read_rows([save(FILES["a.json"], "a.json")])] == [
        "a.json, row 1",
        "a.json, row 2",
    ]


def test_broken_rows_fail_alone(save, read):
    content = b'{"prompt": "a"\n{"prompt": "caf\xe9"}\n7\n{"id": "e", "prompt": " "}\n{"prompt": "x\\ud83d", "n": NaN}'
    *failures, query = read(save(content))
    assert [failure.reason for failure in failures] == ["broken_row"] * 3 + ["empty_query"]
    assert all(f"queries.jsonl, line {line}:" in failure.detail for line, failure in enumerate(failures, 1))
    assert "UTF-8" in failures[1].detail
    assert failures[3].id == "e"
    assert query.messages[0].content == "x\ufffd"


def test_a_table_row_is_never_cut_short(save, read):
    items = read(save('id,prompt\n1,Well, why?\n2,"Hi" he said\n3,Fine\n', "a.csv"))
    assert [getattr(item, "reason", None) for item in items] == ["broken_row", "broken_row", None]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", "\n\n", "has no rows"),
        ("a.json", "[]", "has no rows"),
        ("a.csv", "id,prompt\n", "has no rows"),
        ("a.csv", "name,body\nx,y\n", "Columns: 'name', 'body'"),
        ("a.csv", "prompt,Prompt\nx,y\n", "more than one column"),
        ("a.csv", 'id,prompt\n1,"open\n2,b\n', "line 2: a quote"),
        ("a.csv", "id,prompt\n1,é\n".encode("utf-16"), "UTF-8"),
        ("a.json", '[{"prompt": "a"},\n{"prompt" "b"}]', "row 2: not valid JSON"),
        ("a.json", '[{"prompt": "a"}', "Unterminated list"),
        ("a.jsonl", '{"prompt": "a", "question": "b"}', "--query-column"),
        ("a.jsonl.gz", gzip.compress(jsonl(ROWS), mtime=0)[:-12], "cannot read"),
        ("a.parquet", "version https://git-lfs", "Parquet"),
        ("a.xlsx", "PK", "cannot read .xlsx"),
    ],
)
def test_a_bad_file_is_refused_before_any_query(name, content, message, save):
    with pytest.raises(ConfigError, match=message):
        next(iter(QueryReader([save(ROWS, "good.jsonl"), save(content, name)])))


@pytest.mark.parametrize("missing", ["absent.jsonl", "absent/*.csv", "memory://absent.jsonl", "nosuch://a.jsonl"])
def test_a_missing_source_is_refused_at_once(missing, save):
    with pytest.raises(ConfigError, match="cannot read"):
        read_rows([save(ROWS), missing])


def test_a_url_is_shown_without_its_secrets():
    with pytest.raises(ConfigError) as refusal:
        read_rows(["memory://me:hunter2@bucket/a.jsonl?signature=hunter2"])
    assert "hunter2" not in str(refusal.value)


def test_a_folder_is_read_in_order_without_notes_or_output(save, read, tmp_path):
    save(ROWS[1:], "part/b.jsonl")
    save(table(ROWS[:1]), "a.csv")
    for name in ("README.txt", "._a.csv", ".cache/a.json", "notes.md", "out/failures.jsonl"):
        save("ignored", name)
    save(ROWS, "out/rubrics.jsonl")
    assert read(str(tmp_path)) == read(tmp_path.as_uri()) == read(str(tmp_path / "out")) == EXPECTED
    assert read(str(tmp_path / "p*/*.jsonl")) == EXPECTED[1:]


def test_wildchat_as_shipped(save, read):
    private = {"hashed_ip": "SECRET", "header": {"user-agent": "SECRET"}, "timestamp": datetime(2023, 4, 9, tzinfo=UTC)}

    def row(*texts):
        roles = ["user", "assistant"] * 2
        turns = [{"content": text, **private, "role": role} for text, role in zip(texts, roles, strict=False)]
        return {"conversation_hash": "h", "conversation": turns, "turn": len(texts) // 2, **private}

    path = save(parquet([row("a", "b", "c", "d"), row("a", "b"), row("", "b")], row_group_size=2), "train.parquet")
    long, short, empty = read(path)
    assert long == Query("h", (Message("user", "a"), Message("assistant", "b"), Message("user", "c")))
    assert (short.id, empty.id, empty.reason) == ("h#2", "h#3", "empty_query")
    assert read(path, first_turn=True)[0].messages == short.messages == (Message("user", "a"),)
    assert "SECRET" not in repr([empty, *read_rows([path], columns=["conversation"])])


@pytest.mark.parametrize(
    "row",
    ['{"prompt": "' + "a" * 16_000_000 + '"}', "[" * 101 + "]" * 101, "[" * 50_000, "[" + "[]," * 1_000_000 + "0]"],
    ids=["long", "deep", "very deep", "wide"],
)
def test_a_row_past_a_limit_fails_alone(row, save, read):
    first, failure, last = read(save(f'"a"\n{row}\n"b"\n'))
    assert (first.messages[0].content, failure.reason, last.messages[0].content) == ("a", "too_large", "b")


def test_a_parquet_row_past_the_limit_fails_alone(save, read):
    items = read(save(parquet([{"prompt": text} for text in ("a", "b" * 16_000_001, "c")]), "a.parquet"))
    assert [getattr(item, "reason", None) for item in items] == [None, "too_large", None]


@pytest.mark.parametrize(("name", "start"), [("a.jsonl", b'{"prompt": "'), ("a.json", b'["'), ("a.csv", b"prompt\n")])
def test_a_gzip_bomb_is_refused(name, start, save, read):
    bomb = gzip.compress(start) + gzip.compress(b"a" * 1_000_000) * 5_000
    with pytest.raises(ConfigError, match="limit"):
        read(save(bomb, name + ".gz"))


@pytest.mark.parametrize("name", ["a.jsonl.gz", "a.csv.gz"])
def test_endless_blank_rows_are_refused(name, save, read):
    bomb = gzip.compress(b'"prompt"\n') + gzip.compress(b" " * 1_000_000 + b"\n") * 5_000
    with pytest.raises(ConfigError, match="blank rows"):
        read(save(bomb, name))


@pytest.mark.skipif(not PUBLIC.exists(), reason="needs the public data")
def test_public_queries(read):
    queries = read(str(PUBLIC))
    assert len({query.id for query in queries}) == 2348
    assert {query.messages[-1].role for query in queries} == {"user"}


def test_a_large_file_has_its_rows_estimated(tmp_path, monkeypatch):
    monkeypatch.setattr("armor_async.formats.containers.dispatch._COUNTED_BY_LINE", 1000)
    path = tmp_path / "large.jsonl"
    path.write_text("".join(f'{{"prompt": "Question {n}"}}\n' for n in range(50_000)))
    assert QueryReader([str(path)]).count() == pytest.approx(50_000, rel=0.02)
