from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from armor_async.cli import options as shared
from armor_async.cli.text import printable
from armor_async.errors import EXIT_WITH_FAILURES

if TYPE_CHECKING:
    from armor_async.formats.queries import Layout
    from armor_async.jobs.score import ScoreSummary

FILE = click.Path(dir_okay=False, path_type=Path)

rubric_options = shared.together(
    click.option("--query-column", metavar="NAME", help="The column of RUBRICS that holds the query."),
    click.option("--id-column", metavar="NAME", help="The column of RUBRICS that holds the id."),
    shared.negative_weights_option,
)


def layout_from(options: dict[str, Any]) -> "Layout":
    """Takes `rubric_options` out of `options`."""
    from armor_async.formats.queries import Layout

    chosen = {name: options.pop(name) for name in ("query_column", "id_column", "negative_weights")}
    return Layout(from_rubrics=True, **chosen)


@click.command(short_help="Score responses against rubrics.")
@click.argument("rubrics")
@click.argument("responses")
@click.option("--out", required=True, type=FILE, help="A JSONL file. Its journal is kept beside it, in FILE.run.")
@shared.verifier_options
@rubric_options
@click.option("--response-column", metavar="NAME", help="The column of RESPONSES to score.  [default: response]")
@click.option("--response-id-column", metavar="NAME", help="The column of RESPONSES that holds the rubric's id.")
@shared.reasoning_option
@shared.rules_option
@shared.fallback_option
@shared.log_options
@shared.limit_options
def score(rubrics: str, responses: str, out: Path, reasoning: str, **options: Any) -> int:
    """Score each row of RESPONSES against the rubric with its id in RUBRICS, a file or a run's folder.

    Rows are written in order, with `reward`, `verdicts` and `error` added. Run the same command again to resume.
    """
    from armor_async.cli.display import showing_progress
    from armor_async.cli.execute import execute
    from armor_async.formats.responses import read_responses
    from armor_async.formats.rubrics import RubricRow, read_rubrics, rubrics_file
    from armor_async.formats.rules import read_rules
    from armor_async.jobs.score import score_file
    from armor_async.settings import Settings
    from armor_async.store.files import refuse_to_overwrite

    layout = layout_from(options)
    column, id_column = options.pop("response_column"), options.pop("response_id_column") or layout.id_column
    settings = Settings.load(**options)
    refuse_to_overwrite(out, rubrics_file(rubrics), responses)
    rules = read_rules(settings.rules) if settings.rules else ()
    ruled = (row.with_rules(rules) if isinstance(row, RubricRow) else row for row in read_rubrics(rubrics, layout))
    rows = read_responses(responses, ruled, id_column=id_column, column=column, reasoning=reasoning)
    with showing_progress("scored") as observer:
        summary = execute(score_file(rows, out, settings, observer=observer))
    click.echo(printable("\n".join([*_figures(summary), f"Wrote {out}"])))
    return EXIT_WITH_FAILURES if summary.failed else 0


def _figures(summary: "ScoreSummary") -> list[str]:
    if summary.mean_reward is None:
        return []
    without = f", without the {summary.failed:,} rows that failed" if summary.failed else ""
    lines = [f"reward    {summary.mean_reward:.4f} on average{without}"]
    if summary.healthbench:
        width = max(len("HealthBench"), *map(len, summary.healthbench))
        lines.append(f"{'HealthBench':<{width}}   score  examples")
        for name, figures in summary.healthbench.items():
            lines.append(f"{name:<{width}}  {figures['score']:.4f}  {figures['examples']:>8,}")
    return lines
