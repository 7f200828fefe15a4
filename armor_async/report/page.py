"""`report.html`: the figures as JSON, and the scripts that draw them. No user's text is ever written as markup."""

import gzip
import re
from base64 import b64encode
from collections.abc import Iterator
from hashlib import sha256
from importlib.resources import files
from pathlib import Path
from string import Template
from time import time
from typing import Any

import orjson
from pydantic import TypeAdapter, ValidationError

from armor_async.errors import ConfigError
from armor_async.evaluation import audit, results
from armor_async.jobs.status import RunStatus, read_status
from armor_async.report.figures import figures_of
from armor_async.report.journals import of_rubrics, reading_all
from armor_async.report.listing import Listing, listing_of
from armor_async.report.spreadsheet import rounds_csv
from armor_async.report.story import CONCERNS, OUTCOME_MEANINGS
from armor_async.report.throughput import throughput_of
from armor_async.store.files import replace_file
from armor_async.version import __version__

_ASSETS = files("armor_async.report") / "assets"
_SCRIPTS = ("common.js", "charts.js", "evaluations.js", "queries.js", "overview.js")
_STORIES_A_PACK = 25
_PLOTLY_SHEET_ID = re.compile(r'getElementById\("([0-9a-f]{64})"\)')


def write_report(root: Path) -> list[Path]:
    """Returns the files written."""
    evals, audits = (
        _summaries(root, results.SUMMARY, results.EvalSummary),
        _summaries(root, audit.SUMMARY, audit.AuditSummary),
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
        "name": root.resolve().name,
        "version": __version__,
        "written_at": time(),
        "manifest": manifest,
        "status": status,
        "figures": figures,
        "throughput": throughput,
        "evals": evals,
        "audits": audits,
        "counts": {"total": listing.total, "revised": listing.revised},
        "concerns": listing.concerns,
        "failures": listing.failures,
        "left_out": list(_left_out(listing)),
        "concern_labels": CONCERNS,
        "outcome_meanings": OUTCOME_MEANINGS,
        "stories_a_pack": _STORIES_A_PACK,
    }
    contents = {root / "report.html": _html(overview, listing)}
    if journals:
        contents[root / "rounds.csv"] = rounds_csv(figures)
        contents[root / "rounds.json"] = orjson.dumps(figures, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE)
    try:
        for path, content in contents.items():
            replace_file(path, [content], durable=False)
    except OSError as error:
        raise ConfigError(f"Cannot write to {root}: {error.strerror}.") from error
    return list(contents)


def _status(root: Path) -> RunStatus | None:
    try:
        return read_status(root)
    except ConfigError:  # the journal holds all but the quotas
        return None


def _summaries(root: Path, name: str, kind: type) -> list[dict[str, Any]]:
    found = []
    for path in [*root.glob(name), *sorted(root.glob(f"*/{name}"))]:
        try:
            summary: object = TypeAdapter(kind).validate_json(path.read_bytes())
        except (OSError, ValidationError):
            raise ConfigError(f"Cannot read {path}. Run the command that made it again, at no cost.") from None
        found.append({"folder": path.parent.name if path.parent != root else None, "summary": summary})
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
        yield f"Search sees the first {listing.characters:,} characters of a query; {listing.shortened:,} are longer."


def _html(overview: dict[str, Any], listing: Listing) -> bytes:
    stories = listing.stories
    packs = (b"[%b]" % b",".join(stories[n : n + _STORIES_A_PACK]) for n in range(0, len(stories), _STORIES_A_PACK))
    data = {"overview": orjson.dumps(overview), "rows": orjson.dumps(listing.rows)}
    data |= {f"stories-{number}": pack for number, pack in enumerate(packs)}
    style = (_ASSETS / "report.css").read_text("utf-8")
    script = "\n".join((_ASSETS / name).read_text("utf-8") for name in _SCRIPTS)
    plotly = (files("plotly") / "package_data" / "plotly.min.js").read_text("utf-8")
    # Plotly adds an empty style element, and fills it through the object model.
    policy = (
        f"default-src 'none'; base-uri 'none'; form-action 'none'; img-src data:; "
        f"script-src {_digest(script)} {_digest(plotly)}; style-src {_digest(style)} {_digest('')}"
    )
    template = Template((_ASSETS / "report.html").read_text("utf-8"))
    blocks = "\n".join(
        f'<script type="text/plain" id="data-{key}">{_packed(own)}</script>' for key, own in data.items()
    )
    # It also adds a style sheet for maps, which the policy would block with an error, unless that id is taken.
    blocks += "".join(f'<template id="{name}"></template>' for name in _PLOTLY_SHEET_ID.findall(plotly))
    return template.substitute(policy=policy, style=style, data=blocks, script=script, plotly=plotly).encode()


def _packed(json: bytes) -> str:
    """Base64 has no character that could end the element around it."""
    return b64encode(gzip.compress(json, compresslevel=1, mtime=0)).decode()


def _digest(source: str) -> str:
    return f"'sha256-{b64encode(sha256(source.encode()).digest()).decode()}'"
