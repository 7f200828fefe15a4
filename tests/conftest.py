import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from benchmarks.simulator import simulator

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

_OUR_VARIABLES = (
    "ARMOR_",
    "OPENAI_",
    "GEMINI_",
    "GOOGLE_",
    "ANTHROPIC_",
    "AZURE_",
    "AWS_",
    "OPENROUTER_",
    "DEEPSEEK_",
    "SLURM_",
)
_NO_METADATA_PROBES = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "NO_GCE_CHECK": "true",
    "AZURE_TOKEN_CREDENTIALS": "WorkloadIdentityCredential",
}


@pytest.fixture(autouse=True)
def _no_real_provider(monkeypatch, tmp_path):
    """A developer's keys and `.env` must never be reached by a test."""
    for name in list(os.environ):
        if name.startswith((*_OUR_VARIABLES, "COMPATIBLE_", "JOB_COMPLETION_")):
            monkeypatch.delenv(name)
    for name, value in _NO_METADATA_PROBES.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def sim(monkeypatch):
    """A simulator that every provider's variables point at. Retries are made quick."""
    with simulator() as running:
        for name, value in (running.env | {"ARMOR_RETRY_DELAY": "0.01"}).items():
            monkeypatch.setenv(name, value)
        yield running


class Armor:
    """The `armor` command, in a process of its own, in the test's folder."""

    def __init__(self):
        self.started = []

    def __call__(self, *arguments, **options):
        return subprocess.run(self._command(arguments), capture_output=True, text=True, timeout=240, **options)

    def start(self, *arguments, **options):
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        self.started.append(subprocess.Popen(self._command(arguments), **output, **options))
        return self.started[-1]

    @staticmethod
    def _command(arguments):
        return [sys.executable, "-m", "armor_async", *map(str, arguments)]


@pytest.fixture
def armor():
    command = Armor()
    yield command
    for process in command.started:
        with process:
            process.kill()


@pytest.fixture
def queries(tmp_path):
    """`queries(n)` writes a file of the same first n queries each time, and returns its path."""

    def write(count, name="queries.jsonl"):
        rows = ({"id": f"q{n}", "prompt": f"Explain topic number {n} to a beginner."} for n in range(count))
        path = Path(tmp_path, name)
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        return path

    return write
