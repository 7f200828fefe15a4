import json
from pathlib import Path


def rubric(number=0, criteria=4):
    return {
        "id": f"q{number}",
        "messages": [{"role": "user", "content": f"Explain topic {number}."}],
        "criteria": [{"text": f"Makes point {n}.", "weight": 1} for n in range(criteria)],
    }


def write_lines(name, rows):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return name


def read_lines(name):
    return [json.loads(line) for line in Path(name).read_text().splitlines()]
