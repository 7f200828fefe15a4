"""How the run in a folder is going, from the files that it publishes. No journal is opened and no lock taken."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from pathlib import Path
from time import time
from typing import Literal, TypeVar

from pydantic import TypeAdapter, ValidationError

from armor_async.errors import ConfigError
from armor_async.jobs.contents import Contents
from armor_async.jobs.progress import Snapshot
from armor_async.models.pool import LaneStatus
from armor_async.store.folder import RunFolder, folders_of
from armor_async.store.ledger import Spend

Health = Literal["running", "finished", "stopped", "dead", "missing"]
K = TypeVar("K")
N = TypeVar("N", int, float)

_WORST_FIRST: tuple[Health, ...] = ("dead", "running", "stopped", "missing", "finished")


@dataclass(frozen=True, slots=True)
class Part:
    """A shard, or all of a run without shards. `dead` means that it went silent without saying why."""

    shard: str | None
    state: Health
    host: str | None
    silent_seconds: float | None
    progress: Snapshot | None


@dataclass(frozen=True, slots=True)
class RunStatus:
    """`progress` sums the parts. It has an ETA only while every part is running or finished."""

    state: Health
    progress: Snapshot
    parts: list[Part]


def part_of(folder: RunFolder) -> Part:
    shard = f"{folder.shard[0]}/{folder.shard[1]}" if folder.shard else None
    alive = folder.is_running()  # asked first, or a run that ends meanwhile would look dead
    try:
        progress = TypeAdapter(Snapshot).validate_json(folder.status.read_bytes())
    except (FileNotFoundError, ValidationError):  # the file is not synced, so a power cut may leave it empty
        return Part(shard, "missing", None, None, None)
    except OSError as error:
        raise ConfigError(f"Cannot read {folder.status}: {error.strerror}.") from error
    writer, silent = folder.writer(), round(max(0.0, time() - progress.updated_at), 1)
    if progress.state == "running" and not alive and not folder.is_running():
        return Part(shard, "dead", writer.host if writer else None, silent, _at_rest(progress))
    return Part(shard, progress.state, writer.host if writer else None, silent, progress)


def _at_rest(last: Snapshot) -> Snapshot:
    lanes = [replace(lane, in_flight=0, waiting=0, waiting_for=None) for lane in last.lanes]
    reason = "Killed, or suspended. Run the same command again to go on."
    quiet = replace(last, active=0, eta_seconds=None, bottleneck=None, lanes=lanes)
    return replace(quiet, state="stopped", stop_reason=reason, calls_per_second=0)


def read_status(root: Path) -> RunStatus:
    parts = [part_of(folder) for folder in folders_of(root)]
    if not (snapshots := [part.progress for part in parts if part.progress]):
        raise ConfigError(f"{root} has no readable status.json. Is it the --out folder of a run that has started?")
    states = {part.state for part in parts}
    total = snapshots[0] if len(parts) == 1 else _summed(snapshots, len(parts))
    if not states <= {"running", "finished"}:
        total = replace(total, eta_seconds=None)
    return RunStatus(min(states, key=_WORST_FIRST.index), total, parts)


def _summed(parts: Sequence[Snapshot], expected: int) -> Snapshot:
    running = [part for part in parts if part.state == "running"]
    totals, etas = [part.total for part in parts], [part.eta_seconds for part in running]
    finished = sum(part.state == "finished" for part in parts) == expected
    bottlenecks = Counter(part.bottleneck for part in running if part.bottleneck)
    spends = zip(*(astuple(part.spend) for part in parts), strict=True)
    return Snapshot(
        state="running" if running else "finished" if finished else "stopped",
        stop_reason=None,
        updated_at=max(part.updated_at for part in parts),
        elapsed_seconds=max(part.elapsed_seconds for part in parts),
        total=sum(filter(None, totals)) if finished else next(filter(None, (p.input_rows for p in parts)), None),
        done=sum(part.done for part in parts),
        reused=sum(part.reused for part in parts),
        failed=sum(part.failed for part in parts),
        active=sum(part.active for part in parts),
        calls=sum(part.calls for part in parts),
        replayed=sum(part.replayed for part in parts),
        calls_per_second=round(sum(part.calls_per_second for part in running or parts), 1),
        eta_seconds=None if None in etas else max(filter(None, etas), default=None),
        spend=Spend(*[None if None in column else sum(column) for column in spends]),  # type: ignore[arg-type]
        max_cost=parts[0].max_cost and parts[0].max_cost * expected,
        bottleneck=bottlenecks.most_common(1)[0][0] if bottlenecks else None,
        lanes=_joined(lane for part in parts for lane in part.lanes),
        errors=_added(part.errors for part in parts),
        failures=_added(part.failures for part in parts),
        notes=list(dict.fromkeys(note for part in parts for note in part.notes)),
        contents=_all_of([part.contents for part in parts if part.contents]),
        earlier_seconds=max(part.earlier_seconds for part in parts),
    )


def _all_of(parts: Sequence[Contents]) -> Contents | None:
    outcomes, warnings = _added(part.outcomes for part in parts), _added(part.warnings for part in parts)
    rubrics, changed = sum(part.rubrics for part in parts), sum(part.changed for part in parts)
    return Contents(rubrics, changed, outcomes, warnings) if parts else None


def _added(counts: Iterable[Mapping[K, N]]) -> dict[K, N]:
    total: dict[K, N] = {}
    for count in counts:
        for name, amount in count.items():
            total[name] = total.get(name, 0) + amount
    return total


def _joined(lanes: Iterable[LaneStatus]) -> list[LaneStatus]:
    by_model: defaultdict[str, list[LaneStatus]] = defaultdict(list)
    for lane in lanes:
        by_model[lane.model].append(lane)
    return [
        replace(
            max(same, key=lambda lane: (bool(lane.trouble), lane.waiting)),
            in_flight=sum(lane.in_flight for lane in same),
            waiting=sum(lane.waiting for lane in same),
            answered=sum(lane.answered for lane in same),
            limits=_added(lane.limits for lane in same),
        )
        for same in by_model.values()
    ]
