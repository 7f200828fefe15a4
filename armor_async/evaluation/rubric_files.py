"""Files of finished rubrics, ours or anyone's, to be graded or audited."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from armor_async.evaluation.naming import name_of, query_key, unused
from armor_async.formats import NegativeWeights
from armor_async.formats.queries import Layout
from armor_async.formats.rubrics import RubricRow as RubricRow
from armor_async.formats.rubrics import read_rubrics
from armor_async.query import Failure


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
    for row in read_rubrics(source, layout):
        if isinstance(row, Failure):
            file.failures.append(row)
        else:
            file.by_query.setdefault(query_key(row.query.messages), []).append(row)
            file.rows.append(row)
            file.evolved |= row.initial not in ((), row.query.criteria)
    return file
