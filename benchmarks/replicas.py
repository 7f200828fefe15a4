"""Three llama.cpp servers finish a run while one is killed in the middle of a call, and restarted.

python -m benchmarks.replicas MODEL.gguf [--server llama-server] [--queries 6]
"""

import argparse
import json
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import httpx

_DOWN_SECONDS = 10
# A tiny model rambles until its output cap. This makes it end a string after a sentence, and a list soon.
_BRIEF = {"logit_bias": [['."', 5], ['.",', 5], ['."]', 7], ['"]', 3], ["]", 5], ["}", 5]], "repeat_penalty": 1.15}


class Server:
    def __init__(self, program: str, model: Path) -> None:
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        self.url = f"http://127.0.0.1:{port}"
        self._command = [program, "-m", str(model), "--host", "127.0.0.1", "--port", str(port)]
        self._command += ["--threads", "1", "--parallel", "4", "--ctx-size", "16384", "--metrics", "--offline"]
        self.start()

    def start(self) -> None:
        self.process = subprocess.Popen(self._command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def metric(self, name: str) -> float | None:
        """None until the model has loaded."""
        try:
            lines = httpx.get(f"{self.url}/metrics", timeout=120, trust_env=False).text.splitlines()
        except httpx.TransportError:
            return None
        return next((float(line.split()[1]) for line in lines if line.startswith(f"llamacpp:{name} ")), None)


def _wait(ready: Callable[[], object], process: subprocess.Popen[bytes]) -> None:
    while not ready():
        if process.poll() is not None:
            sys.exit(f"{process.args} ended early, with {process.returncode}.")
        time.sleep(0.2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--server", default="llama-server")
    parser.add_argument("--queries", type=int, default=6)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        servers = []
        for _ in range(3):
            servers.append(server := Server(options.server, options.model))
            stack.callback(server.kill)
            _wait(lambda server=server: server.metric("requests_processing") is not None, server.process)
        rows = [{"prompt": f"What is {n + 12} times 7? Answer in one sentence."} for n in range(options.queries)]
        Path(scratch, "queries.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        command = [sys.executable, "-m", "armor_async", "run", "queries.jsonl", "--out", "out", "--method", "armor"]
        command += ["--model", f"compatible:{options.model.stem}@{','.join(server.url for server in servers)}"]
        command += ["--rounds", "1", "--temperature", "0.3", "--timeout", "900", "--extra-body", json.dumps(_BRIEF)]
        run = subprocess.Popen(command, cwd=scratch)
        stack.callback(run.kill)

        victim = servers[0]
        _wait(lambda: victim.metric("tokens_predicted_total") and victim.metric("requests_processing"), run)
        in_flight = victim.metric("requests_processing")
        victim.kill()
        time.sleep(_DOWN_SECONDS)
        victim.start()
        code = run.wait()

        rubrics = len(Path(scratch, "out", "rubrics.jsonl").read_text().splitlines())
        written = [server.metric("tokens_predicted_total") for server in servers]
        print(f"Exit {code}: {rubrics} of {options.queries} rubrics, with {in_flight:.0f} calls killed in flight.")
        print(f"Tokens written by each server, the first since its restart: {written}")
        sys.exit(code or rubrics != options.queries or not all(written))


if __name__ == "__main__":
    main()
