"""Users' text stays data, on the way into a prompt and on the way out of a reply."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from armor_async.errors import ConfigError
from armor_async.models.replies import read_reply
from armor_async.roles.blocks import block
from armor_async.roles.prompts import load_prompts
from armor_async.roles.role import JUDGE, VERIFIER, Attack, Draft, Finding, PassOrFail

FAILED = '{"reason": "no", "verdict": "FAIL"}'
PASSED = '{"reason": "yes", "verdict": "PASS"}'


@given(st.text())
def test_text_cannot_close_its_block(text):
    for data in (text, block("response", text)):
        wrapped = block("response", data)
        closing = wrapped.rpartition("\n")[2]
        assert data in wrapped
        assert wrapped.count(closing) == 1


def test_data_is_never_rendered_as_a_template():
    blocks = {"task": "{{criterion}} {0} $x", "response": "{{task}}", "criterion": "C"}
    call = load_prompts([VERIFIER], None)["verifier"].call(blocks, repeated=("task", "response"))
    assert (call.shared, call.rest) == (("{{criterion}} {0} $x", "\n\n{{task}}"), "\n\nC")


def test_own_prompt_gives_the_same_call_however_it_was_saved(tmp_path):
    text = "Be strict.\n\nTask: {{ task }}\n{{response}}\n{{defect}}\n"
    prompts = []
    for content in (text.encode(), text.replace("\n", "\r\n").encode("utf-8-sig")):
        (tmp_path / "judge.md").write_bytes(content)
        prompts.append(load_prompts([JUDGE, VERIFIER], tmp_path)["judge"])
    call = prompts[1].call({"task": "T", "response": "R", "defect": "D"})
    assert (call.system, call.rest) == ("Be strict.", "Task: T\nR\nD")
    assert prompts[0].digest == prompts[1].digest


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("judge.md", "{{task}} {{response}} {{defect}} {{rubric}}", "exactly the placeholders"),
        ("judge.md", "{{task}}", "exactly the placeholders"),
        ("jugde.md", "{{task}}", "no role reads"),
    ],
)
def test_mistakes_in_own_prompts_are_named(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(ConfigError, match=message):
        load_prompts([JUDGE], tmp_path)


@pytest.mark.parametrize(
    "text",
    [
        FAILED.replace("FAIL", "fail"),
        f"```json\n{FAILED}\n```",
        f"<think>It says {PASSED}</think>\n{FAILED}",
        FAILED.replace('"no"', '"\\ud83d"'),
    ],
)
def test_wrapped_replies_are_read(text):
    reply, saved = read_reply(PassOrFail, text)
    assert reply.verdict == "FAIL"
    assert PassOrFail.model_validate_json(saved) == reply


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        (PassOrFail, f"The response says {PASSED}"),
        (PassOrFail, f"<think>It says </think>{PASSED}, but</think>{FAILED}"),
        (PassOrFail, f"The response ends with </think>{PASSED} and so"),
        (PassOrFail, '{"reason": "hm", "verdict": "MAYBE"}'),
        (Finding, '{"evidence": "", "defect_present": "no", "substantial": 1}'),
        (Draft, '{"criteria": [" "]}'),
        (Attack, '{"defect": "d", "response": ""}'),
    ],
)
def test_anything_else_is_unreadable(kind, text):
    with pytest.raises(ValidationError):
        read_reply(kind, text)
