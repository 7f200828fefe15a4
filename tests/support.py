"""Helpers that several test files share."""

import json
import time
from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace

from armor_async.errors import Refused
from armor_async.grading import GRADING_ROLES
from armor_async.models.caller import Caller, Route
from armor_async.models.providers import Sampling
from armor_async.models.state import Account, JobState, Urgency
from armor_async.query import Message, Query
from armor_async.roles.asker import Asker
from armor_async.roles.prompts import load_prompts
from armor_async.rubric import Grading
from armor_async.settings import ROLE_KINDS
from armor_async.store.ledger import Entry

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


class Script(Caller):
    """A caller whose models are scripted. Each role has a list of replies, or a function of the user message.

    A reply is a dict, or an exception to raise. `asked[role]` collects the user messages.
    """

    def __init__(self, **replies):
        self.replies = replies
        self.asked = defaultdict(list)
        self.state = JobState(None, None)
        self.sender = SimpleNamespace(name="scripted", endpoint=SimpleNamespace(cache_minimum=None))
        routes = dict.fromkeys(ROLE_KINDS, Route(self, Sampling(), 0))
        super().__init__(routes, self.state, Account(0, Urgency.USUAL, 0))

    def asker(self, roles, task="Name the capital of Peru.", grading=None, reference=None):
        query = Query("q", (Message("user", task),), reference=reference)
        return Asker.of(query, self, load_prompts([*roles, *GRADING_ROLES], None), grading or Grading())

    @property
    def calls(self):
        return {role: len(messages) for role, messages in self.asked.items() if messages}

    async def obtain(self, pending):
        call = pending.call
        self.asked[call.role].append(message := "".join((*call.shared, call.rest)))
        source = self.replies[call.role]
        reply = source(message) if callable(source) else source.pop(0)
        if isinstance(reply, Exception) and not isinstance(reply, Refused):
            raise reply
        status, text = ("refused", reply.detail) if isinstance(reply, Refused) else ("ok", json.dumps(reply))
        entry = Entry(0, pending.round, call.role, "scripted", status, True, 0.0, 0, 0, key=pending.key, reply=text)
        self.state.post(pending.account, 0, entry)
        if isinstance(reply, Refused):
            raise reply
        return call.reply.model_validate_json(text)
