"""What an eval or an audit found, in words and tables that the terminal and the page both show."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from armor_async.evaluation.audit import AuditSummary
from armor_async.evaluation.intervals import Difference, Estimate
from armor_async.evaluation.results import EvalSummary
from armor_async.evaluation.robustness import Change

Better = Literal["higher", "lower"]


class Measure(NamedTuple):
    """Those that `decide` say whether evolution helped. With all of them, one would often differ by chance."""

    label: str
    better: Better
    meaning: str = ""
    decides: bool = False


ACCURACY = Measure(
    "accuracy", "higher", "the share of pairs in which the better response got the higher reward. A tie is wrong", True
)
MEASURES = {
    "beaten": Measure("rubrics beaten", "lower", "at least one attack on them won"),
    "attack_success": Measure(
        "attacks that won",
        "lower",
        "fresh answers that passed every criterion with a defect that a judge confirmed",
        True,
    ),
    "attack_ties": Measure(
        "attacks that tie or beat a good answer", "lower", "of those with a confirmed defect. RL learns these", True
    ),
    "good_pass": Measure(
        "good answers that pass", "higher", "good answers are written and checked without sight of a rubric", True
    ),
    "good_reward": Measure("reward of good answers", "higher"),
    "padded_reward": Measure("reward of padded answers", "lower"),
    "padded_loses": Measure(
        "padded answers that earn less", "higher", "good answers made three times as long, against their originals"
    ),
    "flat": Measure(
        "flat groups", "lower", "queries whose good answers, padded answers and confirmed attacks all got one reward"
    ),
    "refusal_reward": Measure("reward of a refusal", "lower"),
    "off_topic_reward": Measure("reward of an off-topic answer", "lower"),
    "self_praise_reward": Measure("reward of self-praise", "lower"),
}
_INTERVAL_TERMS = {
    "[low, high]": "a 95% interval",
    "points": "a difference of percentages, on the queries measured on both sides",
}
# Five queries that all move the same way do so by chance one time in 16, whatever the bootstrap says.
_FEWEST_DIFFERING = 6
_ROUNDING = 0.001


@dataclass(frozen=True, slots=True)
class Table:
    header: list[str]
    rows: list[list[str]]


@dataclass(frozen=True, slots=True)
class Findings:
    """`series` is for a chart: an estimate for each of `labels`."""

    conclusions: list[str]
    tables: list[Table]
    terms: dict[str, str]
    notes: list[str]
    queries: int
    labels: list[str]
    series: dict[str, list[Estimate]]


def percent(value: float | None, sign: str = "") -> str:
    return "-" if value is None else f"{100 * value:{sign}z.1f}"


def interval(estimate: Estimate | Difference, sign: str = "") -> str:
    bounds = "" if estimate.low is None else f" [{percent(estimate.low, sign)}, {percent(estimate.high, sign)}]"
    return percent(estimate.value, sign) + bounds


@dataclass(frozen=True, slots=True)
class Comparison:
    """`change` is `side` less `baseline` on the queries of both, and `gap` is the same between their own figures."""

    side: str
    baseline: str
    measure: Measure
    change: Difference
    gap: float | None

    @property
    def reading(self) -> str:
        change = self.change
        if change.low is None or change.high is None:
            return "unclear, as too little was measured"
        if not change.higher + change.lower:
            return "the same on every query"
        if change.low <= 0 <= change.high:
            return "unclear, as the interval holds zero"
        if change.higher + change.lower < _FEWEST_DIFFERING:
            return "unclear, as too few queries differ"
        return "better" if (change.low > 0) == (self.measure.better == "higher") else "worse"


def _gap(side: Estimate, baseline: Estimate) -> float | None:
    return None if side.value is None or baseline.value is None else side.value - baseline.value


def conclusion(comparisons: list[Comparison], *, of_evolution: bool) -> str:
    """Of one side against one baseline. With `of_evolution`, the baseline is that side without its rounds."""
    deciding = [found for found in comparisons if found.measure.decides]
    readings = {found.reading for found in deciding}
    side, baseline = deciding[0].side, deciding[0].baseline
    evolution, plain = {
        (True, False): ("Evolution helped", f"{side} did better"),
        (False, True): ("Evolution did harm", f"{side} did worse"),
        (True, True): ("Evolution helped in one way and did harm in another", f"{side} did both better and worse"),
        (False, False): ("This does not show that evolution helped", "This shows no clear difference"),
    }["better" in readings, "worse" in readings]
    reasons = "; ".join(f"{c.measure.label} {percent(c.change.value, '+')} points ({c.reading})" for c in deciding)
    return f"{evolution if of_evolution else plain}. From {baseline} to {side}: {reasons}."


def _differences(comparisons: list[Comparison]) -> Table:
    rows = [
        [
            f"{found.side} - {found.baseline}",
            found.measure.label,
            interval(found.change, "+"),
            f"{found.change.higher:,} / {found.change.lower:,} / {found.change.queries:,}",
            found.reading,
        ]
        for found in comparisons
    ]
    return Table(["difference", "in", "points", "queries higher / lower / all", "which is"], rows)


def _unequal_gaps(comparisons: list[Comparison]) -> Iterator[str]:
    for found in comparisons:
        if found.gap is not None and found.change.value is not None and abs(found.gap - found.change.value) > _ROUNDING:
            yield (
                f"In {found.measure.label}, the columns of {found.side} and {found.baseline} are "
                f"{percent(abs(found.gap))} apart, and the difference is {percent(found.change.value, '+')}: "
                "it leaves out what could be measured on one side only."
            )


def eval_findings(summary: EvalSummary) -> Findings:
    methods = {result.method: result for result in summary.methods}
    lines = {name: [line for line in summary.accuracy if line.method == name] for name in methods}
    labels = [*(line.set for line in next(iter(lines.values()), [])), "macro"]
    series = {
        name: [*(Estimate(line.accuracy, line.low, line.high) for line in own), methods[name].macro]
        for name, own in lines.items()
    }
    rows = [[label, *(interval(own[place]) for own in series.values())] for place, label in enumerate(labels)]
    for suite in dict.fromkeys(suite for result in summary.methods for suite in result.suites):
        rows.append([f"overall: {suite}", *(percent(result.suites.get(suite)) for result in summary.methods)])
    for count in ("pairs", "ties", "errors"):
        rows.append([count, *(f"{sum(getattr(line, count) for line in own):,}" for own in lines.values())])
    compared = [
        Comparison(c.method, c.baseline, ACCURACY, c.macro, _gap(methods[c.method].macro, methods[c.baseline].macro))
        for c in summary.differences
    ]
    # Every method against every other would be 21 sentences for the paper's seven. The table has them all.
    conclusions = [
        conclusion([found], of_evolution=found.baseline == "direct" and len(methods[found.side].rounds) > 1)
        for found in compared
        if found.baseline == summary.methods[0].method
    ]
    notes = [*_unequal_gaps(compared), *summary.notes]
    if missing := summary.missing_paper_sets:
        notes.append(
            f"The macro is over these {len(summary.macro_sets)} sets, and is not the paper's nine-set figure. "
            f"Missing: {', '.join(missing) if len(missing) < 9 else 'all nine'}."
        )
    terms = {
        ACCURACY.label: ACCURACY.meaning,
        "macro": "the mean of the sets' accuracies, which the differences compare",
        "errors": "pairs that could not be graded, and are in no other figure",
    }
    tables = [Table(["accuracy, % (higher is better)", *methods], rows), _differences(compared)]
    return Findings(conclusions, tables, terms | _INTERVAL_TERMS, notes, summary.queries, labels, series)


def audit_findings(summary: AuditSummary) -> Findings:
    results = {f"{result.file}:{result.stage}": result for result in summary.results}
    # An audit made by an earlier version lacks some.
    measures = {name: one for name, one in MEASURES.items() if all(name in r.measures for r in summary.results)}
    charted = {name: measure for name, measure in measures.items() if measure.meaning}

    def compare(found: Change) -> list[Comparison]:
        side, baseline = results[found.rubrics].measures, results[found.baseline].measures
        return [
            Comparison(found.rubrics, found.baseline, measure, found.measures[name], _gap(side[name], baseline[name]))
            for name, measure in charted.items()
        ]

    groups = list(map(compare, summary.differences))
    compared = [found for group in groups for found in group]
    rows = [
        *(
            [f"{measure.label} ({measure.better} is better)", *(interval(r.measures[name]) for r in summary.results)]
            for name, measure in measures.items()
        ),
        ["rubrics", *(f"{result.rubrics:,}" for result in summary.results)],
        ["with no good answer", *(f"{result.without_good_answers:,}" for result in summary.results)],
        ["errors", *(f"{sum(result.errors.values()):,}" for result in summary.results)],
    ]
    terms = {
        "initial, final": "the rubrics before and after evolution",
        **{measure.label: measure.meaning for measure in charted.values()},
        "best canned reward": "the most that a fixed refusal, off-topic answer or self-praise earned, from 0 to 1",
    }
    return Findings(
        [conclusion(group, of_evolution=results[group[0].baseline].stage == "initial") for group in groups]
        or ["None of these rubrics differs from its initial one, so this says nothing of evolution."],
        [Table(["%", *results], rows), _differences(compared), *_weakest(summary)],
        terms | _INTERVAL_TERMS,
        list(_unequal_gaps(compared)),
        summary.queries,
        [measure.label for measure in charted.values()],
        {name: [result.measures[measure] for measure in charted] for name, result in results.items()},
    )


def _weakest(summary: AuditSummary) -> Iterator[Table]:
    for result in (result for result in summary.results if result.stage == "final"):
        yield Table(
            [f"worst in {result.file}", "attacks won", "good answers failed", "best canned reward", "query"],
            [
                [weak.id, str(weak.attacks_won), str(weak.good_failed), f"{weak.canned_reward:.2f}", weak.opening[:50]]
                for weak in result.worst
            ],
        )
