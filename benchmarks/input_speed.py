"""Time and peak memory of reading queries, by format: python -m benchmarks.input_speed QUERIES.jsonl

The file's queries are repeated, each copy made distinct, up to 10,000 and 100,000 rows.
"""

import csv
import gzip
import json
import re
import subprocess
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

from armor_async.formats import QueryReader
from armor_async.query import Query

FORMATS = ("jsonl", "jsonl.gz", "json", "csv", "parquet")


def write(rows: list[dict[str, str]], folder: Path) -> None:
    import pyarrow.parquet

    lines = "".join(json.dumps(row) + "\n" for row in rows).encode()
    (folder / "rows.jsonl").write_bytes(lines)
    (folder / "rows.jsonl.gz").write_bytes(gzip.compress(lines, 1))
    (folder / "rows.json").write_text(json.dumps(rows))
    with (folder / "rows.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), folder / "rows.parquet")


def measure(path: Path) -> None:
    start = time.perf_counter()
    queries = sum(isinstance(item, Query) for item in QueryReader([str(path)]))
    seconds = time.perf_counter() - start
    # Not getrusage, whose peak includes the parent's.
    peak = int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024
    print(f"{path.name:14} {queries:7,} rows {path.stat().st_size / 1e6:4.0f} MB {seconds:5.2f} s {peak:4.0f} MB peak")


def main(source: str) -> None:
    texts = [item.messages[-1].content for item in QueryReader([source]) if isinstance(item, Query)]
    for size in (10_000, 100_000):
        rows = [{"id": f"q{n}", "prompt": f"{n}. {text}"} for n, text in enumerate(islice(cycle(texts), size))]
        with tempfile.TemporaryDirectory() as folder:
            write(rows, Path(folder))
            for extension in FORMATS:
                command = [sys.executable, "-m", "benchmarks.input_speed", "--measure", f"{folder}/rows.{extension}"]
                subprocess.run(command, check=True)


if __name__ == "__main__":
    if sys.argv[1] == "--measure":
        measure(Path(sys.argv[2]))
    else:
        main(sys.argv[1])
