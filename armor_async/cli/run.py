from pathlib import Path
from typing import Any

import click

from armor_async.cli import options as shared
from armor_async.errors import EXIT_WITH_FAILURES


@click.command(short_help="Evolve a rubric for each query.")
@click.argument("inputs", nargs=-1, required=True, metavar="INPUT...")
@click.option("--out", required=True, type=shared.FOLDER, help="The run's folder.")
@shared.verifier_options
@shared.generator_options
@shared.method_option
@shared.plan_options
@shared.selection_options
@shared.limit_options
@click.option("--shard", metavar="I/N", help="Take part I of N, counting from 0.")
def run(inputs: tuple[str, ...], out: Path, **options: Any) -> int:
    """Evolve a rubric for each query in INPUT: files, folders, URLs, or - for standard input.

    Rubrics go to OUT/rubrics.jsonl as they finish. Run the same command again to resume.
    """
    from armor_async.cli.display import showing_progress
    from armor_async.cli.execute import execute
    from armor_async.inputs import QueryReader
    from armor_async.runs.generate import generate
    from armor_async.store.folder import RunFolder

    settings, selection = shared.settings_and_selection(options)
    with showing_progress() as observer:
        result = execute(generate(QueryReader(inputs, selection), out, settings, observer=observer))
    folder = RunFolder(out, settings.shard)
    click.echo(f"Wrote {folder.rubrics}" + (f" and {folder.failures}" if result.failed else ""))
    return EXIT_WITH_FAILURES if result.failed else 0
