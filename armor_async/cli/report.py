from pathlib import Path

import click

from armor_async.cli import options as shared
from armor_async.cli.text import printable


@click.command(short_help="Write the report of a run or a training log as one HTML file.")
@click.argument("folder", type=shared.FOLDER, metavar="DIR")
def report(folder: Path) -> None:
    """Write DIR/report.html, which works offline, and the figures of each round as rounds.csv and rounds.json.

    DIR is the folder of a run, an eval or an audit. Evals and audits in its subfolders are shown too.

    DIR may also be a training log. Where a run and a log share a folder, the log's page is training.html.
    """
    from armor_async.report.page import write_report
    from armor_async.report.training.page import write_training_report
    from armor_async.report.training.story import holds_a_run
    from armor_async.store.rollouts import is_log

    written = write_report(folder) if holds_a_run(folder) or not is_log(folder) else []
    written += write_training_report(folder) if is_log(folder) else []
    click.echo(printable(f"Wrote {', '.join(map(str, written))}"))
