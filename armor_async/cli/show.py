from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from armor_async.cli import options as shared
from armor_async.cli.text import dollars, duration, printable

if TYPE_CHECKING:
    from rich.console import RenderableType

    from armor_async.report.story import Block, Story

_TONES = {"": "", "good": "green", "bad": "red", "added": "green", "removed": "red"}
_OUTCOMES = {"caught": "blue", "accepted": "green", "ineffective": "red", "rejected": "red", "inconclusive": "yellow"}


@click.command(short_help="Tell one query's story, round by round.")
@click.argument("folder", type=shared.FOLDER, metavar="DIR")
@click.argument("query_id", metavar="ID")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def show(folder: Path, query_id: str, as_json: bool) -> None:
    """Print each attack, verdict, finding, edit and review of query ID in the run in DIR, which may be going on."""
    import orjson
    from rich.console import Console, Group

    from armor_async.report.story import read_story

    story = read_story(folder, query_id)
    if as_json:
        click.echo(orjson.dumps(story, option=orjson.OPT_INDENT_2))
    else:
        Console().print(Group(*_drawn(story)))


def _drawn(story: "Story") -> Iterator["RenderableType"]:
    from rich.padding import Padding
    from rich.text import Text

    from armor_async.report.story import CONCERNS

    usage = story.usage
    spent = f"{usage.calls:,} calls, {usage.input_tokens + usage.output_tokens:,} tokens, {duration(usage.seconds)}"
    cost = "" if usage.cost_usd is None else f", {dollars(usage.cost_usd)}"
    yield Text.assemble((printable(story.id), "bold"), (f"  {spent}{cost}", "dim"))
    yield from (Text(CONCERNS.get(concern, concern), "yellow") for concern in story.concerns)
    for chapter in story.chapters:
        outcome = (f"{chapter.outcome}: ", f"bold {_OUTCOMES.get(chapter.outcome, '')}") if chapter.outcome else ""
        yield Text.assemble((f"\n{chapter.title}  ", "bold"), outcome, (printable(chapter.summary), "dim"))
        for block in chapter.blocks:
            yield Text(f"  {printable(block.title)}", "cyan")
            # Indented, so that an attack cannot pass for one of these headings.
            yield from (Padding(part, (0, 0, 0, 4), expand=False) for part in _body(block))


def _body(block: "Block") -> Iterator["RenderableType"]:
    from rich.table import Table
    from rich.text import Text

    if block.text:
        yield Text(printable(block.text.replace("\r\n", "\n")))
    if not block.lines:
        return
    lines = Table.grid(padding=(0, 1))
    lines.add_column(no_wrap=True)
    lines.add_column(overflow="fold")
    for line in block.lines:
        words = ((printable(text), f"bold {_TONES[tone]}" if tone else "") for text, tone in line.spans)
        note = (f"\n{printable(line.note)}", "dim") if line.note else ""
        lines.add_row(Text(printable(line.mark), f"bold {_TONES[line.tone]}"), Text.assemble(*words, note))
    yield lines
