from pathlib import Path

import click

from armor_async.cli.delivery import copy_option, copying
from armor_async.cli.options import FOLDER
from armor_async.cli.tables import table
from armor_async.cli.text import printable
from armor_async.errors import EXIT_WITH_FAILURES


@click.command(short_help="Join the shards of a run.")
@click.argument("out", type=FOLDER, metavar="DIR")
@copy_option
def merge(out: Path, copy_to: str | None) -> int:
    """Join the finished shards that shared DIR into DIR/rubrics.jsonl and DIR/failures.jsonl."""
    from armor_async.store.folder import RunFolder

    with copying(RunFolder(out), copy_to):
        return merge_and_tell(out)


def merge_and_tell(out: Path) -> int:
    from armor_async.fleet.merge import merge as join
    from armor_async.store.folder import RunFolder

    shares, folder = join(out), RunFolder(out)
    counts = {share.shard: [share.rows, share.rubrics, share.failures] for share in shares}
    rows, rubrics, failures = counts["all"] = [sum(column) for column in zip(*counts.values(), strict=True)]
    lines = ([name, *(f"{count:,}" for count in found)] for name, found in counts.items())
    click.echo(table(("shard", "rows", "rubrics", "failures"), lines))
    click.echo(f"All {rows:,} selected rows are accounted for: {rubrics:,} rubrics and {failures:,} failures.")
    if unselected := sum(share.unselected for share in shares):
        click.echo(f"{unselected:,} rubrics of rows that only earlier runs selected stay in the shards' folders.")
    click.echo(printable(f"Wrote {folder.rubrics}" + (f" and {folder.failures}" if failures else "")))
    return EXIT_WITH_FAILURES if failures else 0
