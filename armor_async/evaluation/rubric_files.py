"""Files of finished rubrics, ours or anyone's, to be graded or audited."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from armor_async.errors import ConfigError
from armor_async.evaluation.naming import name_of, query_key, unused
from armor_async.formats import BadRow, NegativeWeights, Row, criteria_from, read_rows
from armor_async.formats.fields import RowError, Unclear
from armor_async.formats.queries import Layout
from armor_async.formats.rows import content_id
from armor_async.query import Failure, Query
from armor_async.rubric import Rubric


@dataclass(frozen=True, slots=True)
class RubricRow:
    """`initial` and `warnings` are empty unless the row records them."""

    query: Query
    initial: Rubric
    warnings: list[str]


@dataclass(slots=True)
class RubricFile:
    """`evolved` is whether any rubric differs from its initial one."""

    name: str
    source: str
    evolved: bool = False
    rows: list[RubricRow] = field(default_factory=list)
    by_query: dict[str, list[RubricRow]] = field(default_factory=dict)
    failures: list[Failure] = field(default_factory=list)


def read_rubric_files(
    sources: Sequence[str], negative_weights: NegativeWeights | None = None, taken: Collection[str] = ()
) -> list[RubricFile]:
    """A run's folder stands for its `rubrics.jsonl`, and an eval's for the file of each method."""
    layout = Layout(from_rubrics=True, negative_weights=negative_weights)
    files: list[RubricFile] = []
    for source in sources:
        inside = [*Path(source).glob("rubrics.jsonl"), *sorted(Path(source).glob("rubrics/*.jsonl"))]
        for path in [*map(str, inside)] or [source]:
            files.append(_read(path, unused(name_of(path), [*taken, *(file.name for file in files)]), layout))
    return files


def _read(source: str, name: str, layout: Layout) -> RubricFile:
    file = RubricFile(name, source)
    for row in read_rows([source], columns=[*layout.columns(), "initial_criteria", "warnings"]):
        if isinstance(row, BadRow):
            file.failures.append(Failure(row.digest, row.reason, f"{row.where}: {row.detail}"))
            continue
        try:
            read = _rubric_row(row, layout)
        except Unclear as error:
            raise ConfigError(f"{row.where}: {error}") from None
        except RowError as error:
            file.failures.append(Failure(content_id(repr(row.fields)), error.reason, f"{row.where}: {error}"))
        else:
            file.by_query.setdefault(query_key(read.query.messages), []).append(read)
            file.rows.append(read)
            file.evolved |= read.initial not in ((), read.query.criteria)
    if not file.by_query:
        raise ConfigError(file.failures[0].detail if file.failures else f"{source} has no rows")
    return file


def _rubric_row(row: Row, layout: Layout) -> RubricRow:
    first, warnings = row.get("initial_criteria"), row.get("warnings")
    initial = criteria_from({"criteria": first}, layout.negative_weights) if first else ()
    return RubricRow(layout.query(row.fields), initial, [*map(str, warnings)] if isinstance(warnings, list) else [])
