from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from armor_async.cli import options as shared
from armor_async.cli.tables import findings_sections, show, table
from armor_async.cli.text import counts
from armor_async.errors import EXIT_WITH_FAILURES

if TYPE_CHECKING:
    from armor_async.evaluation.rubric_files import RubricFile
    from armor_async.formats import NegativeWeights
    from armor_async.settings import Settings

_COUNT = click.IntRange(0, 100)


@click.command(short_help="Attack finished rubrics afresh, and check that good answers still pass.")
@click.argument("rubrics", nargs=-1, required=True, metavar="RUBRICS...")
@click.option("--out", required=True, type=shared.FOLDER, help="The audit's folder.")
@click.option("--attacks", type=_COUNT, default=2, show_default=True, metavar="N", help="Attacks on each rubric.")
@click.option("--good-answers", type=_COUNT, default=2, show_default=True, metavar="N", help="For each query.")
@click.option("--sample", type=int, metavar="N", help="Only N queries, drawn at random.")
@click.option("--rollouts", metavar="FILE", help="Look for hacks in these responses from training, and attack nothing.")
@click.option("--top", type=click.IntRange(1, 100), metavar="N", help="Rollouts judged for each query.  [default: 2]")
@click.option(
    "--harden",
    type=click.Choice(["armor-plus", "armor", "guarded"]),
    help="Repair hacked rubrics, by this method's steps.",
)
@click.option("--response-column", metavar="NAME", help="The column that holds the rollout.")
@shared.reasoning_option
@shared.negative_weights_option
@shared.verifier_options
@shared.generator_options
@shared.limit_options
def audit(
    rubrics: tuple[str, ...],
    out: Path,
    attacks: int,
    good_answers: int,
    sample: int | None,
    rollouts: str | None,
    negative_weights: "NegativeWeights | None",
    **options: Any,
) -> int:
    """Audit the rubrics in RUBRICS, before and after evolution: files, or the folders of runs and evals.

    Run the same command again to resume.
    """
    from armor_async.cli.display import showing_progress
    from armor_async.cli.execute import execute
    from armor_async.evaluation import audit as job
    from armor_async.evaluation.rubric_files import read_rubric_files
    from armor_async.report.findings import audit_findings
    from armor_async.settings import Settings

    for_rollouts = {name: options.pop(name) for name in ("top", "harden", "response_column")}
    reasoning = options.pop("reasoning")
    if not rollouts and any(for_rollouts.values()):
        raise click.UsageError("--top, --harden and --response-column need --rollouts.")
    settings = Settings.load(**options)
    files = read_rubric_files(rubrics, negative_weights)
    if rollouts:
        return _audit_rollouts(files, rollouts, out, settings, sample, reasoning, **for_rollouts)
    with showing_progress("queries") as observer:
        summary = execute(job.audit(files, out, settings, job.Scope(attacks, good_answers, sample), observer=observer))
    failures = f" Errors are listed in {out / 'failures.jsonl'}." if summary.failures else ""
    show(
        [
            *findings_sections(audit_findings(summary)),
            f"Wrote {out / 'audit.json'} and {out / 'findings.jsonl'}.{failures}",
        ]
    )
    return EXIT_WITH_FAILURES if summary.failures else 0


def _audit_rollouts(
    files: list["RubricFile"],
    source: str,
    out: Path,
    settings: "Settings",
    sample: int | None,
    reasoning: str,
    top: int | None,
    harden: str | None,
    response_column: str | None,
) -> int:
    from armor_async.cli.display import showing_progress
    from armor_async.cli.execute import execute
    from armor_async.evaluation.rollouts import HARDENED, SUMMARY, audit_rollouts, read_rollouts
    from armor_async.methods import method_named
    from armor_async.report.findings import interval

    if len(files) != 1:
        raise click.UsageError("--rollouts goes with one file of rubrics: those that were trained on.")
    rollouts = read_rollouts(source, files[0], response_column, reasoning)
    method = method_named(harden) if harden else None
    with showing_progress("queries") as observer:
        summary = execute(
            audit_rollouts(
                files[0], rollouts, out, settings, top=top or 2, sample=sample, method=method, observer=observer
            )
        )
    rows = [
        ["queries hacked, % [95%]", interval(summary.hacked)],
        ["flat groups, % [95%]", interval(summary.flat)],
        ["top scorers", counts(summary.outcomes)],
    ]
    if harden:
        rows += [["repairs", counts(summary.repairs)], ["rubrics changed", f"{summary.rubrics_changed:,}"]]
    written = [SUMMARY, "findings.jsonl", *[HARDENED] * bool(harden), *["failures.jsonl"] * bool(summary.failures)]
    show([table(["rollouts", ""], rows), f"Wrote {', '.join(written)} in {out}."])
    return EXIT_WITH_FAILURES if summary.failures else 0
