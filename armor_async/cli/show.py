from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from armor_async.cli import options as shared
from armor_async.cli.text import dollars, duration, printable
from armor_async.errors import ConfigError

if TYPE_CHECKING:
    from rich.console import RenderableType

    from armor_async.report.story import Block, Chapter, Story
    from armor_async.report.training.story import TrainingStory

_TONES = {"": "", "good": "green", "bad": "red", "added": "green", "removed": "red"}
_OUTCOMES = {"caught": "blue", "accepted": "green", "ineffective": "red", "rejected": "red", "inconclusive": "yellow"}


@click.command(short_help="Tell the story of one query, or of one rollout in training.")
@click.argument("folder", type=shared.FOLDER, metavar="DIR")
@click.argument("query_id", metavar="ID")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def show(folder: Path, query_id: str, as_json: bool) -> None:
    """Print each attack, verdict, finding, edit and review of query ID in the run in DIR, which may be going on.

    Where DIR is a training log, print why rollout ID got its reward, or how rubric ID has fared.
    """
    import orjson
    from rich.console import Console, Group

    story, training = _stories(folder, query_id)
    if as_json:
        both = story and training and orjson.loads(orjson.dumps(story)) | {"training": training}
        click.echo(orjson.dumps(both or story or training, option=orjson.OPT_INDENT_2))
    else:
        Console().print(Group(*(_drawn(story) if story else ()), *(_in_training(training) if training else ())))


def _stories(folder: Path, name: str) -> tuple["Story | None", "TrainingStory | None"]:
    """A service's folder may hold a run and a log."""
    from armor_async.report.story import read_story
    from armor_async.report.training.story import holds_a_run, read_training_story
    from armor_async.store.rollouts import is_log

    training = read_training_story(folder, name)
    if is_log(folder) and not training and not holds_a_run(folder):
        raise ConfigError(f"The log in {folder} has no rollout or rubric {name!r}.")
    try:
        return read_story(folder, name), training
    except ConfigError:
        if training:
            return None, training
        raise


def _in_training(story: "TrainingStory") -> Iterator["RenderableType"]:
    from rich.text import Text

    yield Text.assemble((printable(story.id), "bold"), (f"  cost in training: {dollars(story.cost_usd)}", "dim"))
    yield from _told(story.chapters)


def _drawn(story: "Story") -> Iterator["RenderableType"]:
    from rich.text import Text

    from armor_async.report.story import CONCERNS

    usage = story.usage
    spent = f"{usage.calls:,} calls, {usage.input_tokens + usage.output_tokens:,} tokens, {duration(usage.seconds)}"
    cost = "" if usage.cost_usd is None else f", {dollars(usage.cost_usd)}"
    yield Text.assemble((printable(story.id), "bold"), (f"  {spent}{cost}", "dim"))
    yield from (Text(CONCERNS.get(concern, concern), "yellow") for concern in story.concerns)
    yield from _told(story.chapters)


def _told(chapters: Iterable["Chapter"]) -> Iterator["RenderableType"]:
    from rich.padding import Padding
    from rich.text import Text

    for chapter in chapters:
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
