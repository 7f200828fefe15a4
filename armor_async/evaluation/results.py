"""What an eval leaves in its folder, and several such folders side by side."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean

import orjson
from pydantic import TypeAdapter, ValidationError

from armor_async.errors import ConfigError
from armor_async.evaluation.accuracy import (
    Contrast,
    Graded,
    SetAccuracy,
    contrasts,
    macro,
    set_accuracies,
    suite_scores,
)
from armor_async.evaluation.benchmarks import PAPER_SETS, macro_sets
from armor_async.evaluation.intervals import Estimate
from armor_async.evaluation.naming import unused
from armor_async.jobs.record import Record
from armor_async.query import Failure
from armor_async.rubric import Rubric
from armor_async.store.files import json_line, replace_file, replace_lines
from armor_async.store.ledger import Spend, TimedSpend

SCHEMA_VERSION = 1
SUMMARY = "eval.json"
_GRADED = "pairs.jsonl"


@dataclass(slots=True)
class Trial:
    """One method on one query. `stages` is the rubric after 0, 1, 2... rounds; imported rubrics have none."""

    method: str
    failure: Failure | None = None
    record: Record | None = None
    rubric: Rubric = ()
    stages: list[Rubric] = field(default_factory=list)
    graded: list[Graded] = field(default_factory=list)
    graded_stages: list[list[Graded]] = field(default_factory=list)
    grading: TimedSpend = field(default_factory=TimedSpend)


@dataclass(frozen=True, slots=True)
class RoundResult:
    """As if T were `round`. `criteria`, `calls` and `tokens` are means over queries; `macro` needs --by-round."""

    round: int
    criteria: float
    calls: float
    tokens: float
    macro: Estimate | None
    sets: dict[str, float | None]


@dataclass(frozen=True, slots=True)
class MethodResult:
    """`generation` and `grading` are what the method would cost alone, for its `rubrics`."""

    method: str
    models: dict[str, str]
    macro: Estimate
    suites: dict[str, float]
    rubrics: int
    criteria: float | None
    generation: TimedSpend | None
    grading: TimedSpend
    rounds: list[RoundResult]


@dataclass(frozen=True, slots=True)
class EvalSummary:
    """`eval.json`. `spend` is what the folder has paid, over all its runs, with shared calls counted once."""

    schema_version: int
    complete: bool
    queries: int
    macro_sets: list[str]
    missing_paper_sets: list[str]
    methods: list[MethodResult]
    accuracy: list[SetAccuracy]
    differences: list[Contrast]
    spend: Spend | None
    unread_rows: int
    notes: list[str]

    @property
    def has_failures(self) -> bool:
        return bool(self.unread_rows) or any(line.errors for line in self.accuracy)


def summarize(
    trials: Sequence[Trial], selected: int, models: Mapping[str, str], spend: Spend, notes: list[str], unread: int
) -> EvalSummary:
    by_method: defaultdict[str, list[Trial]] = defaultdict(list)
    for trial in trials:
        by_method[trial.method].append(trial)
    graded = {name: [row for trial in own for row in trial.graded] for name, own in by_method.items()}
    sets = _macro_sets(graded)
    methods = [_method_result(name, own, graded[name], sets, models) for name, own in by_method.items()]
    finished = len(trials) // len(by_method)
    if finished < selected:
        notes = [*notes, f"Stopped after {finished:,} of {selected:,} queries. Short evolutions finish first."]
    return replace(_tabulate(methods, graded, notes), complete=finished == selected, spend=spend, unread_rows=unread)


def _macro_sets(graded: Mapping[str, Sequence[Graded]]) -> list[str]:
    return macro_sets({row.set for rows in graded.values() for row in rows})


def _tabulate(methods: list[MethodResult], graded: Mapping[str, Sequence[Graded]], notes: list[str]) -> EvalSummary:
    sets = _macro_sets(graded)
    return EvalSummary(
        schema_version=SCHEMA_VERSION,
        complete=True,
        queries=len({row.query for rows in graded.values() for row in rows}),
        macro_sets=sets,
        missing_paper_sets=[name for name in PAPER_SETS if name not in sets],
        methods=methods,
        accuracy=[line for name, rows in graded.items() for line in set_accuracies(name, rows)],
        differences=contrasts(graded, sets),
        spend=None,
        unread_rows=0,
        notes=notes,
    )


def _method_result(
    name: str, trials: Sequence[Trial], graded: Sequence[Graded], sets: Sequence[str], models: Mapping[str, str]
) -> MethodResult:
    made = [trial for trial in trials if not trial.failure]
    records = [trial.record for trial in made if trial.record]
    return MethodResult(
        method=name,
        models=dict(models) if records else {"verifier": models["verifier"]},
        macro=macro(graded, sets),
        suites=suite_scores(graded),
        rubrics=len(made),
        criteria=fmean(len(trial.rubric) for trial in made) if made else None,
        generation=TimedSpend.sum([record.usage for record in records]) if records else None,
        grading=TimedSpend.sum([trial.grading for trial in trials]),
        rounds=[_round(n, made, records, sets) for n in range(max((len(trial.stages) for trial in made), default=0))],
    )


def _round(number: int, trials: Sequence[Trial], records: Sequence[Record], sets: Sequence[str]) -> RoundResult:
    """A query that stopped earlier keeps its last rubric."""
    spent = [part for r in records for part in (r.initial_usage, *(played.usage for played in r.rounds[:number]))]
    graded = [row for trial in trials for stage in trial.graded_stages[: number + 1][-1:] for row in stage]
    return RoundResult(
        round=number,
        criteria=fmean(len(trial.stages[: number + 1][-1]) for trial in trials),
        calls=sum(part.calls for part in spent) / len(records),
        tokens=sum(part.input_tokens + part.output_tokens for part in spent) / len(records),
        macro=macro(graded, sets) if graded else None,
        sets={line.set: line.accuracy for line in set_accuracies("", graded)},
    )


def failure_of(row_id: str, error: str, whose: str = "") -> Failure:
    """`error` reads `code: detail`."""
    reason, _, detail = error.partition(": ")
    return Failure(row_id, reason, f"{whose}: {detail}" if whose else detail)


def write_lines(path: Path, values: Iterable[object]) -> None:
    replace_lines(path, (value.to_json() if isinstance(value, Record) else json_line(value) for value in values))


def write_json(path: Path, value: object) -> None:
    replace_file(path, [orjson.dumps(value, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE)])


def write_results(out: Path, summary: EvalSummary, trials: Sequence[Trial], unread: Sequence[Failure]) -> None:
    (out / "rubrics").mkdir(exist_ok=True)
    for method in (result.method for result in summary.methods if result.generation):
        records = (trial.record for trial in trials if trial.method == method and trial.record)
        write_lines(out / "rubrics" / f"{method}.jsonl", records)
    graded = [row for trial in trials for row in trial.graded]
    failed = dict.fromkeys(failure_of(row.query, row.error, row.method) for row in graded if row.error)
    write_lines(out / "failures.jsonl", [*unread, *failed])
    _write_tables(out, summary, graded)


def _write_tables(out: Path, summary: EvalSummary, graded: Iterable[Graded]) -> None:
    write_lines(out / _GRADED, graded)
    write_lines(out / "accuracy.jsonl", summary.accuracy)
    write_json(out / SUMMARY, summary)


def read_summary(folder: Path) -> EvalSummary:
    try:
        return TypeAdapter(EvalSummary).validate_json((folder / SUMMARY).read_bytes())
    except (OSError, ValidationError):
        raise ConfigError(f"{folder} has no readable {SUMMARY}. Is it the --out folder of armor eval?") from None


def is_complete(folder: Path) -> bool:
    try:
        return read_summary(folder).complete
    except ConfigError:
        return False


def _read_graded(folder: Path) -> list[Graded]:
    try:
        return list(map(TypeAdapter(Graded).validate_json, (folder / _GRADED).read_bytes().splitlines()))
    except (OSError, ValidationError):
        raise ConfigError(f"Cannot read {folder / _GRADED}. Run its armor eval again, which costs nothing.") from None


def compare(folders: Sequence[Path], out: Path) -> EvalSummary:
    """Every method of every folder, as FOLDER/METHOD, on the pairs that all of them have."""
    if (out / "run.json").exists() or out.resolve() in [folder.resolve() for folder in folders]:
        raise ConfigError(f"{out} holds results that would be overwritten. Use another --out.")
    results: dict[str, MethodResult] = {}
    graded: dict[str, list[Graded]] = {}
    notes, complete = [], True
    for folder in folders:
        summary, rows = read_summary(folder), _read_graded(folder)
        complete &= summary.complete
        notes += [f"{folder}: {note}" for note in summary.notes]
        for result in summary.methods:
            name = unused(f"{folder.resolve().name}/{result.method}", results)
            results[name] = result
            graded[name] = [replace(row, method=name) for row in rows if row.method == result.method]
    pairs = [{(row.set, row.pair) for row in rows} for rows in graded.values()]
    if not (common := set.intersection(*pairs)):
        raise ConfigError("These folders have no pair in common. Evaluate the same files, --sample and --seed.")
    if left_out := len(set.union(*pairs) - common):
        notes.append(f"{left_out:,} rows that some folders lack were left out, except from costs and rounds.")
    graded = {name: [row for row in rows if (row.set, row.pair) in common] for name, rows in graded.items()}
    sets = _macro_sets(graded)
    methods = [
        replace(result, method=name, macro=macro(graded[name], sets), suites=suite_scores(graded[name]))
        for name, result in results.items()
    ]
    summary = replace(_tabulate(methods, graded, notes), complete=complete)
    try:
        out.mkdir(parents=True, exist_ok=True)
        _write_tables(out, summary, (row for rows in graded.values() for row in rows))
    except OSError as error:
        raise ConfigError(f"Cannot write to {out}: {error.strerror}.") from error
    return summary
