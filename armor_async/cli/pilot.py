from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from armor_async.cli import options as shared
from armor_async.cli.tables import show, table
from armor_async.cli.text import dollars, duration
from armor_async.errors import EXIT_WITH_FAILURES, ConfigError

if TYPE_CHECKING:
    from armor_async.jobs.pilot import LaneProjection, Projection
    from armor_async.jobs.pilot_sample import Range

_SAMPLE = 50


@click.command(short_help="Project a run's cost and time from a sample.")
@click.argument("inputs", nargs=-1, required=True, metavar="INPUT...")
@click.option("--out", required=True, type=shared.FOLDER, help="The folder that the full run will use.")
@click.option("--rollouts", type=click.IntRange(1), default=8, show_default=True, help="Per query, in training.")
@shared.verifier_options
@shared.generator_options
@shared.method_option
@shared.plan_options
@shared.selection_options
@shared.limit_options
@click.option("--shard", metavar="I/N", help="Sample and project part I of N alone, counting from 0.")
def pilot(inputs: tuple[str, ...], out: Path, rollouts: int, **options: Any) -> int:
    """Evolve a random sample of INPUT (--sample, 50 by default), and project dollars and hours for all of it.

    armor run with the same --out then reuses the pilot's calls.
    """
    from armor_async.cli.display import showing_progress
    from armor_async.cli.execute import execute
    from armor_async.formats import QueryReader
    from armor_async.jobs import pilot as job
    from armor_async.jobs.pilot_sample import draw
    from armor_async.store.folder import RunFolder

    settings, selection = shared.settings_and_selection(options)
    if selection.sample == 1:
        raise ConfigError("A range needs a --sample of at least 2.")
    sample = draw(QueryReader(inputs, replace(selection, sample=None)), selection.sample or _SAMPLE, selection.seed)
    with showing_progress() as observer:
        projection = execute(job.pilot(sample, out, settings, rollouts=rollouts, observer=observer))
    folder = RunFolder(out, settings.shard)
    if projection is None:
        show([f"No query got a rubric, so there is nothing to project. See {folder.failures}."])
        return EXIT_WITH_FAILURES
    cap = settings.max_cost and settings.max_cost / settings.shard_count
    closing = f"Wrote {folder.path / job.SUMMARY}. armor run with the same --out reuses these calls."
    lanes = table(["model", "calls", "tokens", "limit a minute", "takes"], map(_lane_row, projection.lanes))
    show(["\n".join(_headline(projection)), lanes, "\n".join(_cautions(projection, cap)), closing])
    return EXIT_WITH_FAILURES if projection.failed else 0


def _ranged(estimate: "Range", written: Callable[[float], str]) -> str:
    return f"{written(estimate.value)} ({written(estimate.low)} to {written(estimate.high)})"


def _headline(found: "Projection") -> Iterator[str]:
    yield f"All {found.queries:,} queries, projected from {found.sampled:,}:"
    yield "cost      " + (_ranged(found.cost_usd, dollars) if found.cost_usd else "unknown (set --price)")
    if all(lane.limits for lane in found.lanes):
        yield f"time      {_ranged(found.seconds, duration)}"
    else:
        yield f"time      at least {duration(found.seconds.low)}; {duration(found.seconds.high)} at the pilot's pace"
    cost = _ranged(found.training_usd, dollars) if found.training_usd else "unknown dollars"
    calls = f"{found.training_calls.value:,.0f} verifier calls at {found.rollouts} rollouts"
    yield f"training  {cost} an epoch: {calls}"


def _lane_row(lane: "LaneProjection") -> list[str]:
    limit = next((amount for name, amount in lane.limits.items() if name == lane.held_by), None)
    held = f"{limit:,.0f} {lane.held_by.replace('_', ' ')}" if limit else "concurrency" if lane.limits else "none met"
    takes = duration(lane.seconds.value) if lane.limits else "unknown"
    return [lane.model, f"{lane.calls:,.0f}", f"{lane.tokens / 1e6:,.1f} M", held, takes]


def _cautions(found: "Projection", cap: float | None) -> Iterator[str]:
    if unlimited := [lane.model for lane in found.lanes if not lane.limits]:
        yield f"The pilot met no limit on {' or '.join(unlimited)}. The full run may: give yours as --rpm or --tpm."
    if found.met_daily_quota:
        yield "The pilot used up a daily quota. The time leaves out the wait for each day's reset."
    else:
        yield "A daily quota does not show until it runs out. Check yours against the calls and tokens above."
    if cap and found.cost_usd and found.cost_usd.high > cap:
        yield f"The full run may stop at --max-cost, {dollars(cap)}."
    if found.training_usd:
        yield "Training is the verifier's bill alone, for responses as long as the attacks were."
    if found.failed:
        yield f"{found.failed:,} sampled queries failed, and the projection takes the same share to fail."
    if found.unreadable:
        yield f"{found.unreadable:,} rows of the input are not queries, and are left out."
