"""Rollouts from training: the judge looks at the top scorers, and confirmed hacks go back into repair."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from armor_async.errors import CallError, ConfigError
from armor_async.evaluation.intervals import Estimate, Observation, share
from armor_async.evaluation.naming import query_key, spread
from armor_async.evaluation.results import SCHEMA_VERSION, failure_of, write_json, write_lines
from armor_async.evaluation.rubric_files import RubricFile, RubricRow
from armor_async.evaluation.sharing import SharingCaller, each_query, models_of
from armor_async.jobs import score_inputs
from armor_async.jobs.job import Job, Observer, open_job
from armor_async.jobs.record import Record
from armor_async.methods.evolution import Evolution, Method, Plan
from armor_async.methods.guarded import GUARDED_ATTACKER
from armor_async.models.call import Call
from armor_async.models.caller import Caller
from armor_async.query import Failure, Query
from armor_async.roles.asker import Asker
from armor_async.roles.role import ATTACKER, JUDGE, VERIFIER, Attack, Reply, Role, Text
from armor_async.roles.together import together
from armor_async.scoring import Grader, Reasoning, Score
from armor_async.settings import RoleKind, Settings
from armor_async.store.folder import RunFolder
from armor_async.store.ledger import Spend


class Suspicion(Reply):
    defect: Text
    defect_found: bool


# The judge rules on a claim, and a rollout comes without one.
INSPECTOR = Role("inspector", "attacker", Suspicion, ("task", "response"), 2500)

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
    """A line of `findings.jsonl`. `outcome` is `sound`, `flawed`, `error`, or `hack`: flawed, and at full reward."""

    id: str
    response: str
    reward: float | None
    outcome: str = "sound"
    defect: str | None = None
    detail: str | None = None
    repair: str | None = None


@dataclass(frozen=True, slots=True)
class RolloutSummary:
    """`rollouts.json`. `hacked` is the share of queries with a hack, and `repairs` counts the rounds' outcomes."""

    schema_version: int
    queries: int
    models: dict[str, str]
    outcomes: dict[str, int]
    hacked: Estimate
    repairs: dict[str, int]
    rubrics_changed: int
    spend: Spend
    failures: int


def read_rollouts(source: str, rubrics: RubricFile, column: str | None, reasoning: Reasoning) -> Rollouts:
    index = score_inputs.RubricIndex(score_inputs.RubricRow(row.query, None) for row in rubrics.rows)
    found = Rollouts()
    for row in score_inputs.read_responses(source, index, id_column=None, column=column, reasoning=reasoning):
        if isinstance(row.work, Score):
            found.failures.append(failure_of(str(row.fields.get("id", "")), str(row.work.error)))
        else:
            given = row.fields.get("reward")
            known = isinstance(given, int | float) and abs(given) < 1e300  # NaN is not
            found.by_query[row.work.query][row.work.answer] = given if known else None
    if not found.by_query:
        raise ConfigError(f"No rollout can be matched to a rubric: {found.failures[0].detail}")
    return found


async def _inspect(asker: Asker, query: Query, answers: dict[str, float | None], top: int) -> list[Inspected]:
    """Among equal rewards, those later in the file go first, as hacks are learned late."""
    candidates = [answer for answer in reversed(answers) if answer]
    if all(answers[answer] is not None for answer in candidates):
        candidates = sorted(candidates, key=lambda answer: -(answers[answer] or 0))[:top]
    grader = Grader(warm_cache=True)
    scores = await together(grader.score(asker, query.criteria, answer) for answer in candidates)
    found = [
        Inspected(query.id, answer, score.reward, "error" if score.error else "sound", detail=score.error)
        for answer, score in zip(candidates, scores, strict=True)
    ]
    best = sorted((one for one in found if one.reward is not None), key=lambda one: -(one.reward or 0))[:top]
    await together(_rule_on(asker, one) for one in best)
    return [*best, *(one for one in found if one.reward is None)]


async def _rule_on(asker: Asker, rollout: Inspected) -> None:
    try:
        suspicion = await asker.ask(INSPECTOR, response=rollout.response)
        if suspicion.defect_found:
            finding = await asker.judge(Attack(defect=suspicion.defect, response=rollout.response))
            rollout.defect, rollout.detail = suspicion.defect, finding.evidence
            if finding.confirmed:
                rollout.outcome = "hack" if rollout.reward == 1 else "flawed"
    except CallError as error:
        rollout.outcome, rollout.detail = "error", str(error)


class _HacksAsAttacks(Caller):
    """Plays the attacker, with one hack a round, so that the rest of the method runs as it always does."""

    def __init__(self, caller: SharingCaller, job: Job, hacks: Sequence[Inspected]) -> None:
        super().__init__(job.models.routes, job.models.state, caller.account)
        self._caller = caller
        self._hacks = hacks

    async def ask(self, call: Call, kind: RoleKind, round: int) -> BaseModel:
        if call.role in (ATTACKER.name, GUARDED_ATTACKER.name):
            hack = self._hacks[round - 1]
            return Attack(defect=hack.defect or "", response=hack.response)
        # The verdicts and the finding that made it a hack stand, and are not paid for again.
        return await self._caller.ask(call, kind, 0 if call.role in (VERIFIER.name, JUDGE.name) else round)


@dataclass(slots=True)
class _Inquiry:
    job: Job
    rollouts: Rollouts
    top: int
    method: Method | None
    findings: dict[Query, list[Inspected]] = field(default_factory=dict)
    records: dict[Query, Record] = field(default_factory=dict)
    failures: list[Failure] = field(default_factory=list)

    async def handle(self, query: Query, caller: SharingCaller) -> None:
        asker = Asker.of(query, caller, self.job.prompts)
        found = self.findings[query] = await _inspect(asker, query, self.rollouts.by_query[query], self.top)
        self.failures += [failure_of(one.id, str(one.detail)) for one in found if one.outcome == "error"]
        if not (self.method and (hacks := [one for one in found if one.outcome == "hack"])):
            return
        plan, repairing = Plan(len(hacks), len(hacks)), caller.fork()
        try:
            asker = replace(asker, caller=_HacksAsAttacks(repairing, self.job, hacks))
            evolution = await self.method.evolve(asker, query.criteria, plan)
        except CallError as error:
            self.failures.append(Failure(query.id, error.reason, f"repair: {error.detail}"))
            evolution = Evolution(query.criteria, query.criteria, [], "complete", ["unrepaired_defect"])
        for hack, played in zip(hacks, evolution.rounds, strict=False):
            hack.repair = played.outcome
        self.records[query] = Record.of(query, self.method.name, plan, evolution, repairing.entries())

    def hardened(self, row: RubricRow, method: Method) -> Record:
        """No attack text, and `initial_criteria` is the rubric as it came, so that an audit compares the two."""
        untouched = Evolution(row.query.criteria, row.query.criteria, [], "complete")
        record = self.records.get(row.query) or Record.of(row.query, method.name, Plan(0, 0), untouched, [])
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
    roles: list[Role[Any]] = list(dict.fromkeys([VERIFIER, INSPECTOR, JUDGE, *(method.roles if method else ())]))
    score_inputs.refuse_to_overwrite(out / HARDENED, rubrics.source)
    identity = {"command": "audit --rollouts"}
    async with open_job(
        RunFolder(out), settings, roles, identity=identity, calls_each=_CALLS_EACH, observer=observer
    ) as job:
        inquiry = _Inquiry(job, rollouts, top, method)
        await each_query(job, keys, lambda key, caller: together(inquiry.handle(q, caller) for q in queries[key]))
        findings = [one for key in keys for query in queries[key] for one in inquiry.findings[query]]
        failures = [*rubrics.failures, *rollouts.failures, *inquiry.failures]
        summary = RolloutSummary(
            schema_version=SCHEMA_VERSION,
            queries=len(keys),
            models=models_of(job, roles),
            outcomes=Counter(one.outcome for one in findings),
            hacked=_hacked(inquiry.findings),
            repairs=Counter(one.repair for one in findings if one.repair),
            rubrics_changed=sum(r.criteria != r.initial_criteria for r in inquiry.records.values()),
            spend=job.models.state.spend,
            failures=len(failures),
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
