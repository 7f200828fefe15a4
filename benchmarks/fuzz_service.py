"""Schemathesis against a service of its own, on the simulator. Fails on a server error or a reply off the schema.

    python -m benchmarks.fuzz_service [SCHEMATHESIS OPTION...]

Schemathesis is fetched by `uvx`, into an environment of its own.
"""

import os
import secrets
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.serving import serving
from benchmarks.simulator import simulator

SCHEMATHESIS = "schemathesis==4.32.5"
_CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance,ignored_auth"


def main() -> int:
    with tempfile.TemporaryDirectory() as scratch, simulator() as sim:
        for name in [name for name in os.environ if name.startswith("ARMOR_")]:
            del os.environ[name]
        os.environ.update(sim.env, ARMOR_TOKEN=(token := secrets.token_hex(16)))
        os.chdir(scratch)  # away from any .env
        with serving(Path(scratch, "out")) as service:
            command = ["uvx", SCHEMATHESIS, "run", f"{service.url}/openapi.json", f"--checks={_CHECKS}", "--seed=0"]
            code = subprocess.run([*command, f"--header=Authorization: Bearer {token}", *sys.argv[1:]]).returncode
            crashes = [line for line in service.log.read_text().splitlines() if '"exception"' in line]
            print(*crashes, f"{len(crashes)} exceptions in the service's log.", sep="\n")
            return code or bool(crashes) or service.process.poll() is not None


if __name__ == "__main__":
    sys.exit(main())
