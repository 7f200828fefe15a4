"""The eval job: each method's rubric for each query, and the reward that it gives each response."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from armor_async.errors import CallError, ConfigError, Stop
from armor_async.evaluation.accuracy import Graded
from armor_async.evaluation.pairs import Pair, Preferences
from armor_async.evaluation.results import EvalSummary, Trial, is_complete, summarize, write_results
from armor_async.evaluation.rubric_files import RubricFile
from armor_async.grading import GRADING_ROLES, grade
from armor_async.jobs.job import Job, Observer, open_job
from armor_async.jobs.recipe import Recipe
from armor_async.jobs.record import Record
from armor_async.log import logger
from armor_async.methods.evolution import Method
from armor_async.models.caller import Caller
from armor_async.query import Failure, Query
from armor_async.roles.asker import Asker
from armor_async.roles.together import together
from armor_async.rubric import Grading, Rubric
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

    async def handle(self, key: str, caller: Caller) -> None:
        pairs = self.preferences.by_query[key]
        query = Query(key, pairs[0].messages)
        self.finished[key] = await together(self._trial(one, query, pairs, caller) for one in self.contenders)

    async def _trial(self, contender: Contender, query: Query, pairs: list[Pair], caller: Caller) -> Trial:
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
        asker = Asker.of(query, caller.fork(), self.job.prompts, self._grading(contender, query))
        trial.graded = await _grade(trial.method, query, trial.rubric, pairs, asker)
        trial.grading = TimedSpend.of(asker.caller.entries())
        if self.by_round:
            stages = list(dict.fromkeys(trial.stages))
            graded = await together(_grade(trial.method, query, stage, pairs, asker) for stage in stages)
            trial.graded_stages = [graded[stages.index(stage)] for stage in trial.stages]
        return trial

    def _grading(self, contender: Contender, query: Query) -> Grading:
        own = contender if isinstance(contender, Method) else contender.by_query[query.id][0].query
        return self.job.models.settings.grading_for(own.grading)

    async def _make_rubric(self, trial: Trial, contender: Contender, query: Query, caller: Caller) -> None:
        if isinstance(contender, RubricFile):
            if query.id not in contender.by_query:
                raise CallError("no_rubric", "the file has no rubric for this query")
            trial.rubric = contender.by_query[query.id][0].query.criteria
            return
        recipe = Recipe(self.job.models.settings, contender, self._grading(contender, query), ())
        evolution = await contender.evolve(Asker.of(query, caller, self.job.prompts, recipe.grading), (), recipe.plan)
        trial.record = Record.of(query, recipe, evolution, caller.entries())
        trial.rubric = evolution.rubric
        # A method may end with a step that is no round, so the last stage is always the rubric that it returned.
        trial.stages = [*(played.rubric for played in evolution.rounds), evolution.rubric]


async def _grade(method: str, query: Query, rubric: Rubric, pairs: list[Pair], asker: Asker) -> list[Graded]:
    """The verifier sees one response at a time, in an order that says nothing of the labels."""
    responses = sorted({text for pair in pairs for text in (*pair.chosen, *pair.rejected)})
    scores = dict(zip(responses, await together(grade(asker, text, rubric) for text in responses), strict=True))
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
    roles = list(dict.fromkeys([*GRADING_ROLES, *(role for method in methods for role in method.roles)]))
    calls_each = _GRADING_CALLS * len(contenders) + sum(method.typical_calls for method in methods)
    async with open_job(
        RunFolder(out),
        settings.unsharded(),
        roles,
        identity={"command": "eval"},
        calls_each=calls_each,
        observer=observer,
    ) as job:
        contest = _Contest(job, preferences, contenders, by_round)

        def conclude() -> EvalSummary:
            trials = [trial for key in preferences.by_query for trial in contest.finished.get(key, ())]
            summary = summarize(
                trials, len(preferences.by_query), job.model_names, job.models.spend, notes, len(unread)
            )
            write_results(out, summary, trials, unread)
            return summary

        try:
            await job.each_query(
                {key: Query(key, pairs[0].messages) for key, pairs in preferences.by_query.items()}, contest.handle
            )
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
