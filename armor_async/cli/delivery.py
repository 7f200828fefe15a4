"""`--copy-to`, for the commands that finish a run."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

from armor_async.cli.text import printable

if TYPE_CHECKING:
    from armor_async.store.folder import RunFolder

copy_option = click.option("--copy-to", metavar="URL", help="Copy the finished output there, as to s3://BUCKET/PATH.")


@contextmanager
def copying(folder: "RunFolder", url: str | None) -> Iterator[None]:
    """Checks the destination before the work, and copies to it if the work ends well."""
    if not url:
        yield
        return
    from armor_async.fleet.destination import Destination

    destination = Destination(url, folder)
    yield
    destination.copy()
    click.echo(printable(f"Copied to {destination.url}"))
