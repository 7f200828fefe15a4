"""The eval job: each method's rubric for each query, and the reward that it gives each response."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from armor_async.errors import CallError, ConfigError, Stop
from armor_async.evaluation.accuracy import Graded
from armor_async.evaluation.pairs import Pair, Preferences
from armor_async.evaluation.results import EvalSummary, Trial, is_complete, summarize, write_results
from armor_async.evaluation.rubric_files import RubricFile
from armor_async.evaluation.sharing import SharingCaller, each_query, models_of
from armor_async.jobs.generate import plan_of
from armor_async.jobs.job import Job, Observer, open_job
from armor_async.jobs.record import Record
from armor_async.log import logger
from armor_async.methods.evolution import Method
from armor_async.query import Failure, Query
from armor_async.roles.asker import Asker
from armor_async.roles.role import VERIFIER
from armor_async.roles.together import together
from armor_async.rubric import Rubric
from armor_async.scoring import Grader
from armor_async.settings import Settings
from armor_async.store.folder import RunFolder
from armor_async.store.ledger import TimedSpend

Contender = Method | RubricFile

_GRADING_CALLS = 12


@dataclass(slots=True)
class _Contest:
    job: Job
    preferences: Preferences
    contenders: Sequence[Contender]
    by_round: bool
    finished: dict[str, list[Trial]] = field(default_factory=dict)

    async def handle(self, key: str, caller: SharingCaller) -> None:
        pairs = self.preferences.by_query[key]
        query = Query(key, pairs[0].messages)
        self.finished[key] = await together(self._trial(one, query, pairs, caller) for one in self.contenders)

    async def _trial(self, contender: Contender, query: Query, pairs: list[Pair], caller: SharingCaller) -> Trial:
        trial = Trial(contender.name)
        try:
            await self._make_rubric(trial, contender, query, caller.fork())
        except CallError as error:
            trial.failure = Failure(query.id, error.reason, error.detail)
        except Stop:
            raise
        except Exception as error:
            logger().exception("query_crashed", id=query.id, method=contender.name)
            trial.failure = Failure(query.id, "internal_error", f"{type(error).__name__}: {error}")
        if trial.failure:
            trial.graded = [_ungraded(trial.method, query, pair, trial.failure) for pair in pairs]
            return trial
        grading = caller.fork()
        trial.graded = await self._grade(trial.method, query, trial.rubric, pairs, grading)
        trial.grading = TimedSpend.of(grading.entries())
        if self.by_round:
            stages = list(dict.fromkeys(trial.stages))
            graded = await together(self._grade(trial.method, query, stage, pairs, caller) for stage in stages)
            trial.graded_stages = [graded[stages.index(stage)] for stage in trial.stages]
        return trial

    async def _make_rubric(self, trial: Trial, contender: Contender, query: Query, caller: SharingCaller) -> None:
        if isinstance(contender, RubricFile):
            if query.id not in contender.by_query:
                raise CallError("no_rubric", "the file has no rubric for this query")
            trial.rubric = contender.by_query[query.id][0].query.criteria
            return
        plan = plan_of(self.job.models.settings)
        evolution = await contender.evolve(Asker.of(query, caller, self.job.prompts), (), plan)
        trial.record = Record.of(query, contender.name, plan, evolution, caller.entries())
        trial.rubric = evolution.rubric
        # A method may end with a step that is no round, so the last stage is always the rubric that it returned.
        trial.stages = [*(played.rubric for played in evolution.rounds), evolution.rubric]

    async def _grade(
        self, method: str, query: Query, rubric: Rubric, pairs: list[Pair], caller: SharingCaller
    ) -> list[Graded]:
        """The verifier sees one response at a time, in an order that says nothing of the labels."""
        asker, grader = Asker.of(query, caller, self.job.prompts), Grader(warm_cache=True)
        responses = sorted({text for pair in pairs for text in (*pair.chosen, *pair.rejected)})
        scored = await together(grader.score(asker, rubric, text) for text in responses)
        scores = dict(zip(responses, scored, strict=True))
        graded = []
        for pair in pairs:
            chosen, rejected = (tuple(scores[text].reward for text in side) for side in (pair.chosen, pair.rejected))
            error = next(filter(None, (scores[text].error for text in (*pair.chosen, *pair.rejected))), None)
            graded.append(Graded(method, pair.set, pair.subset, query.id, pair.digest(), chosen, rejected, error))
        return graded


def _ungraded(method: str, query: Query, pair: Pair, failure: Failure) -> Graded:
    blanks = (None,) * len(pair.chosen), (None,) * len(pair.rejected)
    error = f"{failure.reason}: {failure.detail}"
    return Graded(method, pair.set, pair.subset, query.id, pair.digest(), *blanks, error)


async def evaluate(
    preferences: Preferences,
    contenders: Sequence[Contender],
    out: Path,
    settings: Settings,
    *,
    by_round: bool = False,
    observer: Observer | None = None,
) -> EvalSummary:
    """Raises Stop if the job cannot finish, having written the results so far unless whole ones are there."""
    methods = [one for one in contenders if isinstance(one, Method)]
    files = [one for one in contenders if isinstance(one, RubricFile)]
    notes = [*preferences.notes, *(note for file in files for note in _coverage(file, preferences))]
    unread = [*preferences.failures, *(failure for file in files for failure in file.failures)]
    roles = list(dict.fromkeys([VERIFIER, *(role for method in methods for role in method.roles)]))
    calls_each = _GRADING_CALLS * len(contenders) + sum(method.typical_calls for method in methods)
    async with open_job(
        RunFolder(out), settings, roles, identity={"command": "eval"}, calls_each=calls_each, observer=observer
    ) as job:
        contest = _Contest(job, preferences, contenders, by_round)

        def conclude() -> EvalSummary:
            trials = [trial for key in preferences.by_query for trial in contest.finished.get(key, ())]
            models = models_of(job, roles)
            summary = summarize(trials, len(preferences.by_query), models, job.models.state.spend, notes, len(unread))
            write_results(out, summary, trials, unread)
            return summary

        try:
            await each_query(job, list(preferences.by_query), contest.handle)
        except BaseException:
            if contest.finished and not is_complete(out):
                conclude()
            raise
        return conclude()


def _coverage(file: RubricFile, preferences: Preferences) -> list[str]:
    matched = [file.by_query[key] for key in preferences.by_query if key in file.by_query]
    if not matched:
        raise ConfigError(f"{file.name} has a rubric for none of these queries. They are matched by their text.")
    notes = []
    if missing := len(preferences.by_query) - len(matched):
        notes.append(f"{file.name} has no rubric for {missing:,} queries, whose pairs count as errors.")
    if repeated := sum(len({row.query.criteria for row in rows}) > 1 for rows in matched):
        notes.append(f"{file.name} has several rubrics for {repeated:,} queries. The first of each was used.")
    return notes
