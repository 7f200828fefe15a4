from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from armor_async.cli.delivery import copying
from armor_async.cli.merge import merge_and_tell
from armor_async.cli.options import settings_and_selection
from armor_async.cli.run import generate_here, run_options
from armor_async.errors import ConfigError

if TYPE_CHECKING:
    from armor_async.formats import Selection
    from armor_async.settings import Settings


@click.command(short_help="Run shards on a Ray cluster, and merge them.")
@click.option("--shards", required=True, type=click.IntRange(1), metavar="N", help="Tasks, of one CPU each.")
@click.option("--address", metavar="HOST:PORT", help="The cluster.  [default: RAY_ADDRESS, or this machine's]")
@click.option("--retries", type=click.IntRange(0), default=5, show_default=True, help="Restarts for each shard.")
@run_options
def ray(
    inputs: tuple[str, ...],
    out: Path,
    shards: int,
    address: str | None,
    retries: int,
    copy_to: str | None,
    **options: Any,
) -> int:
    """As `armor run`, in N shards on a running Ray cluster, followed by `armor merge`.

    Every node needs armor-async installed, and INPUT and OUT at the same paths. Run the same command again to resume.
    """
    from armor_async.fleet.cluster import run_shards
    from armor_async.store.folder import RunFolder

    if "-" in inputs:
        raise ConfigError("Other nodes cannot read standard input. Give a file that they share, or a URL.")
    settings, selection = settings_and_selection(options)
    # The workers start in another folder.
    out = out.absolute()
    inputs = tuple(name if "://" in name or name.startswith("~/") else str(Path(name).absolute()) for name in inputs)
    settings = settings.model_copy(update={"prompts": settings.prompts and settings.prompts.absolute()})
    with copying(RunFolder(out), copy_to):
        run_shards(partial(_run_shard, inputs, out, settings, selection), out, shards, address=address, retries=retries)
        return merge_and_tell(out)


def _run_shard(
    inputs: tuple[str, ...], out: Path, settings: "Settings", selection: "Selection", shard: tuple[int, int]
) -> None:
    generate_here(inputs, out, settings.model_copy(update={"shard": shard}), selection)
