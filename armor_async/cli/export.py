from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from armor_async.cli import options as shared
from armor_async.cli.score import FILE, layout_from, rubric_options
from armor_async.cli.text import counts, printable
from armor_async.errors import EXIT_WITH_FAILURES, ConfigError

if TYPE_CHECKING:
    from armor_async.jobs.export import Curation, Exported

_SHOWN_FAILURES = 10


@click.command(short_help="Write a training set, or rubrics for another grader.")
@click.argument("rubrics", nargs=-1, required=True, metavar="RUBRICS...")
@click.option(
    "--format",
    "format_name",
    required=True,
    type=click.Choice(["trl", "verl", "openrlhf", "healthbench", "autorubric"]),
)
@click.option("--out", required=True, type=FILE, help=".jsonl; for trainers also .parquet; for autorubric .json.")
@click.option("--exclude", multiple=True, type=FILE, help="Leave out these ids, one a line.")
@click.option("--skip-warning", multiple=True, metavar="NAME", help="Leave out rubrics with this warning.")
@click.option("--keep-warning", multiple=True, metavar="NAME", help="Keep those that are unfit or left_input.")
@shared.near_duplicates_option
@click.option(
    "--validation",
    type=click.FloatRange(0, 1, max_open=True),
    metavar="SHARE",
    help="Put this share, chosen by id, in STEM.validation.SUFFIX.",
)
@click.option("--rules", type=FILE, help="Criteria to add to every rubric: rows of text, weight, required.")
@shared.reasoning_option
@shared.keep_columns_option
@rubric_options
def export(rubrics: tuple[str, ...], format_name: str, out: Path, **options: Any) -> int:
    """Write RUBRICS, files or runs' folders, in the shape that a trainer or another grader reads.

    Where several have a rubric for one query, the first wins.
    """
    from armor_async.formats.exports import FORMATS
    from armor_async.formats.rubrics import rubrics_file
    from armor_async.jobs.export import export as write
    from armor_async.jobs.export import validation_file
    from armor_async.store.files import refuse_to_overwrite

    curation, held_out = _curation(options), validation_file(out)
    inputs = [*map(rubrics_file, rubrics), *(str(path) for path in (*options["exclude"], options["rules"]) if path)]
    for path in (out, held_out) if curation.validation else (out,):
        refuse_to_overwrite(path, *inputs)
    layout = replace(layout_from(options), keep_columns=options["keep_columns"])
    result = write(rubrics, layout, format_name, out, curation)
    notes = [*_left_out(result, curation), *_changed(result)]
    if options["exclude"] and not curation.exclude:
        notes.append("--exclude lists no id.")
    if result.with_required and FORMATS[format_name].for_other_graders:
        notes.append(f"{result.with_required:,} rubrics have a required criterion, which {format_name} only weighs.")
    if not curation.validation and held_out.exists():
        notes.append(f"{held_out} is from an earlier export, and its queries may now be in {out} too.")
    for note in notes:
        click.echo(printable(note), err=True)
    if not result.files:
        raise ConfigError(f"No rubric is left for {out}, so nothing was written.")
    click.echo(printable("Wrote " + " and ".join(f"{n:,} rubrics to {path}" for path, n in result.files.items())))
    return EXIT_WITH_FAILURES if result.broken else 0


def _curation(options: dict[str, Any]) -> "Curation":
    from armor_async.formats.ids import read_ids
    from armor_async.formats.rules import read_rules
    from armor_async.jobs.export import SKIPPED_BY_DEFAULT, Curation

    return Curation(
        exclude=frozenset().union(*map(read_ids, options["exclude"])),
        skip_warnings=SKIPPED_BY_DEFAULT.difference(options["keep_warning"]).union(options["skip_warning"]),
        drop_near_duplicates=options["drop_near_duplicates"],
        rules=read_rules(options["rules"]) if options["rules"] else (),
        validation=options["validation"],
        reasoning=options["reasoning"],
    )


def _left_out(result: "Exported", curation: "Curation") -> Iterator[str]:
    from armor_async.jobs.export import SKIPPED_BY_DEFAULT

    yield from (f"Left out {failure.detail}" for failure in result.broken[:_SHOWN_FAILURES])
    if result.broken:
        yield f"Left out {len(result.broken):,} rows that cannot be exported."
    if curation.exclude:
        unknown = curation.exclude - result.excluded
        rest = f" No rubric has the other {len(unknown):,}, such as {min(unknown)[:80]!r}." if unknown else ""
        yield f"Left out {len(result.excluded):,} excluded ids.{rest}"
    for name in sorted(curation.skip_warnings):
        note = f"Left out {result.skipped[name]:,} rubrics with the warning {name}."
        if name not in SKIPPED_BY_DEFAULT:
            yield note
        elif result.skipped[name]:
            yield f"{note} --keep-warning {name} keeps them."
    if result.repeats:
        yield f"Left out {result.repeats:,} rubrics for an id and query that already had one."
    if curation.drop_near_duplicates:
        yield f"Left out {result.near_duplicates:,} near-duplicates."


def _changed(result: "Exported") -> Iterator[str]:
    if result.renamed:
        yield f"{result.renamed:,} ids were taken by other queries, and got a suffix: #2, #3..."
    for name, written in result.renamed_columns.items():
        yield f"The format has its own column {name!r}, so yours is {written!r}."
    if result.warnings:
        yield f"Written with warnings: {counts(result.warnings)}. --skip-warning NAME leaves them out."
