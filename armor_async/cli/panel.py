"""A snapshot of a job, drawn for a terminal."""

from rich.console import Group
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from armor_async.cli.display import cost_of, tokens_of
from armor_async.cli.text import counts, duration, printable
from armor_async.runs.progress import Snapshot


def panel(snapshot: Snapshot) -> Group:
    notes = (_text(note, "yellow") for note in snapshot.notes)
    return Group(*notes, _headline(snapshot), _facts(snapshot), Text(), _lanes(snapshot))


def _text(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def _headline(snapshot: Snapshot) -> Table:
    line = Table.grid(padding=(0, 2))
    of_total = f" of {snapshot.total:,}" if snapshot.total is not None else ""
    line.add_row(
        ProgressBar(snapshot.total, snapshot.done + snapshot.failed, width=24),
        _text(f"{snapshot.done:,}{of_total} done", "bold"),
        _text(f"{snapshot.failed:,} failed", "red" if snapshot.failed else "dim"),
        _text(f"{snapshot.active:,} active", "dim"),
    )
    return line


def _facts(snapshot: Snapshot) -> Table:
    eta = f", about {duration(snapshot.eta_seconds)} left" if snapshot.eta_seconds is not None else ""
    rows = {
        "time": duration(snapshot.elapsed_seconds) + eta,
        "calls": f"{snapshot.calls:,}, {snapshot.calls_per_second:,g} a second",
        "tokens": tokens_of(snapshot),
        "cost": cost_of(snapshot),
        "bottleneck": snapshot.bottleneck,
        "errors": counts(snapshot.errors),
        "failed": counts(snapshot.failures),
    }
    table = Table.grid(padding=(0, 2))
    for name, value in rows.items():
        if value:
            table.add_row(_text(name, "dim"), _text(value))
    return table


def _lanes(snapshot: Snapshot) -> Table:
    table = Table(box=None, pad_edge=False, header_style="dim")
    table.add_column("model", overflow="fold")
    for heading in ("in flight", "queued", "limit a minute"):
        table.add_column(heading, justify="right")
    for lane in snapshot.lanes:
        limits = "\n".join(f"{amount:,.0f} {name.replace('_', ' ')}" for name, amount in lane.limits.items())
        table.add_row(_text(lane.model), f"{lane.in_flight:,}", f"{lane.waiting:,}", limits or "none met")
    return table
