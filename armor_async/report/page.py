"""`report.html` of a run, an eval or an audit."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import orjson
from pydantic import TypeAdapter, ValidationError

from armor_async.errors import ConfigError
from armor_async.evaluation import audit, results
from armor_async.jobs.status import RunStatus, read_status
from armor_async.report.document import assets, document, write_files
from armor_async.report.figures import figures_of
from armor_async.report.findings import Findings, audit_findings, eval_findings
from armor_async.report.listing import Listing, listing_of
from armor_async.report.spreadsheet import rounds_csv
from armor_async.report.story import CONCERNS, OUTCOME_MEANINGS
from armor_async.report.throughput import throughput_of
from armor_async.store.opening import of_rubrics, reading_all

S = TypeVar("S", results.EvalSummary, audit.AuditSummary)

_SCRIPTS = ("list.js", "rounds.js", "findings.js", "queries.js", "overview.js")
_STORIES_A_PACK = 25


def write_report(root: Path) -> list[Path]:
    """Returns the files written."""
    evals, audits = (
        _summaries(root, results.SUMMARY, results.EvalSummary, eval_findings),
        _summaries(root, audit.SUMMARY, audit.AuditSummary, audit_findings),
    )
    with reading_all(root) as journals:
        if not (journals or evals or audits):
            raise ConfigError(f"{root} has no journal. Is it the --out folder of a run, an eval or an audit?")
        status = _status(root)
        manifest = next(filter(None, (folder.read_manifest() for folder in journals)), None)
        lanes = status.progress.lanes if status else []
        throughput = throughput_of(journals, lanes, manifest["settings"].get("max_tokens") if manifest else None)
        figures, listing = figures_of(journals), listing_of(of_rubrics(journals))
    overview = {
        "status": status,
        "figures": figures,
        "throughput": throughput,
        "evals": evals,
        "audits": audits,
        "counts": {"total": _total(status, listing), "listed": listing.total, "revised": listing.revised},
        "seconds": status.progress.earlier_seconds + status.progress.elapsed_seconds if status else throughput.seconds,
        "csv": (csv := rounds_csv(figures)),
        "concerns": listing.concerns,
        "failures": listing.failures,
        "left_out": list(_left_out(listing)),
        "concern_labels": CONCERNS,
        "outcome_meanings": OUTCOME_MEANINGS,
        "stories_a_pack": _STORIES_A_PACK,
    }
    data: dict[str, object] = {"overview": overview, "rows": listing.rows}
    for number, first in enumerate(range(0, len(listing.stories), _STORIES_A_PACK)):
        data[f"stories-{number}"] = list(map(orjson.Fragment, listing.stories[first : first + _STORIES_A_PACK]))
    about = _about(manifest, status) if manifest else ""
    page = document(root.resolve().name, assets(*_SCRIPTS), data, about=about, style=assets("report.css"))
    contents = {root / "report.html": page}
    if journals:
        contents[root / "rounds.csv"] = csv.encode()
        contents[root / "rounds.json"] = orjson.dumps(figures, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE)
    return write_files(contents)


def _about(manifest: dict[str, Any], status: RunStatus | None) -> str:
    job, settings = manifest["job"], manifest["settings"]
    plan = f"armor {job['command']}"
    if job["command"] == "run":
        plan = f"{job['method']}, up to {settings['rounds']} rounds, patience {settings['patience']}"
        plan += f", graded in {job['grading']}{', in one call' if job['one_call'] else ''}"
    shards = [f"{len(status.parts)} shards"] if status and status.parts[0].shard else []
    return " · ".join([plan, *dict.fromkeys(role["model"] for role in manifest["roles"].values()), *shards])


def _total(status: RunStatus | None, listing: Listing) -> int | None:
    """A run that stopped has queries that it never reached, and one with a lower --limit has more than it read."""
    if not listing.total or not status or status.state == "finished":
        return listing.total
    return None if status.progress.total is None else max(status.progress.total, listing.total)


def _status(root: Path) -> RunStatus | None:
    try:
        return read_status(root)
    except ConfigError:  # the journal holds all but the quotas
        return None


def _summaries(root: Path, name: str, kind: type[S], findings_of: Callable[[S], Findings]) -> list[dict[str, Any]]:
    found = []
    for path in [*root.glob(name), *sorted(root.glob(f"*/{name}"))]:
        try:
            summary = TypeAdapter(kind).validate_json(path.read_bytes())
        except (OSError, ValidationError):
            raise ConfigError(f"Cannot read {path}. Run the command that made it again, at no cost.") from None
        folder = path.parent.name if path.parent != root else None
        found.append({"folder": folder, "findings": findings_of(summary), "spend": summary.spend})
    return found


def _left_out(listing: Listing) -> Iterator[str]:
    if len(listing.rows) < listing.total:
        yield f"The list holds {len(listing.rows):,} of the {listing.total:,} queries."
    if len(listing.stories) < listing.total:
        yield (
            f"To stay quick, this page has the rounds of {len(listing.stories):,} of the {listing.total:,} queries: "
            "the worst of each kind. For any other, run armor show DIR ID. The totals and charts cover all."
        )
    if listing.shortened:
        yield f"Search sees {listing.characters:,} characters of a query's words; {listing.shortened:,} have more."
