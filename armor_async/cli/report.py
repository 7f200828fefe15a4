from pathlib import Path

import click

from armor_async.cli import options as shared
from armor_async.cli.text import printable


@click.command(short_help="Write a run's report as one HTML file.")
@click.argument("folder", type=shared.FOLDER, metavar="DIR")
def report(folder: Path) -> None:
    """Write DIR/report.html, which works offline, and the figures of each round as rounds.csv and rounds.json.

    DIR is the folder of a run, an eval or an audit. Evals and audits in its subfolders are shown too.
    """
    from armor_async.report.page import write_report

    click.echo(printable(f"Wrote {', '.join(map(str, write_report(folder)))}"))
