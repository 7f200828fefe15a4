import os
import signal
import sys
from typing import NoReturn

import click

from armor_async.cli.audit import audit
from armor_async.cli.check import check
from armor_async.cli.eval import compare, evaluate
from armor_async.cli.export import export
from armor_async.cli.merge import merge
from armor_async.cli.pilot import pilot
from armor_async.cli.ray import ray
from armor_async.cli.report import report
from armor_async.cli.run import run
from armor_async.cli.score import score
from armor_async.cli.serve import serve
from armor_async.cli.show import show
from armor_async.cli.status import status
from armor_async.cli.text import complain
from armor_async.cli.undo import undo
from armor_async.errors import Interrupted, Stop
from armor_async.version import __version__

COMMANDS = [
    run,
    pilot,
    status,
    show,
    report,
    undo,
    merge,
    ray,
    score,
    export,
    serve,
    evaluate,
    compare,
    audit,
    check,
]


@click.group(commands=COMMANDS, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="armor")
def armor() -> None:
    """Attack and repair rubrics before training on them.

    \b
    Exit codes:
       0  every row has a result
       2  bad usage, input or configuration
       3  finished, with failed rows
       4  stopped at the cost cap, or out of credit or daily quota; run again to go on
      75  stopped by a signal, a long outage or a full disk; run again to go on
    """


def main() -> NoReturn:
    # PID 1 ignores a signal that has no handler, so a container stopped as it starts would go on to spend.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        code = armor(prog_name="armor", standalone_mode=False) or 0
    except click.ClickException as error:
        error.show()
        code = error.exit_code
    except click.Abort:
        code = Interrupted.exit_code
    except Stop as stop:
        complain(stop)
        _leave_now(stop.exit_code)
    sys.exit(code)


def _leave_now(code: int) -> NoReturn:
    # Everything is saved by now. A thread may still be blocked on a pipe or a local model, and abort a normal exit.
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(code)
