"""Values as people read them."""

import re
import sys

import click

from armor_async.errors import Stop
from armor_async.log import logger

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Control characters are shown, so that users' text cannot drive the terminal."""
    return _CONTROLS.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def dollars(amount: float | None) -> str:
    if amount is None:
        return "unknown"
    return f"${amount:,.2f}" if amount >= 1 or amount == 0 else f"${amount:.4f}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "unknown"
    if seconds < 60:
        return f"{seconds:.1f} s"
    hours, minutes = divmod(int(seconds // 60), 60)
    return f"{hours} h {minutes:02} min" if hours else f"{minutes} min {int(seconds % 60):02} s"


def counts(by_name: dict[str, int]) -> str:
    return ", ".join(f"{name} {count:,}" for name, count in sorted(by_name.items(), key=lambda item: -item[1]))


def complain(stop: Stop) -> None:
    if sys.stderr.isatty():
        click.echo(f"armor: {printable(str(stop))}", err=True)
    else:
        logger().error("stopped", reason=str(stop), exit_code=stop.exit_code)


def shorten(text: str, width: int) -> str:
    """On one line. Unlike `textwrap`'s, it also cuts text that has no spaces."""
    line = " ".join(text.split())
    return line if len(line) <= width else f"{line[: width - 3]}..."
