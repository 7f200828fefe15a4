"""Each chat template that TRL ships writes rollouts, whose answers are read back. Skipped without TRL."""

import json
import re
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import pytest

from armor_async.formats.answers import UnclearAnswer, answer_of
from armor_async.trainers.policy import reasoning_of

if not (TRL := find_spec("trl")):
    pytest.skip("needs TRL", allow_module_level=True)
sandbox = pytest.importorskip("jinja2.sandbox")

TEMPLATES = sorted(p for p in Path(TRL.origin).parent.glob("chat_templates/*.jinja") if "_training" not in p.stem)
SPECIAL_TOKEN = re.compile(r"<[|\uff5c](?!DSML)[^<>]+>|<[^<>]+\|>|</?s>|<(?:start|end)_of_\w+>|\u3008\|\w+\|\u3009")

QUESTION = {"role": "user", "content": "Why?"}
THOUGHT = dict.fromkeys(("reasoning_content", "reasoning", "thinking"), "SECRET")
REPLY = {"role": "assistant", "content": "SEEN"}
LOOK = {"id": "abcdefghi", "type": "function", "function": {"name": "look", "arguments": {"q": "SECRET"}}}
CALL = {"role": "assistant", "content": "", "tool_calls": [LOOK]}
RESULT = {"role": "tool", "name": "look", "tool_call_id": LOOK["id"], "content": "SECRET"}
PARAMETERS = {"type": "object", "properties": {"q": {"type": "string", "description": "What"}}, "required": ["q"]}
TOOLS = [{"type": "function", "function": {"name": "look", "description": "Looks", "parameters": PARAMETERS}}]


class Tokenizer:
    eos_token = "</s>"

    def __init__(self, path):
        environment = sandbox.ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        environment.filters["tojson"] = lambda value, **_: json.dumps(value, default=str)
        environment.globals |= {"strftime_now": str, "bos_token": "<s>", "eos_token": self.eos_token}
        self.template = environment.from_string(re.sub(r"\{%-?\s*(end)?generation\s*-?%}", "", path.read_text("utf-8")))
        self.wants_parts = path.stem.startswith(("idefics", "llava", "smolvlm"))

    def apply_chat_template(self, messages, **options):
        if self.wants_parts:
            messages = [message | {"content": [{"type": "text", "text": message["content"]}]} for message in messages]
        return self.template.render(messages=messages, **options)


def rollout(tokenizer, turns, options):
    """The prompt, and what follows it. None if the template cannot write these turns after its own prompt."""
    prompt = tokenizer.apply_chat_template([QUESTION], add_generation_prompt=True, **options)
    for thought in (THOUGHT, {}):
        whole = tokenizer.apply_chat_template([QUESTION, *(turn | thought for turn in turns)], **options)
        if whole.startswith(prompt.rstrip()):
            # One template always begins a further reply.
            text = whole.removeprefix(prompt.rstrip())
            return prompt, text.removesuffix("<|start_header_id|>assistant<|end_header_id|>\n\n")
    if prompt.rstrip().endswith("<think>") and turns == [REPLY]:  # it opens a block, and never writes one out
        return prompt, "SECRET\n</think>\n\n" + whole[whole.rindex("SEEN") :]
    return None


@pytest.mark.parametrize("path", TEMPLATES, ids=lambda path: path.stem)
def test_the_answer_is_read_back(path):
    tokenizer, cases = Tokenizer(path), []
    for options in ({}, {"enable_thinking": True}, {"enable_thinking": False}):
        if found := rollout(tokenizer, [REPLY], options):
            prompt, text = found
            cases.append((options, prompt, text, "SEEN"))
            if "SECRET" in text:
                cases.append((options, prompt, text[: text.index("SECRET")] + "SECRET", ""))
    assert cases
    with suppress(Exception):  # a template without tools refuses them in its own way
        prompt, text = rollout(tokenizer, [CALL, RESULT, REPLY], {"tools": TOOLS})
        cases += [({"tools": TOOLS}, prompt, text, "SEEN")] * ("look" in text)

    for options, prompt, text, answer in cases:
        for route in ((reasoning_of(tokenizer, **options),), ("auto", prompt)):
            assert answer_of(text, *route) == answer
            try:
                assert answer_of(SPECIAL_TOKEN.sub("", text), *route) == answer
            except UnclearAnswer:
                assert "gemma" in path.stem or "inkling" in path.stem
