from pathlib import Path
from typing import Any

import click

from armor_async.cli.score import FILE, layout_from, rubric_options
from armor_async.cli.text import printable
from armor_async.errors import EXIT_WITH_FAILURES

_SHOWN_FAILURES = 10


@click.command(short_help="Write rubrics for a trainer or another grader.")
@click.argument("rubrics")
@click.option(
    "--format",
    "format_name",
    required=True,
    type=click.Choice(["trl", "verl", "openrlhf", "healthbench", "autorubric"]),
)
@click.option("--out", required=True, type=FILE, help=".jsonl; for trainers also .parquet; for autorubric .json.")
@rubric_options
def export(rubrics: str, format_name: str, out: Path, **options: Any) -> int:
    """Write RUBRICS, a file or a run's folder, in the shape that a trainer or another grader reads."""
    from armor_async.jobs.export import export as write
    from armor_async.jobs.score_inputs import read_rubrics, refuse_to_overwrite, rubrics_file

    rubrics = rubrics_file(rubrics)
    refuse_to_overwrite(out, rubrics)
    result = write(read_rubrics(rubrics, layout_from(options)), format_name, out)
    for failure in result.left_out[:_SHOWN_FAILURES]:
        click.echo(printable(f"Left out {failure.detail}"), err=True)
    left_out = f", and left out {len(result.left_out):,}" if result.left_out else ""
    click.echo(printable(f"Wrote {result.rows:,} rubrics to {out}{left_out}"))
    return EXIT_WITH_FAILURES if result.left_out else 0
