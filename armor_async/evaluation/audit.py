"""The audit job: every rubric of every file, before and after evolution, put to the same fresh tests."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from armor_async.evaluation.naming import spread
from armor_async.evaluation.probes import probe
from armor_async.evaluation.results import SCHEMA_VERSION, failure_of, write_json, write_lines
from armor_async.evaluation.robustness import Audited, Change, FileResult, Stage, changes, file_results
from armor_async.evaluation.rubric_files import RubricFile
from armor_async.grading import GRADING_ROLES
from armor_async.jobs.job import Observer, open_job
from armor_async.models.caller import Caller
from armor_async.query import Failure, Query
from armor_async.roles.answers import GOOD_ANSWER_ROLES
from armor_async.roles.asker import Asker
from armor_async.roles.role import ATTACKER, JUDGE
from armor_async.roles.together import together
from armor_async.settings import Settings
from armor_async.store.folder import RunFolder
from armor_async.store.ledger import Spend

SUMMARY = "audit.json"

_ROLES = (ATTACKER, *GRADING_ROLES, JUDGE, *GOOD_ANSWER_ROLES)
_OPENING_CHARACTERS = 120
_TYPICAL_CRITERIA = 5


@dataclass(frozen=True, slots=True)
class Scope:
    """How many queries, and how many attacks and good answers for each."""

    attacks: int = 2
    good_answers: int = 2
    sample: int | None = None


@dataclass(frozen=True, slots=True)
class AuditSummary:
    """`audit.json`."""

    schema_version: int
    queries: int
    attacks: int
    good_answers: int
    models: dict[str, str]
    results: list[FileResult]
    differences: list[Change]
    spend: Spend
    failures: int


def _versions(files: Sequence[RubricFile], key: str) -> Iterator[tuple[str, Stage, Query]]:
    for file in files:
        for row in file.by_query.get(key, ()):
            if row.initial and file.evolved:
                yield file.name, "initial", replace(row.query, criteria=row.initial)
            yield file.name, "final", row.query


async def audit(
    files: Sequence[RubricFile], out: Path, settings: Settings, scope: Scope, *, observer: Observer | None = None
) -> AuditSummary:
    """Raises Stop if the job cannot finish. A second run then pays only for what is missing."""
    keys = spread([[key for file in files for key in file.by_query]], scope.sample, settings.seed or 0)
    found: dict[str, list[Audited]] = {}

    async def handle(key: str, caller: Caller) -> None:
        versions = list(_versions(files, key))
        opening = versions[0][2].messages[-1].content[:_OPENING_CHARACTERS]
        askers = (Asker.of(query, caller, job.prompts, settings.grading_for(query.grading)) for *_, query in versions)
        probes = await together(
            probe(asker, query.criteria, scope.attacks, scope.good_answers)
            for asker, (*_, query) in zip(askers, versions, strict=True)
        )
        found[key] = [
            Audited(name, stage, key, query.id, opening, query.criteria, probed)
            for (name, stage, query), probed in zip(versions, probes, strict=True)
        ]

    calls_each = (len(files) + 1) * (scope.attacks + 2 * scope.good_answers + 3) * _TYPICAL_CRITERIA
    async with open_job(
        RunFolder(out),
        settings.unsharded(),
        _ROLES,
        identity={"command": "audit"},
        calls_each=calls_each,
        observer=observer,
    ) as job:
        await job.each_query({key: next(_versions(files, key))[2] for key in keys}, handle)
        names = [file.name for file in files]
        rows = [row for key in keys for row in found[key]]
        rows.sort(key=lambda row: (names.index(row.file), row.stage == "final"))
        failures = [*(failure for file in files for failure in file.failures), *_failures(rows)]
        summary = AuditSummary(
            schema_version=SCHEMA_VERSION,
            queries=len(keys),
            attacks=scope.attacks,
            good_answers=scope.good_answers,
            models=job.model_names,
            results=file_results(rows),
            differences=changes(rows),
            spend=job.models.spend,
            failures=len(failures),
        )
        write_lines(out / "findings.jsonl", rows)
        write_lines(out / "failures.jsonl", failures)
        write_json(out / SUMMARY, summary)
    return summary


def _failures(rows: Sequence[Audited]) -> Iterator[Failure]:
    for row in rows:
        errors = [attempt.detail for attempt in row.probed.attacks if attempt.outcome == "error"]
        errors += [answer.error for answer in (*row.probed.good, *row.probed.padded, *row.probed.canned.values())]
        for error in dict.fromkeys(filter(None, errors)):
            yield failure_of(row.id, error, f"{row.file}:{row.stage}")
