"""Progress: a live display on a terminal, log lines elsewhere, and a closing summary."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from armor_async.cli.text import counts, dollars, duration, printable
from armor_async.jobs.progress import Snapshot
from armor_async.log import logger

if TYPE_CHECKING:
    from rich.live import Live

_LOG_SECONDS = 10.0


def cost_of(snapshot: Snapshot) -> str:
    spend = snapshot.spend
    text = dollars(spend.cost_usd) if spend.cost_usd is not None else "unknown (set --price)"
    if spend.unconfirmed_calls:
        most = "" if spend.unconfirmed_usd is None else f"at most {dollars(spend.unconfirmed_usd)} for "
        text += f", and {most}{spend.unconfirmed_calls:,} unconfirmed calls"
    return text + (f" (cap {dollars(snapshot.max_cost)})" if snapshot.max_cost else "")


def tokens_of(snapshot: Snapshot) -> str:
    spend = snapshot.spend
    return (
        f"{spend.input_tokens:,} in ({spend.cached_tokens:,} cached), "
        f"{spend.output_tokens:,} out ({spend.reasoning_tokens:,} reasoning)"
    )


def contents_of(snapshot: Snapshot) -> dict[str, str]:
    if not (contents := snapshot.contents) or not contents.rubrics:
        return {}
    changed = f"{contents.changed:,} of {contents.rubrics:,} rubrics"
    return {"changed": changed, "rounds": counts(contents.outcomes), "warnings": counts(contents.warnings)}


def summary(snapshot: Snapshot, noun: str) -> str:
    earlier = snapshot.finished - snapshot.done + snapshot.reused
    rows = {
        noun: f"{snapshot.finished:,}" + (f" ({earlier:,} from earlier runs)" if earlier > 0 else ""),
        **contents_of(snapshot),
        "failed": f"{snapshot.failed:,} ({counts(snapshot.failures)})" if snapshot.failed else "",
        "calls": f"{snapshot.calls:,} in {duration(snapshot.elapsed_seconds)}, {snapshot.calls_per_second:,g} a second"
        + (f"; {snapshot.replayed:,} replayed" if snapshot.replayed else ""),
        "errors": counts(snapshot.errors),
        "tokens": tokens_of(snapshot),
        "cost": cost_of(snapshot),
    }
    return "\n".join([*(f"{name:<9} {value}" for name, value in rows.items() if value), *snapshot.notes])


class _Display:
    def __init__(self) -> None:
        self.last: Snapshot | None = None
        self.live: Live | None = None
        self._on_terminal = sys.stderr.isatty()
        self._next_log = 0.0
        self._notes_told = 0

    def __call__(self, snapshot: Snapshot) -> None:
        self.last = snapshot
        if not self._on_terminal:
            self._log(snapshot)
        elif snapshot.state == "running":
            self._draw(snapshot)

    def _draw(self, snapshot: Snapshot) -> None:
        from rich.console import Console
        from rich.live import Live

        from armor_async.cli.panel import panel

        if self.live is None:
            self.live = Live(console=Console(stderr=True), auto_refresh=False, transient=True)
            self.live.start()
        self.live.update(panel(snapshot), refresh=True)

    def _log(self, snapshot: Snapshot) -> None:
        for note in snapshot.notes[self._notes_told :]:
            logger().warning("note", text=note)
        self._notes_told = len(snapshot.notes)
        if snapshot.state == "running" and snapshot.elapsed_seconds < self._next_log:
            return
        self._next_log = snapshot.elapsed_seconds + _LOG_SECONDS
        fields = asdict(snapshot)
        for name in ("lanes", "notes", "updated_at", "stop_reason"):
            del fields[name]
        logger().info("progress" if snapshot.state == "running" else "summary", **fields)


@contextmanager
def showing_progress(noun: str = "rubrics") -> Iterator[_Display]:
    """Gives an observer for a job, and prints the summary however the job ends."""
    display = _Display()
    try:
        yield display
    finally:
        with suppress(OSError):  # the terminal has gone
            if display.live:
                display.live.stop()
            if (last := display.last) and (last.state == "finished" or last.done or last.calls):
                click.echo(printable(summary(last, noun)))
