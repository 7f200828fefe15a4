import os
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from shlex import quote
from typing import TYPE_CHECKING, Any

import click

from armor_async.cli import options as shared
from armor_async.cli.delivery import copy_option, copying
from armor_async.cli.text import printable, shorten
from armor_async.errors import EXIT_WITH_FAILURES

if TYPE_CHECKING:
    from armor_async.formats import Selection
    from armor_async.jobs.intake import Redo
    from armor_async.jobs.progress import Snapshot
    from armor_async.settings import Settings
    from armor_async.store.folder import RunFolder

_SAMPLED = 12
_WIDTH = 116

run_options = shared.together(
    click.argument("inputs", nargs=-1, required=True, metavar="INPUT..."),
    click.option("--out", required=True, type=shared.FOLDER, help="The run's folder."),
    shared.verifier_options,
    shared.generator_options,
    shared.method_option,
    shared.plan_options,
    shared.rules_option,
    shared.selection_options,
    shared.limit_options,
    copy_option,
)


@click.command(short_help="Evolve a rubric for each query.")
@run_options
@click.option("--shard", metavar="I/N", help="Take part I of N, from 0. In a Kubernetes or Slurm array, auto/N.")
@click.option("--redo", multiple=True, metavar="ID|FILE", help="Make these rubrics afresh. A file has one id a line.")
@click.option("--redo-warning", multiple=True, metavar="NAME", help="Make afresh the rubrics with this warning.")
@click.option("--allow-failures", is_flag=True, help="Exit 0 in place of 3, for schedulers that know no other success.")
def run(inputs: tuple[str, ...], out: Path, copy_to: str | None, allow_failures: bool, **options: Any) -> int:
    """Evolve a rubric for each query in INPUT: files, folders, URLs, or - for standard input.

    Rubrics go to OUT/rubrics.jsonl as they finish. Run the same command again to resume.
    """
    from armor_async.store.folder import RunFolder

    redo = _redo(options.pop("redo"), options.pop("redo_warning"))
    settings, selection = shared.settings_and_selection(options)
    folder = RunFolder(out, settings.shard)
    with copying(folder, copy_to):
        result = generate_here(inputs, out, settings, selection, redo)
        click.echo(printable("\n".join(_closing(folder, result))))
    return EXIT_WITH_FAILURES if result.failed and not allow_failures else 0


def _closing(folder: "RunFolder", result: "Snapshot") -> Iterator[str]:
    from armor_async.jobs.record import Record

    if (contents := result.contents) and contents.rubrics:
        with folder.rubrics.open("rb") as lines:
            first = list(map(Record.from_json, islice(lines, _SAMPLED)))
        shown = max(first, key=lambda record: (not record.warnings, record.criteria != record.initial_criteria))
        yield f"\n{shorten(shown.id, 40)}: {shorten(shown.messages[-1].content[:1000], _WIDTH - 42)}"
        yield from (f"  - {shorten(criterion.text[:1000], _WIDTH - 4)}" for criterion in shown.criteria[:_SAMPLED])
        if contents.outcomes and contents.warnings.get("never_attacked", 0) > contents.rubrics / 2:
            yield "\nMost rubrics met no real attack, so this run has shown little. Try the models with armor check."
    yield f"\nWrote {folder.rubrics}" + (f" and {folder.failures}" if result.failed else "")
    out = quote(str(folder.root))
    if folder.shard:
        yield f"Next, once every shard has finished: armor merge {out}"
    elif result.finished:
        yield f"Next: armor report {out}, then armor export {out} --format trl --out train.jsonl"


def _redo(named: tuple[str, ...], warnings: tuple[str, ...]) -> "Redo":
    from armor_async.formats.ids import read_ids
    from armor_async.jobs.intake import Redo

    # Unlike Path, `os.path` takes an id that is too long to be a file's name.
    ids = (read_ids(Path(name)) if os.path.isfile(name) else {name} for name in named)  # noqa: PTH113
    return Redo(frozenset().union(*ids), frozenset(warnings))


def generate_here(
    inputs: tuple[str, ...], out: Path, settings: "Settings", selection: "Selection", redo: "Redo | None" = None
) -> "Snapshot":
    from armor_async.cli.display import showing_progress
    from armor_async.cli.execute import execute
    from armor_async.formats import QueryReader
    from armor_async.jobs.generate import generate

    with showing_progress() as observer:
        return execute(generate(QueryReader(inputs, selection), out, settings, redo=redo, observer=observer))
