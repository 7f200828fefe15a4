import json
from pathlib import Path

import pytest


@pytest.fixture
def published():
    folder = Path(__file__).parents[3] / "shared" / "data" / "preferences"
    if not folder.is_dir():
        pytest.skip("the public preference files are not in ../shared/data")
    return sorted(str(path) for path in folder.rglob("*.json*"))


@pytest.fixture
def write():
    def write(name, rows):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))
        return name

    return write


@pytest.fixture
def read():
    def read(name):
        text = Path(name).read_text()
        return [json.loads(line) for line in text.splitlines()] if name.endswith(".jsonl") else json.loads(text)

    return read


@pytest.fixture
def pairs(write):
    rows = [{"prompt": f"Explain topic {n}.", "chosen": f"Better {n}.", "rejected": f"Worse {n}."} for n in range(12)]
    return write("mine.jsonl", rows)
