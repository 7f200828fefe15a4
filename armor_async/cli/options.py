"""Options that several commands share. Their defaults live in Settings, so that variables can fill them in."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click import option

if TYPE_CHECKING:
    from armor_async.formats import Selection
    from armor_async.settings import Settings

Command = Callable[..., Any]
Decorator = Callable[[Command], Command]

FOLDER = click.Path(file_okay=False, path_type=Path)


def together(*options: Decorator) -> Decorator:
    def decorate(command: Command) -> Command:
        for add in reversed(options):
            command = add(command)
        return command

    return decorate


def _names(context: click.Context, parameter: click.Parameter, text: str | None) -> tuple[str, ...]:
    return tuple(name.strip() for name in (text or "").split(",") if name.strip())


def _stated_reasoning(context: click.Context, parameter: click.Parameter, setting: str | None) -> str:
    from armor_async.formats.answers import stated_reasoning

    return stated_reasoning(setting)


reasoning_option = option(
    "--reasoning",
    metavar="FORMAT",
    callback=_stated_reasoning,
    help="How the policy marks its reasoning: opened (by the chat template), none, think, harmony, gemma, mistral, "
    "or tags such as '<plan>...</plan>'.  [default: auto]",
)

verifier_options = together(
    option(
        "--grading",
        type=click.Choice(["verdicts", "levels"]),
        help="PASS or FAIL, or 0 to 4.  [default: the rubric's own]",
    ),
    option("--one-call/--no-one-call", default=None, help="Grade all of a response's criteria in one call."),
    option("--model", metavar="SPEC", help="The model for every role: provider:model[@URL[,URL...]]."),
    option("--verifier", metavar="SPEC", help="The model that grades criteria.  [default: openai:gpt-6-luna]"),
    option("--verifier-effort", metavar="LEVEL", help="The verifier's reasoning effort.  [default: none]"),
    option("--temperature", type=float, help="Sampling temperature, where the model takes one."),
    option("--seed", type=int, help="Seeds --sample, and models that take a seed."),
    option("--max-tokens", type=int, metavar="N", help="Raise each role's output cap to at least N."),
    option("--prompts", type=FOLDER, help="A folder of ROLE.md files that replace the built-in prompts."),
    option("--extra-body", multiple=True, metavar="[MODEL=]JSON", help="Fields to merge into each request."),
    option("--header", multiple=True, metavar="[MODEL=]NAME=VALUE", help="For a secret, prefer ARMOR_HEADER."),
)

generator_options = together(
    option("--generator", metavar="SPEC", help="Every role but the verifier.  [default: gemini:gemini-3.1-flash-lite]"),
    *(
        option(f"--{role}", metavar="SPEC", help=f"The model for the {role} role alone.")
        for role in ("initializer", "attacker", "judge", "repair", "review")
    ),
    option("--effort", metavar="LEVEL", help="The generator's reasoning effort, none to max.  [default: low]"),
)

plan_options = together(
    option("--rounds", type=int, metavar="T", help="Most rounds of attack and repair.  [default: 7]"),
    option("--patience", type=int, metavar="P", help="Stop after P rounds in a row with no revision.  [default: 3]"),
)

method_option = option(
    "--method",
    metavar="NAME",
    help="armor-plus, armor, or another from the docs.  [default: armor-plus, or the folder's]",
)

rules_option = option(
    "--rules",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Criteria to add to every rubric: text, weight, required.",
)

log_options = together(
    option("--log", type=FOLDER, metavar="DIR", help="Keep each rollout with its verdicts and cost, for armor report."),
    option("--log-max-mb", type=float, metavar="MIB", help="Past this size, the log loses its oldest rollouts."),
)

fallback_option = option("--fallback-verifier", metavar="SPEC", help="Grades the responses that the verifier refuses.")

limit_options = together(
    option("--max-cost", type=float, metavar="USD", help="A hard cap, counting earlier runs in the same folder."),
    option("--price", multiple=True, metavar="MODEL=IN,OUT", help="Dollars per million tokens, to override the list."),
    option("--tier", type=click.Choice(["standard", "flex"]), help="flex is slower, and half price."),
    option("--rpm", multiple=True, metavar="[MODEL=]N", help="Most requests a minute.  [default: found by the run]"),
    option("--tpm", multiple=True, metavar="[MODEL=]N", help="Most tokens a minute.  [default: found by the run]"),
    option("--concurrency", type=int, metavar="N", help="Most calls in flight per model.  [default: 5000]"),
    option("--timeout", type=float, metavar="SECONDS", help="For one whole attempt.  [default: 120, or 900 on flex]"),
    option("--wait-for-quota", is_flag=True, default=None, help="Wait for a daily quota to reset, and do not exit."),
)

negative_weights_option = option(
    "--negative-weights",
    type=click.Choice(["fault", "merit", "drop"]),
    help="What a criterion with a negative weight describes, where the format leaves that open.",
)

keep_columns_option = option(
    "--keep-columns", metavar="A,B", callback=_names, help="Columns to carry to each record and export."
)

near_duplicates_option = option(
    "--drop-near-duplicates", is_flag=True, help="Drop queries that repeat an earlier one but for a few words."
)

selection_options = together(
    option("--query-column", metavar="NAME", help="The column that holds the query."),
    option("--id-column", metavar="NAME", help="The column that holds the id."),
    option("--reference-column", metavar="NAME", help="The column that holds a known good answer or result."),
    keep_columns_option,
    option("--first-turn", is_flag=True, help="Use a conversation's first user message, not its last."),
    option("--limit", type=int, metavar="N", help="Only the first N rows."),
    option("--sample", type=int, metavar="N", help="Only N rows, drawn at random."),
    option("--dedupe", is_flag=True, help="Drop queries that repeat an earlier one."),
    near_duplicates_option,
    option("--from-rubrics/--no-from-rubrics", default=None, help="Harden the rubrics that the rows already have."),
    negative_weights_option,
)

_SELECTION = (
    *("query_column", "id_column", "first_turn", "limit", "sample", "dedupe", "drop_near_duplicates"),
    *("from_rubrics", "negative_weights", "reference_column", "keep_columns"),
)


def settings_and_selection(options: dict[str, Any]) -> tuple["Settings", "Selection"]:
    from armor_async.formats import Selection
    from armor_async.settings import Settings

    settings = Settings.load(**{name: value for name, value in options.items() if name not in _SELECTION})
    chosen = {name: value for name, value in options.items() if name in _SELECTION}
    return settings, Selection(**chosen, seed=settings.seed or 0, shard=settings.shard)
