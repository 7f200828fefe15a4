from pathlib import Path

import click

from armor_async.cli import options as shared
from armor_async.cli.text import printable


@click.command(short_help="Take back a repair, a redo or an edit of a rubric.")
@click.argument("folder", type=shared.FOLDER, metavar="DIR")
@click.argument("query_id", metavar="ID")
@click.option("--to", type=int, metavar="VERSION", help="The version to go back to.  [default: the one before]")
def undo(folder: Path, query_id: str, to: int | None) -> None:
    """Give the rubric ID in DIR its earlier criteria, as a new version. `armor serve` may be running there."""
    from armor_async.jobs import undo as job

    click.echo(printable(f"{query_id} has the criteria of version {job.undo(folder, query_id, to)} again."))
