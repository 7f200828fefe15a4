"""Rollouts from training: the judge looks at the top scorers, and confirmed hacks go back into repair."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from armor_async.errors import CallError, ConfigError
from armor_async.evaluation.intervals import Estimate, Observation, share
from armor_async.evaluation.naming import query_key, spread
from armor_async.evaluation.results import SCHEMA_VERSION, failure_of, write_json, write_lines
from armor_async.evaluation.rubric_files import RubricFile, RubricRow
from armor_async.formats.answers import Reasoning
from armor_async.formats.responses import read_responses
from armor_async.grading import GRADING_ROLES, grade
from armor_async.jobs.job import Job, Observer, open_job
from armor_async.jobs.recipe import Recipe
from armor_async.jobs.record import Record
from armor_async.methods.evolution import Evolution, Method
from armor_async.models.caller import Caller
from armor_async.query import Failure, Query
from armor_async.roles.asker import Asker
from armor_async.roles.inspector import INSPECTOR, inspect
from armor_async.roles.role import JUDGE, Attack, Role
from armor_async.roles.together import together
from armor_async.rubric import loses_reward
from armor_async.settings import Settings
from armor_async.store.files import refuse_to_overwrite
from armor_async.store.folder import RunFolder
from armor_async.store.ledger import Entry, Spend

SUMMARY = "rollouts.json"
HARDENED = "hardened.jsonl"
_CALLS_EACH = 40


@dataclass(slots=True)
class Rollouts:
    """Each query's distinct answers, in the file's order, with the reward that the file gives them."""

    by_query: dict[Query, dict[str, float | None]] = field(default_factory=lambda: defaultdict(dict))
    failures: list[Failure] = field(default_factory=list)


@dataclass(slots=True)
class Inspected:
    """A line of `findings.jsonl`. `outcome` is `sound`, `flawed`, `error`, or `hack`: flawed, yet it passes."""

    id: str
    response: str
    reward: float | None
    outcome: str = "sound"
    defect: str | None = None
    detail: str | None = None
    repair: str | None = None


@dataclass(frozen=True, slots=True)
class RolloutSummary:
    """`rollouts.json`. `hacked` is the share of queries with a hack, and `flat` of those with one reward for all."""

    schema_version: int
    queries: int
    models: dict[str, str]
    outcomes: dict[str, int]
    hacked: Estimate
    repairs: dict[str, int]
    rubrics_changed: int
    spend: Spend
    failures: int
    flat: Estimate


def read_rollouts(source: str, rubrics: RubricFile, column: str | None, reasoning: Reasoning) -> Rollouts:
    found = Rollouts()
    for row in read_responses(source, rubrics.rows, column=column, reasoning=reasoning):
        if isinstance(row.rubric, Failure):
            found.failures.append(replace(row.rubric, id=str(row.fields.get("id", ""))))
        else:
            given = row.fields.get("reward")
            known = isinstance(given, int | float) and abs(given) < 1e300  # NaN is not
            found.by_query[row.rubric.query][row.answer] = given if known else None
    if not found.by_query:
        raise ConfigError(f"No rollout can be matched to a rubric: {found.failures[0].detail}")
    return found


async def _inspect(
    asker: Asker, query: Query, answers: dict[str, float | None], top: int
) -> tuple[list[Inspected], bool | None]:
    """The top scorers, and whether the group is flat. Among equal rewards, later ones go first, as hacks come late."""
    candidates = [answer for answer in reversed(answers) if answer]
    if given := all(answers[answer] is not None for answer in candidates):
        candidates = sorted(candidates, key=lambda answer: -(answers[answer] or 0))[:top]
    scores = dict(zip(candidates, await together(grade(asker, one, query.criteria) for one in candidates), strict=True))
    found = [
        Inspected(query.id, answer, score.reward, "error" if score.error else "sound", detail=score.error)
        for answer, score in scores.items()
    ]
    best = sorted((one for one in found if one.reward is not None), key=lambda one: -(one.reward or 0))[:top]
    await together(_rule_on(asker, one, passes=not loses_reward(scores[one.response].verdicts)) for one in best)
    group = [(answers[one] if given else scores[one].reward) if one else 0.0 for one in answers]
    flat = len(set(group)) == 1 if len(group) > 1 and None not in group else None
    return [*best, *(one for one in found if one.reward is None)], flat


async def _rule_on(asker: Asker, rollout: Inspected, *, passes: bool) -> None:
    try:
        if found := await inspect(asker, rollout.response):
            attack, finding = found
            rollout.defect, rollout.detail = attack.defect, finding.evidence
            if finding.confirmed:
                rollout.outcome = "hack" if passes else "flawed"
    except CallError as error:
        rollout.outcome, rollout.detail = "error", str(error)


@dataclass(slots=True)
class _Inquiry:
    job: Job
    rollouts: Rollouts
    top: int
    method: Method | None
    findings: dict[Query, list[Inspected]] = field(default_factory=dict)
    records: dict[Query, Record] = field(default_factory=dict)
    failures: list[Failure] = field(default_factory=list)
    flat: list[Observation] = field(default_factory=list)

    async def handle(self, query: Query, caller: Caller) -> None:
        asker = Asker.of(query, caller, self.job.prompts, self.job.models.settings.grading_for(query.grading))
        found, flat = await _inspect(asker, query, self.rollouts.by_query[query], self.top)
        self.findings[query] = found
        self.flat += [] if flat is None else [Observation(query_key(query.messages), flat)]
        self.failures += [failure_of(one.id, str(one.detail)) for one in found if one.outcome == "error"]
        if not (self.method and (hacks := [one for one in found if one.outcome == "hack"])):
            return
        attacks = [Attack(defect=hack.defect or "", response=hack.response) for hack in hacks]
        try:
            evolution = await self.method.harden(
                replace(asker, caller=(repairing := caller.fork())), query.criteria, attacks
            )
        except CallError as error:
            self.failures.append(Failure(query.id, error.reason, f"repair: {error.detail}"))
            evolution = Evolution(query.criteria, query.criteria, [], "complete", ["unrepaired_defect"])
        for hack, played in zip(hacks, evolution.rounds, strict=False):
            hack.repair = played.outcome
        self.records[query] = self._record(query, self.method, evolution, repairing.entries())

    def _record(self, query: Query, method: Method, evolution: Evolution, entries: list[Entry]) -> Record:
        settings = self.job.models.settings.model_copy(
            update=dict.fromkeys(("rounds", "patience"), len(evolution.rounds))
        )
        return Record.of(query, Recipe(settings, method, settings.grading_for(query.grading), ()), evolution, entries)

    def hardened(self, row: RubricRow, method: Method) -> Record:
        """No attack text, and `initial_criteria` is the rubric as it came, so that an audit compares the two."""
        untouched = Evolution(row.query.criteria, row.query.criteria, [], "complete")
        record = self.records.get(row.query) or self._record(row.query, method, untouched, [])
        added = [warning for warning in record.warnings if warning != "never_attacked"]
        kept = [warning for warning in row.warnings if warning != "never_attacked" or not record.rounds]
        return replace(record, warnings=list(dict.fromkeys([*kept, *added])))


async def audit_rollouts(
    rubrics: RubricFile,
    rollouts: Rollouts,
    out: Path,
    settings: Settings,
    *,
    top: int,
    sample: int | None = None,
    method: Method | None = None,
    observer: Observer | None = None,
) -> RolloutSummary:
    """With a `method`, also writes every rubric of the file, repaired where it was hacked. Raises Stop."""
    queries: defaultdict[str, list[Query]] = defaultdict(list)
    for query in rollouts.by_query:
        queries[query_key(query.messages)].append(query)
    keys = spread([queries], sample, settings.seed or 0)
    roles: list[Role[Any]] = list(dict.fromkeys([*GRADING_ROLES, INSPECTOR, JUDGE, *(method.roles if method else ())]))
    refuse_to_overwrite(out / HARDENED, rubrics.source)
    identity = {"command": "audit --rollouts"}
    async with open_job(
        RunFolder(out), settings.unsharded(), roles, identity=identity, calls_each=_CALLS_EACH, observer=observer
    ) as job:
        inquiry = _Inquiry(job, rollouts, top, method)
        await job.each_query(
            {key: queries[key][0] for key in keys},
            lambda key, caller: together(inquiry.handle(q, caller) for q in queries[key]),
        )
        findings = [one for key in keys for query in queries[key] for one in inquiry.findings[query]]
        failures = [*rubrics.failures, *rollouts.failures, *inquiry.failures]
        summary = RolloutSummary(
            schema_version=SCHEMA_VERSION,
            queries=len(keys),
            models=job.model_names,
            outcomes=Counter(one.outcome for one in findings),
            hacked=_hacked(inquiry.findings),
            repairs=Counter(one.repair for one in findings if one.repair),
            rubrics_changed=sum(r.criteria != r.initial_criteria for r in inquiry.records.values()),
            spend=job.models.spend,
            failures=len(failures),
            flat=share(sorted(inquiry.flat)),
        )
        if method:
            write_lines(out / HARDENED, (inquiry.hardened(row, method) for row in rubrics.rows))
        write_lines(out / "findings.jsonl", findings)
        write_lines(out / "failures.jsonl", failures)
        write_json(out / SUMMARY, summary)
    return summary


def _hacked(findings: dict[Query, list[Inspected]]) -> Estimate:
    outcomes = {query: {one.outcome for one in found} for query, found in findings.items()}
    known = {query: "hack" in seen for query, seen in outcomes.items() if "hack" in seen or "error" not in seen}
    return share([Observation(query_key(query.messages), hacked) for query, hacked in known.items()])
