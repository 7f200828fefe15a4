"""Helpers that several test files share."""

import json
import time
from collections import defaultdict
from pathlib import Path

from armor_async.errors import Refused
from armor_async.query import Message, Query
from armor_async.roles.asker import Asker
from armor_async.roles.prompts import load_prompts

ROOT = Path(__file__).parents[1]
DATA = ROOT.parent / "shared" / "data"


def read_lines(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def rubrics_in(folder):
    """What a run decided, by id, without usage and time."""
    records = read_lines(Path(folder, "rubrics.jsonl"))
    decided = {r["id"]: (r["criteria"], [played["outcome"] for played in r["rounds"]]) for r in records}
    assert len(decided) == len(records), "an id is repeated"
    return decided


def status_of(folder):
    return json.loads(Path(folder, "status.json").read_text())


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)


class Script:
    """Stands in for the models. Each role has a list of replies, or a function of the user message.

    A reply is a dict, or an exception to raise. `asked[role]` collects the user messages.
    """

    def __init__(self, **replies):
        self.replies = replies
        self.asked = defaultdict(list)

    def asker(self, roles, task="Name the capital of Peru."):
        return Asker.of(Query("q", (Message("user", task),)), self, load_prompts(roles, None))

    @property
    def calls(self):
        return {role: len(messages) for role, messages in self.asked.items() if messages}

    async def ask(self, call, kind, round):
        self.asked[call.role].append(message := "".join((*call.shared, call.rest)))
        source = self.replies[call.role]
        reply = source(message) if callable(source) else source.pop(0)
        if isinstance(reply, Exception):
            raise reply
        return call.reply.model_validate_json(json.dumps(reply))

    async def ask_all(self, calls, kind, round):
        replies = []
        for call in calls:
            try:
                replies.append(await self.ask(call, kind, round))
            except Refused as refusal:
                replies.append(refusal)
        return replies
