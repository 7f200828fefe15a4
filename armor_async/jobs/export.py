"""Rubrics in the shapes that trainers and other graders read. Every one of them reads back."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from armor_async.errors import ConfigError
from armor_async.jobs.score_inputs import RubricRow
from armor_async.query import Failure, Query
from armor_async.scoring import rubric_row, rubric_text
from armor_async.scoring.healthbench import Tags
from armor_async.store.files import json_line, replace_file

Json = dict[str, Any]

_ROWS_PER_GROUP = 2000


def _prompt(query: Query) -> Any:
    return rubric_row(query)["messages"]


def _trl(row: RubricRow, index: int) -> Json:
    return {"id": row.query.id, "prompt": _prompt(row.query), "rubric": rubric_text(row.query)}


def _verl(row: RubricRow, index: int) -> Json:
    return {
        "data_source": "armor",
        "prompt": _prompt(row.query),
        "reward_model": {"style": "rule", "ground_truth": rubric_text(row.query)},
        "extra_info": {"index": index, "id": row.query.id},
    }


def _openrlhf(row: RubricRow, index: int) -> Json:
    return {"id": row.query.id, "prompt": _prompt(row.query), "label": rubric_text(row.query)}


def _healthbench(row: RubricRow, index: int) -> Json:
    query = row.query
    if not any(criterion.weight > 0 for criterion in query.criteria):
        raise ValueError("HealthBench cannot score a rubric without a positive weight")
    tags = row.tags or Tags((), ((),) * len(query.criteria))
    return {
        "prompt_id": query.id,
        "prompt": _prompt(query),
        "example_tags": tags.example,
        "rubrics": [
            {"criterion": criterion.text, "points": criterion.weight, "tags": names}
            for criterion, names in zip(query.criteria, tags.criteria, strict=True)
        ],
        "ideal_completions_data": None,
    }


def _autorubric(row: RubricRow, index: int) -> Json:
    query = row.query
    turns = [f"{message.role}: {message.content}" for message in query.messages]
    return {
        "description": query.id,
        "prompt": "\n\n".join(turns) if len(turns) > 1 else query.messages[0].content,
        "submission": "",
        # autorubric passes over the id and the messages, which keep a conversation whole on the way back.
        "rubric": {
            "id": query.id,
            "messages": _prompt(query),
            "criteria": [{"requirement": criterion.text, "weight": criterion.weight} for criterion in query.criteria],
        },
    }


def _write_lines(out: Path, rows: Iterator[Json]) -> None:
    replace_file(out, (json_line(row) + b"\n" for row in rows))


def _write_dataset(out: Path, rows: Iterator[Json]) -> None:
    def chunks() -> Iterator[bytes]:
        yield b'{\n"prompt": null,\n"rubric": null,\n"items": ['
        for index, row in enumerate(rows):
            yield (b",\n" if index else b"\n") + json_line(row)
        yield b"\n]}\n"

    replace_file(out, chunks())


def _write_parquet(out: Path, rows: Iterator[Json]) -> None:
    import pyarrow
    import pyarrow.parquet

    def next_table() -> Any:
        return pyarrow.Table.from_pylist(list(islice(rows, _ROWS_PER_GROUP)))

    table, packed = next_table(), pyarrow.BufferOutputStream()
    with pyarrow.parquet.ParquetWriter(packed, table.schema) as writer:
        while table.num_rows:
            writer.write_table(table)
            table = next_table()
    replace_file(out, [packed.getvalue()])


@dataclass(frozen=True, slots=True)
class Format:
    shape: Callable[[RubricRow, int], Json]
    writers: dict[str, Callable[[Path, Iterator[Json]], None]]


FORMATS = {
    "trl": Format(_trl, {".jsonl": _write_lines, ".parquet": _write_parquet}),
    "verl": Format(_verl, {".parquet": _write_parquet, ".jsonl": _write_lines}),
    "openrlhf": Format(_openrlhf, {".jsonl": _write_lines, ".parquet": _write_parquet}),
    "healthbench": Format(_healthbench, {".jsonl": _write_lines}),
    "autorubric": Format(_autorubric, {".json": _write_dataset}),
}


@dataclass(slots=True)
class Exported:
    rows: int = 0
    left_out: list[Failure] = field(default_factory=list)


def export(rows: Iterable[RubricRow | Failure], format_name: str, out: Path) -> Exported:
    """`out` is replaced whole or not at all. Its extension chooses among the format's kinds of file."""
    shape, writers = FORMATS[format_name].shape, FORMATS[format_name].writers
    if (write := writers.get(out.suffix.lower())) is None:
        raise ConfigError(f"For {format_name}, --out should end in {' or '.join(writers)}.")
    result = Exported()

    def shaped() -> Iterator[Json]:
        for row in rows:
            if isinstance(row, Failure):
                result.left_out.append(row)
                continue
            try:
                yield shape(row, result.rows)
                result.rows += 1
            except ValueError as error:
                result.left_out.append(Failure(row.query.id, "bad_rubric", f"{row.query.id}: {error}"))

    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        write(out, shaped())
    except OSError as error:
        raise ConfigError(f"Cannot write {out}: {error.strerror or error}.") from error
    return result
