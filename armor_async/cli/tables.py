"""The results of `eval` and `audit` as Markdown tables, which also read well in a terminal."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import click

from armor_async.cli.text import printable

if TYPE_CHECKING:
    from armor_async.evaluation.intervals import Difference, Estimate


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Empty if there are no rows."""
    lines = [[printable(" ".join(cell.split())).replace("|", r"\|") for cell in row] for row in (header, *rows)]
    if len(lines) == 1:
        return ""
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def percent(value: float | None, sign: str = "") -> str:
    return "-" if value is None else f"{100 * value:{sign}.1f}"


def interval(estimate: "Estimate | Difference", sign: str = "") -> str:
    bounds = "" if estimate.low is None else f" [{percent(estimate.low, sign)}, {percent(estimate.high, sign)}]"
    return percent(estimate.value, sign) + bounds


def change(difference: "Difference") -> list[str]:
    return [interval(difference, "+"), f"{difference.higher:,} / {difference.lower:,} / {difference.queries:,}"]


CHANGE_HEADER = ("points [95%]", "queries higher / lower / paired")


def show(sections: Iterable[str]) -> None:
    for section in filter(None, sections):
        click.echo(f"\n{printable(section)}")
