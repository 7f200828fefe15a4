from typing import Any

import click

from armor_async.cli import options as shared
from armor_async.cli.text import dollars, duration, printable
from armor_async.errors import ConfigError


@click.command(short_help="Try each role's model and schema once.")
@shared.verifier_options
@shared.generator_options
@shared.method_option
@shared.limit_options
def check(**options: Any) -> int:
    """Send each role one small call, to find a bad key, model, parameter or prompt before a long run.

    The verifier also gets a case that it must pass, and one that it must fail.
    """
    from armor_async.cli.execute import execute
    from armor_async.jobs.check import check as try_roles
    from armor_async.settings import Settings

    checkup = execute(try_roles(Settings.load(**options)))
    lines = list(checkup.notes)
    width = max(len(role.model) for role in checkup.roles)
    names = max(len(role.role) for role in checkup.roles)
    for role in checkup.roles:
        outcome = f"FAILED  {role.problem}" if role.problem else f"ok      {duration(role.seconds)}"
        lines.append(f"{role.role:<{names}} {role.model:<{width}}  {outcome}")
    for model, limits in checkup.limits.items():
        if limits:
            lines.append(f"{model} allows {', '.join(f'{n:,.0f} {name}' for name, n in limits.items())} a minute.")
    click.echo(printable("\n".join([*lines, f"Cost: {dollars(checkup.spend.cost_usd)}"])))
    return ConfigError.exit_code if any(role.problem for role in checkup.roles) else 0
