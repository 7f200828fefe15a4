from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from armor_async.cli import options as shared
from armor_async.cli.delivery import copy_option, copying
from armor_async.cli.text import printable
from armor_async.errors import EXIT_WITH_FAILURES

if TYPE_CHECKING:
    from armor_async.formats import Selection
    from armor_async.jobs.progress import Snapshot
    from armor_async.settings import Settings

run_options = shared.together(
    click.argument("inputs", nargs=-1, required=True, metavar="INPUT..."),
    click.option("--out", required=True, type=shared.FOLDER, help="The run's folder."),
    shared.verifier_options,
    shared.generator_options,
    shared.method_option,
    shared.plan_options,
    shared.selection_options,
    shared.limit_options,
    copy_option,
)


@click.command(short_help="Evolve a rubric for each query.")
@run_options
@click.option("--shard", metavar="I/N", help="Take part I of N, from 0. In a Kubernetes or Slurm array, auto/N.")
@click.option("--allow-failures", is_flag=True, help="Exit 0 in place of 3, for schedulers that know no other success.")
def run(inputs: tuple[str, ...], out: Path, copy_to: str | None, allow_failures: bool, **options: Any) -> int:
    """Evolve a rubric for each query in INPUT: files, folders, URLs, or - for standard input.

    Rubrics go to OUT/rubrics.jsonl as they finish. Run the same command again to resume.
    """
    from armor_async.store.folder import RunFolder

    settings, selection = shared.settings_and_selection(options)
    folder = RunFolder(out, settings.shard)
    with copying(folder, copy_to):
        result = generate_here(inputs, out, settings, selection)
        click.echo(printable(f"Wrote {folder.rubrics}" + (f" and {folder.failures}" if result.failed else "")))
    return EXIT_WITH_FAILURES if result.failed and not allow_failures else 0


def generate_here(inputs: tuple[str, ...], out: Path, settings: "Settings", selection: "Selection") -> "Snapshot":
    from armor_async.cli.display import showing_progress
    from armor_async.cli.execute import execute
    from armor_async.formats import QueryReader
    from armor_async.jobs.generate import generate

    with showing_progress() as observer:
        return execute(generate(QueryReader(inputs, selection), out, settings, observer=observer))
