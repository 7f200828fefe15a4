import sys
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click import option

from armor_async.cli import options as shared
from armor_async.errors import ConfigError

if TYPE_CHECKING:
    from armor_async.jobs.job import Observer
    from armor_async.jobs.progress import Snapshot


@click.command(short_help="Serve rubrics and rewards over HTTP.")
@option("--out", required=True, type=shared.FOLDER, help="The run's folder.")
@option("--host", metavar="ADDRESS", help="Any but loopback needs a token.  [default: 127.0.0.1]")
@option("--port", type=int, help="0 takes a free one.  [default: 8400]")
@option("--token", metavar="TOKEN", help="Other users can see this flag, so prefer ARMOR_TOKEN or --token-file.")
@option("--token-file", type=click.Path(dir_okay=False, path_type=Path), help="A file that holds the token.")
@option("--deadline", type=float, metavar="SECONDS", help="For a score, queueing included.  [default: 100]")
@option("--max-body-mb", type=float, metavar="MIB", help="The largest request.  [default: 32]")
@option("--max-queued", type=int, metavar="N", help="Most unfinished queries.  [default: 100000]")
@option("--max-scoring", type=int, metavar="N", help="Most verifier calls under way for scoring.  [default: 50000]")
@option("--reasoning", metavar="FORMAT", help="As for armor score, where neither a request nor its rubric says.")
@option("--harden", is_flag=True, default=None, help="Repair rubrics from the rollouts that are scored.")
@option("--harden-share", type=float, metavar="SHARE", help="Most calls for that, to each of scoring.  [default: 0.15]")
@option("--rubrics", type=click.Path(path_type=Path), help="A file or folder to look ids up in.  [default: OUT]")
@option("--group-seconds", type=float, metavar="SECONDS", help="A group's span, where no step is sent.  [default: 25]")
@shared.log_options
@shared.verifier_options
@shared.generator_options
@shared.method_option
@shared.plan_options
@shared.rules_option
@shared.fallback_option
@shared.limit_options
def serve(out: Path, token: str | None, token_file: Path | None, **options: Any) -> None:
    """Evolve rubrics and score responses for any number of clients, on one set of limits.

    OUT is a folder as for `armor run`. Accepted queries are finished after a restart. /docs lists the endpoints.
    """
    if not all(map(find_spec, ("fastapi", "fastapi_offline", "uvicorn", "httptools", "prometheus_client"))):
        raise ConfigError('armor serve needs its extra. Install it with: pip install ".[serve]"')
    from armor_async.cli.display import showing_progress
    from armor_async.cli.execute import execute
    from armor_async.service import server
    from armor_async.service.options import Options, token_for
    from armor_async.settings import Settings

    own = Options.load(**{name: options.pop(name) for name in Options.model_fields})
    settings = Settings.load(**options).unsharded()
    token = token_for(own.host, token, token_file)
    with showing_progress() as observer:
        execute(server.serve(out, settings, own, token, observer=_quiet_when_idle(observer)))


def _quiet_when_idle(observer: "Observer") -> "Observer":
    def observe(snapshot: "Snapshot") -> None:
        idle = snapshot.state == "running" and snapshot.elapsed_seconds > 1 and not snapshot.calls_per_second
        if not idle or snapshot.bottleneck or sys.stderr.isatty():
            observer(snapshot)

    return observe
