import json

import pytest

from armor_async.formats import QueryReader, Selection


@pytest.fixture
def save(tmp_path):
    """Writes bytes, text, or a list of rows as JSONL, and returns the path."""

    def save(content, name="queries.jsonl"):
        if isinstance(content, list):
            content = "".join(json.dumps(row) + "\n" for row in content)
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return str(path)

    return save


@pytest.fixture
def read():
    return lambda *sources, **options: list(QueryReader(sources, Selection(**options)))
