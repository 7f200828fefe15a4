"""Starts the simulator for a test or a benchmark, and controls it."""

import json
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

from .calls import Json
from .catalog import KEYS

_PROJECT_ROOT = Path(__file__).parents[2]


@dataclass(frozen=True)
class Simulator:
    url: str
    pid: int

    @property
    def env(self) -> dict[str, str]:
        """The variables that point a client at this simulator."""
        return {
            "OPENAI_API_KEY": KEYS["openai"],
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "GEMINI_API_KEY": KEYS["gemini"],
            "GOOGLE_GEMINI_BASE_URL": self.url,
            "ANTHROPIC_API_KEY": KEYS["anthropic"],
            "ANTHROPIC_BASE_URL": self.url,
        }

    def stats(self) -> Json:
        return self._ask("GET", "/stats")

    def configure(self, **options: Any) -> None:
        """Changes the named options and keeps the others."""
        self._ask("POST", "/configure", json.dumps(options))

    def reset(self) -> None:
        """Forgets the stats, caches and quota spent, and keeps the options."""
        self._ask("POST", "/reset")

    def _ask(self, method: str, path: str, body: str | None = None) -> Json:
        with closing(HTTPConnection(self.url.removeprefix("http://"), timeout=30)) as connection:
            connection.request(method, path, body)
            response = connection.getresponse()
            reply = json.load(response)
        if response.status != 200:
            raise ValueError(reply["error"]["message"])
        return reply


@contextmanager
def simulator(*, port: int = 0, cpu: int | None = None, **options: Any) -> Iterator[Simulator]:
    """Runs a simulator in its own process, on core `cpu` if given. `options` are the fields of `Options`."""
    command = [sys.executable, "-m", "benchmarks.simulator", f"--port={port}"]
    if cpu is not None:
        command.append(f"--cpu={cpu}")
    with subprocess.Popen(
        command, cwd=_PROJECT_ROOT, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            url = process.stdout.readline().strip()
            if not url:
                raise RuntimeError(f"The simulator exited with status {process.wait()} before it listened.")
            running = Simulator(url, process.pid)
            running.configure(**options)
            yield running
        finally:
            process.kill()
