"""python -m benchmarks.simulator --port 0 [options] [-- COMMAND...]"""

import argparse
import contextlib
import gc
import json
import os
import resource
import subprocess
import sys
from dataclasses import fields

import uvloop

from .launcher import simulator
from .options import Options
from .server import serve

_FLAG_STYLES = {bool: {"action": argparse.BooleanOptionalAction}, list: {"nargs": "+"}, dict: {"type": json.loads}}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.simulator", description="Simulates LLM providers.")
    parser.add_argument("--port", type=int, default=0, help="on 127.0.0.1; 0 takes a free one")
    parser.add_argument("--cpu", type=int, help="the core to run on (Linux)")
    parser.add_argument("command", nargs="*", help="after --, a command to run with its providers simulated")
    for option in fields(Options):
        style = _FLAG_STYLES.get(option.metadata["type"], {"type": option.metadata["type"]})
        flag = f"--{option.name.replace('_', '-')}"
        parser.add_argument(flag, default=option.default, help=option.metadata["help"], **style)
    return parser


def main() -> None:
    parser = _parser()
    arguments = vars(parser.parse_args())
    port, cpu, command = arguments.pop("port"), arguments.pop("cpu"), arguments.pop("command")
    try:
        options = Options(**arguments)
    except (TypeError, ValueError) as error:
        parser.error(str(error))
    if command:
        with simulator(port=port, cpu=cpu, **arguments) as running:
            sys.exit(subprocess.run(command, env=os.environ | running.env).returncode)
    if cpu is not None:
        os.sched_setaffinity(0, {cpu})
    _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError):  # macOS refuses its own unlimited hard limit.
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
    gc.set_threshold(200_000)  # Thousands of waiting calls would otherwise be scanned again and again.
    with contextlib.suppress(KeyboardInterrupt):
        uvloop.run(serve(port, options))


if __name__ == "__main__":
    main()
