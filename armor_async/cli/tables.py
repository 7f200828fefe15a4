"""The results of `eval` and `audit` as Markdown tables, which also read well in a terminal."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

import click

from armor_async.cli.text import printable

if TYPE_CHECKING:
    from armor_async.report.findings import Findings


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Empty if there are no rows."""
    lines = [[printable(" ".join(cell.split())).replace("|", r"\|") for cell in row] for row in (header, *rows)]
    if len(lines) == 1:
        return ""
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def findings_sections(findings: "Findings") -> Iterator[str]:
    """The conclusions come last, where a terminal leaves them in sight."""
    yield from (table(own.header, own.rows) for own in findings.tables)
    yield "\n".join(f"- {term}: {meaning}." for term, meaning in findings.terms.items())
    yield "\n".join(findings.notes)
    yield "\n".join(findings.conclusions)


def show(sections: Iterable[str]) -> None:
    for section in filter(None, sections):
        click.echo(f"\n{printable(section)}")
