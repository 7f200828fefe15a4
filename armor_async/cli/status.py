from pathlib import Path

import click

from armor_async.cli import options as shared


@click.command(short_help="Show how a run is going.")
@click.argument("folder", type=shared.FOLDER, metavar="DIR")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def status(folder: Path, as_json: bool) -> None:
    """Show the progress, spend, ETA, bottleneck and errors of the run in DIR, with its shards summed.

    It reads only what the run publishes, so it is safe at any time and from any host.
    """
    import orjson
    from rich.console import Console

    from armor_async.cli.panel import status_panel
    from armor_async.jobs.status import read_status

    found = read_status(folder)
    if as_json:
        click.echo(orjson.dumps(found, option=orjson.OPT_INDENT_2))
    else:
        Console().print(status_panel(found))
