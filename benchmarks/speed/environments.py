"""The peers, each pinned and installed in an environment of its own."""

import subprocess
import sys
import tomllib
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]


class Peer(NamedTuple):
    requirement: str
    driver: str


PEERS = {
    "lm-deluge": Peer("lm-deluge==0.0.168", "deluge"),
    "openai": Peer("openai[aiohttp]==3.77.0", "openai_sdk"),
    "curator": Peer("bespokelabs-curator==0.1.31", "curator"),
}


def python_of(name: str) -> Path:
    """Installs on first use. A peer runs with our prompt code and simulator, so their dependencies go in too."""
    ours = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    requirements = [PEERS[name].requirement, *ours["dependencies"], *ours["optional-dependencies"]["simulator"]]
    home = ROOT / ".venvs" / name
    python, installed = home / "bin" / "python", home / "installed.txt"
    if not installed.exists() or installed.read_text().splitlines() != requirements:
        print(f"Installing {requirements[0]}", file=sys.stderr)
        subprocess.run(["uv", "venv", "--quiet", "--allow-existing", "--python", sys.executable, home], check=True)
        install = ["uv", "pip", "install", "--quiet", "--compile-bytecode", "--python", python]
        subprocess.run([*install, *requirements], check=True)
        installed.write_text("\n".join(requirements))
    return python
