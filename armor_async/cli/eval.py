from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from armor_async.cli import options as shared
from armor_async.cli.tables import findings_sections, show, table
from armor_async.cli.text import dollars
from armor_async.errors import EXIT_WITH_FAILURES

if TYPE_CHECKING:
    from armor_async.evaluation.results import EvalSummary, MethodResult
    from armor_async.formats import NegativeWeights


@click.command("eval", short_help="Measure how often each method's rubrics prefer the better response.")
@click.argument("pairs", nargs=-1, required=True, metavar="PAIRS...")
@click.option("--out", required=True, type=shared.FOLDER, help="The eval's folder.")
@click.option(
    "--method", "methods", multiple=True, metavar="NAME", help="Repeatable.  [default: direct and armor-plus]"
)
@click.option("--rubrics", multiple=True, metavar="FILE", help="Grade rubrics that were made elsewhere. Repeatable.")
@click.option("--sample", type=int, metavar="N", help="Only N distinct queries, spread evenly over the sets.")
@click.option("--by-round", is_flag=True, help="Also grade the rubric after each round, which takes more calls.")
@shared.negative_weights_option
@shared.reasoning_option
@shared.verifier_options
@shared.generator_options
@shared.plan_options
@shared.limit_options
def evaluate(
    pairs: tuple[str, ...],
    out: Path,
    methods: tuple[str, ...],
    rubrics: tuple[str, ...],
    sample: int | None,
    by_round: bool,
    reasoning: str,
    negative_weights: "NegativeWeights | None",
    **options: Any,
) -> int:
    """Measure preference accuracy on PAIRS: JudgeBench, RM-Bench, RewardBench, LLMBar or prompt/chosen/rejected files.

    Run the same command again to resume. With another --method added, only new calls are paid for.
    """
    from armor_async.cli.display import showing_progress
    from armor_async.cli.execute import execute
    from armor_async.evaluation import preference
    from armor_async.evaluation.pairs import read_pairs
    from armor_async.evaluation.rubric_files import read_rubric_files
    from armor_async.methods import method_named
    from armor_async.settings import Settings
    from armor_async.store.folder import RunFolder

    settings = Settings.load(**options)
    begun = (RunFolder(out).read_manifest() or {}).get("roles", {})
    usual = "direct", "armor" if "attacker" in begun and "plus_attacker" not in begun else "armor-plus"
    names = dict.fromkeys(methods if methods or rubrics else usual)
    contenders: list[preference.Contender] = [*map(method_named, names)]
    contenders += read_rubric_files(rubrics, negative_weights, names)
    preferences = read_pairs(pairs, sample, settings.seed or 0, reasoning)
    with showing_progress("queries") as observer:
        summary = execute(
            preference.evaluate(preferences, contenders, out, settings, by_round=by_round, observer=observer)
        )
    failures = f" Errors are listed in {out / 'failures.jsonl'}." if summary.has_failures else ""
    show([*_sections(summary), f"Wrote {out / 'accuracy.jsonl'} and {out / 'eval.json'}.{failures}"])
    return EXIT_WITH_FAILURES if summary.has_failures else 0


@click.command(short_help="Put the folders of several evals side by side.")
@click.argument("folders", nargs=-1, required=True, type=shared.FOLDER, metavar="DIR...")
@click.option("--out", required=True, type=shared.FOLDER, help="A folder for the joint tables.")
def compare(folders: tuple[Path, ...], out: Path) -> None:
    """Compare evals, such as those of two generators or verifiers, on the pairs that they share. Makes no calls."""
    from armor_async.evaluation import results

    show([*_sections(results.compare(folders, out)), f"Wrote {out / 'accuracy.jsonl'} and {out / 'eval.json'}."])


def _sections(summary: "EvalSummary") -> Iterator[str]:
    from armor_async.report.findings import eval_findings, interval

    yield table(
        ["per rubric", "criteria", "calls to make", "tokens", "cost", "calls to grade", "cost"],
        (_cost_row(result) for result in summary.methods if result.rubrics),
    )
    for result in (result for result in summary.methods if len(result.rounds) > 1):
        yield table(
            [f"{result.method}, round", "criteria", "calls", "macro [95%]"],
            (
                [str(r.round), f"{r.criteria:.2f}", f"{r.calls:.1f}", interval(r.macro) if r.macro else "-"]
                for r in result.rounds
            ),
        )
    yield from findings_sections(eval_findings(summary))


def _cost_row(result: "MethodResult") -> list[str]:
    def each(total: float | None) -> str:
        return dollars(total and total / result.rubrics)

    made = ["-"] * 3
    if spend := result.generation:
        tokens = spend.input_tokens + spend.output_tokens
        made = [f"{spend.calls / result.rubrics:.1f}", f"{tokens / result.rubrics:,.0f}", each(spend.cost_usd)]
    graded = [f"{result.grading.calls / result.rubrics:.1f}", each(result.grading.cost_usd)]
    return [result.method, f"{result.criteria:.2f}", *made, *graded]
