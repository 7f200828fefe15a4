"""A snapshot of a job, drawn for a terminal."""

from rich.console import Group
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from armor_async.cli.display import contents_of, cost_of, tokens_of
from armor_async.cli.text import counts, dollars, duration, printable
from armor_async.jobs.progress import Snapshot
from armor_async.jobs.status import Part, RunStatus

_STATE_STYLES = {"running": "cyan", "finished": "green", "stopped": "yellow", "dead": "red", "missing": "yellow"}
_MOST_SHARD_ROWS = 16


def panel(snapshot: Snapshot) -> Group:
    notes = (_text(note, "yellow") for note in snapshot.notes)
    return Group(*notes, _headline(snapshot), _facts(snapshot), Text(), _lanes(snapshot))


def status_panel(status: RunStatus) -> Group:
    if (first := status.parts[0]).shard is None:
        return Group(_state(first), panel(status.progress))
    by_state = {state: [part for part in status.parts if part.state == state] for state in _STATE_STYLES}
    tally = Text(", ").join(_text(f"{len(own)} {name}", _STATE_STYLES[name]) for name, own in by_state.items() if own)
    # Among many shards, only those that need a hand get a row.
    few = len(status.parts) <= _MOST_SHARD_ROWS
    listed = [part for part in status.parts if few or part.state not in ("running", "finished")]
    heading = Text.assemble((f"{len(status.parts)} shards: ", "bold"), tally)
    return Group(heading, panel(status.progress), Group(Text(), _shards(listed)) if listed else Group())


def _state(part: Part) -> Text:
    assert part.progress
    where = f" on {part.host}" if part.host else ""
    reason = f" {part.progress.stop_reason}" if part.progress.stop_reason else ""
    state = _text(part.state, f"bold {_STATE_STYLES[part.state]}")
    return Text.assemble(state, _text(f"{where}, last heard {duration(part.silent_seconds)} ago.{reason}"))


def _shards(parts: list[Part]) -> Table:
    table = Table("shard", box=None, pad_edge=False, header_style="dim")
    for heading in ("done", "failed", "cost"):
        table.add_column(heading, justify="right")
    table.add_column("state")
    for part in parts:
        if own := part.progress:
            table.add_row(part.shard, f"{own.finished:,}", f"{own.failed:,}", dollars(own.spend.cost_usd), _state(part))
        else:
            table.add_row(part.shard, "", "", "", Text.assemble(("missing", "bold yellow"), ": it has not started."))
    return table


def _text(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def _headline(snapshot: Snapshot) -> Table:
    line = Table.grid(padding=(0, 2))
    of_total = f" of {snapshot.expected:,}" if snapshot.expected is not None else ""
    line.add_row(
        ProgressBar(snapshot.expected, snapshot.finished + snapshot.failed, width=24, complete_style="green"),
        _text(f"{snapshot.finished:,}{of_total} done", "bold"),
        _text(f"{snapshot.failed:,} failed", "red" if snapshot.failed else "dim"),
        _text(f"{snapshot.active:,} active", "dim"),
    )
    return line


def _facts(snapshot: Snapshot) -> Table:
    eta = f", about {duration(snapshot.eta_seconds)} left" if snapshot.eta_seconds is not None else ""
    rows = {
        **contents_of(snapshot),
        "time": duration(snapshot.earlier_seconds + snapshot.elapsed_seconds) + eta,
        "calls": f"{snapshot.spend.calls:,}, {snapshot.calls_per_second:,g} a second",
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
