"""From runs and files of rubrics to a training set: what is left out, what is added, and which rows validate."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile

from armor_async.errors import ConfigError
from armor_async.formats.exports import FORMATS, Format, Json
from armor_async.formats.ids import distinct_id, hashed, in_validation
from armor_async.formats.queries import Layout
from armor_async.formats.rubrics import RubricRow, read_rubrics
from armor_async.formats.tally import Tally
from armor_async.jobs.export_files import Split, write_splits
from armor_async.query import Failure
from armor_async.rubric import Rubric
from armor_async.store.folder import RunFolder

SKIPPED_BY_DEFAULT = frozenset({"unfit", "left_input"})


@dataclass(frozen=True, slots=True, kw_only=True)
class Curation:
    exclude: frozenset[str] = frozenset()
    skip_warnings: frozenset[str] = SKIPPED_BY_DEFAULT
    drop_near_duplicates: bool = False
    rules: Rubric = ()
    validation: float | None = None
    reasoning: str = "auto"


@dataclass(slots=True)
class Exported:
    """`skipped` counts the rows left out by warning, and `warnings` those written with one."""

    files: dict[Path, int] = field(default_factory=dict)
    broken: list[Failure] = field(default_factory=list)
    excluded: set[str] = field(default_factory=set)
    skipped: Counter[str] = field(default_factory=Counter)
    repeats: int = 0
    near_duplicates: int = 0
    renamed: int = 0
    renamed_columns: dict[str, str] = field(default_factory=dict)
    warnings: Counter[str] = field(default_factory=Counter)
    with_required: int = 0


def validation_file(out: Path) -> Path:
    return out.with_name(f"{out.stem}.validation{out.suffix}")


def export(sources: Sequence[str], layout: Layout, format_name: str, out: Path, curation: Curation) -> Exported:
    """Writes nothing if no row is left for `out`."""
    form, result = FORMATS[format_name], Exported()
    if out.suffix.lower() not in form.suffixes:
        raise ConfigError(f"For {format_name}, --out should end in {' or '.join(form.suffixes)}.")
    rows = chain.from_iterable([_rubrics_in(source, layout) for source in sources])
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:
            paths = [out, validation_file(out)] if curation.validation else [out]
            splits = [Split(path, stack.enter_context(TemporaryFile(dir=out.parent))) for path in paths]
            seen = stack.enter_context(closing(Tally()))
            chosen = _without_repeats(_wanted(rows, curation, result), seen, result)
            for row in _without_near_duplicates(chosen, result) if curation.drop_near_duplicates else chosen:
                split = splits[-1 if in_validation(row.query.id, curation.validation or 0) else 0]
                finished = replace(row.with_rules(curation.rules), reasoning=curation.reasoning)
                _add(finished, form, split, seen, result)
            if splits[0].rows:
                write_splits(splits)
                result.files = {split.path: split.rows for split in splits}
    except OSError as error:
        raise ConfigError(f"Cannot write {out}: {error.strerror or error}.") from error
    return result


def _rubrics_in(source: str, layout: Layout) -> Iterator[RubricRow | Failure]:
    folder = RunFolder(Path(source))
    if folder.shard_counts() and not folder.rubrics.exists():
        raise ConfigError(f"{source} is in shards. Run `armor merge {source}` first.")
    return read_rubrics(source, layout)


def _wanted(rows: Iterable[RubricRow | Failure], curation: Curation, result: Exported) -> Iterator[RubricRow]:
    for row in rows:
        if (name := (row.id if isinstance(row, Failure) else row.query.id).strip()) in curation.exclude:
            result.excluded.add(name)
        elif isinstance(row, Failure):
            result.broken.append(row)
        elif flagged := curation.skip_warnings.intersection(row.warnings):
            result.skipped[min(flagged)] += 1
        else:
            yield row


def _without_repeats(rows: Iterable[RubricRow], seen: Tally, result: Exported) -> Iterator[RubricRow]:
    """The first rubric for one id and query is kept. Two data sets may well use one id for different queries."""
    for row in rows:
        if seen.add(hashed(replace(row.query, criteria=()).digest() + row.query.id, b"query")) > 1:
            result.repeats += 1
        else:
            yield row


def _without_near_duplicates(rows: Iterable[RubricRow], result: Exported) -> Iterator[RubricRow]:
    from armor_async.formats.near_duplicates import NearDuplicates

    with closing(NearDuplicates()) as index:
        for row in rows:
            if index.repeats(row.query):
                result.near_duplicates += 1
            else:
                yield row


def _add(row: RubricRow, form: Format, split: Split, seen: Tally, result: Exported) -> None:
    if (name := distinct_id(row.query.id, seen)) != row.query.id:
        row = replace(row, query=replace(row.query, id=name))
        result.renamed += 1
    try:
        shaped = form.shape(row, split.rows)
    except ValueError as error:
        result.broken.append(Failure(name, "bad_rubric", f"{name}: {error}"))
        return
    split.add(shaped | _own_columns(row, form, shaped, result))
    result.warnings.update(row.warnings)
    result.with_required += any(criterion.required for criterion in row.query.criteria)


def _own_columns(row: RubricRow, form: Format, shaped: Json, result: Exported) -> Json:
    columns = {}
    for name, value in row.query.columns.items():
        if name not in form.takes:
            columns[result.renamed_columns.setdefault(name, f"input_{name}") if name in shaped else name] = value
    return columns
