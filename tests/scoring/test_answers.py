import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from armor_async.formats.answers import UnclearAnswer, answer_of, format_named, response_in_cell


@pytest.mark.parametrize(
    ("output", "answer"),
    [
        ("Plain.", "Plain."),
        ("\n<think>Hm.</think>\n\nYes.<|im_end|>\n", "Yes."),
        ("<think>Cut off in the midd", ""),
        ("<think>Hm.</think><|endoftext|>", ""),
        ("[THINK]Hm.[/THINK]Yes.</s>", "Yes."),
        ("<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>Yes.<|return|>", "Yes."),
        ("Yes.<|eot_id|><pad><pad>", "Yes."),
        ("<think>Hm.</think>Write <think>a</think> first.", "Write <think>a</think> first."),
        ([{"role": "assistant", "content": "<think>Hm.</think>Yes."}], "Yes."),
        ([{"role": "assistant", "content": "<think> is a tag.", "reasoning_content": "Hm."}], "<think> is a tag."),
        ([{"role": "assistant", "reasoning_content": "Cut off"}], ""),
        ([{"role": "assistant", "tool_calls": [{}]}, {"role": "tool", "content": "42"}], ""),
        ({"role": "assistant", "content": [{"type": "text", "text": "Yes."}]}, "Yes."),
        ("<think></think><think>Hm.</think>Yes.", "Yes."),
        ("<think>Hm.</think>\n<think>Cut off", ""),
        ("<|channel>thought\nCut off", ""),
        ("<|channel>thought\nHm.<channel|>Ye<|channel>thought\nOr?<channel|>s.", "Yes."),
        ("<turn|>", ""),
        ("<|eot_id|><|finetune_right_pad_id|>", ""),
        ("<tool_call>{}</tool_call>user\n<tool_response>42</tool_response>\nassistant\n", ""),
        ("Wait.[look(q='x')]\ntool\n42\nassistant\nIt is [f(x)]", "Wait.\n\nIt is [f(x)]"),
        ("Half \ud83d", "Half \ufffd"),
    ],
)
def test_the_answer_is_what_a_reader_would_see(output, answer):
    assert answer_of(output) == answer


@pytest.mark.parametrize(
    "answer",
    [
        "Wrap it in <think>...</think> tags.",
        "Close it with `</think>`. Then answer.",
        "Split it:\n```\ntext.split('x')\n</think>\n```\nDone.",
        'Look for "</think>" first.',
        "The tag </think> ends the block.",
        "<|im_end|> ends a turn.",
        "analysisResult = run()",
        "analysis\u2014in short\u2014helps.",
        "It was <s>ten</s>",
    ],
)
def test_tags_in_a_real_answer_stay(answer):
    assert answer_of(answer) == answer


def test_reasoning_can_be_stated():
    assert answer_of("Still thinking", "opened") == ""
    assert answer_of("so </think> yes", "opened") == "yes"
    assert answer_of("<think>a</think>b", "none") == "<think>a</think>b"


@pytest.mark.parametrize(
    "response", [None, True, float("nan"), ["text"], [], {"x": 1}, [{"role": "user", "content": "a"}]]
)
def test_what_is_not_a_response_is_not_an_empty_answer(response):
    with pytest.raises(ValueError, match=r"response|content"):
        answer_of(response)


YES = {"role": "assistant", "content": "Yes."}
THINKING = {"type": "thinking", "thinking": "Hm."}
TEXT = {"type": "text", "text": "Yes."}
COMPLETION = {"id": "c", "choices": [{"index": 0, "message": YES | {"reasoning_content": "Hm."}}]}


@pytest.mark.parametrize(
    "response",
    [
        [{"type": "text", "text": "Ye"}, {"type": "text", "value": "s."}],
        [THINKING, TEXT],
        {"role": "assistant", "content": [{"type": "reasoning", "text": "Hm."}, TEXT]},
        {"type": "message", "role": "assistant", "content": [THINKING, TEXT, {"type": "tool_use", "input": {}}]},
        COMPLETION,
        {"response": {"status_code": 200, "body": COMPLETION}},
        {"choices": [{"text": "<think>Hm.</think>Yes."}]},
        {"output": [{"type": "reasoning", "summary": []}, YES | {"content": [TEXT | {"type": "output_text"}]}]},
        {"text": {"format": {}}, "reasoning": {"effort": "low"}, "output": [YES]},
        {"text": {"format": {}}, "output": [YES]},
        {"candidates": [{"content": {"role": "model", "parts": [{"text": "Hm.", "thought": True}, {"text": "Yes."}]}}]},
        {"output": {"message": YES | {"content": [{"reasoningContent": {"reasoningText": {}}}, {"text": "Yes."}]}}},
        {"model": "m", "message": YES | {"thinking": "Hm."}},
        {"role": "assistant", "content": None, "refusal": "Yes."},
        {"from": "gpt", "value": "Yes."},
        np.array([YES | {"content": np.array([THINKING, TEXT])}]),
        [{"role": "user", "content": "A?"}, YES | {"content": "No."}, {"role": "user", "content": "B?"}, YES],
        YES | {"reasoning_content": "Hm.", "content": "<think>Again.</think>Yes."},
        YES | {"reasoning_content": "", "content": "<think>Hm.</think>Yes."},
        "analysisHm.assistantfinalYes.",
        "<|channel>thought\nHm.<channel|>Yes.<turn|>",
        "Yes.<|eot_id|><|finetune_right_pad_id|>",
    ],
)
def test_every_layout_gives_the_same_answer(response):
    assert answer_of(response) == "Yes."


def test_what_precedes_a_tool_call_is_part_of_the_answer():
    rollout = [YES | {"content": "Wait.", "tool_calls": [{}]}, {"role": "tool", "content": "42"}, YES]
    assert answer_of(rollout) == answer_of(rollout, "opened") == "Wait.\n\nYes."


def test_a_parser_that_found_no_reasoning_leaves_an_answer():
    assert answer_of(YES | {"reasoning_content": ""}, "opened") == "Yes."
    assert answer_of(YES | {"reasoning_content": None}, "opened") == ""


def test_numbers_and_cells():
    assert (answer_of(42), answer_of(np.float64(0.5))) == ("42", "0.5")
    assert response_in_cell(json.dumps([YES])) == response_in_cell(repr([YES])) == [YES]
    for text in ('{"type": "text", "text": "An answer in JSON", "more": 1}', '[{"role": "chef"}]', "[{'role': "):
        assert response_in_cell(text) == text
    with pytest.raises(ValueError, match="one of `choices`"):
        answer_of({"choices": COMPLETION["choices"] * 2})


CALL = '<tool_call>\n{"name": "look"}\n</tool_call>user\n<tool_response>\n42\n</tool_response>\nassistant\n'


@pytest.mark.parametrize(
    ("output", "reasoning", "advice"),
    [
        ("Hm.\n</think>\n\nYes.", "auto", "to opened if"),
        ("Hm. </think> Yes.", "auto", "to opened if"),
        ("Draft: ```\nno\n</think>\nYes:\n```\nyes\n```", "auto", "to opened if"),
        ("<think>Hm.</think>No.\n<think>Or?</think>Yes.", "auto", "after the answer has begun"),
        ("<reasoning>Hm.</reasoning>Yes.", "auto", "two tags"),
        ("\u25c1think\u25b7Hm.", "think", "two tags"),
        ("[THINK]Hm.[/THINK]Yes.", "think", "two tags"),
        ("Hm.</seed:think>Yes.", "opened", "two tags"),
        ("thought\nHm.Yes.", "auto", "special tokens"),
        ("Hm.Yes.", "inkling", "special tokens"),
        (CALL + "Yes.", "think", r"think\+tools"),
    ],
)
def test_what_cannot_be_known_is_reported(output, reasoning, advice):
    with pytest.raises(UnclearAnswer, match=advice):
        answer_of(output, reasoning)


@pytest.mark.parametrize(
    ("ending", "output", "answer"),
    [
        ("<|im_start|>assistant\n", "No.</think>Yes.", "No.</think>Yes."),
        ("<|im_start|>assistant\n", "Yes.<tool_call>No.</tool_call>", "Yes.<tool_call>No.</tool_call>"),
        ("<tools>[]</tools><|im_start|>assistant\n", CALL + "Yes.", "Yes."),
        ("<|im_start|>assistant\n<think>\n", "Cut off", ""),
        ("<think>\n\n</think>\n\n", "<think>No.</think>Yes.", "<think>No.</think>Yes."),
        ("<|start|>assistant", "analysisso far", ""),
        ("[/INST]", "[THINK]Hm.[/THINK]Yes.", "Yes."),
    ],
)
def test_the_templated_prompt_settles_the_format(ending, output, answer):
    assert answer_of(output, prompt=f"Why?{ending}", strict=False) == answer


def test_a_prompt_that_is_not_templated_settles_nothing():
    for prompt in ("Why?", "Why?<|im_start|>assistant\n<start_working_out>"):
        with pytest.raises(UnclearAnswer):
            answer_of("Hm.</think>Yes.", prompt=prompt)


@pytest.mark.parametrize("setting", ["", "yes", "opened:none", "<a>...", "think+tool", None, ["think"], "a...b" * 99])
def test_a_bad_setting_is_refused(setting):
    with pytest.raises(ValueError, match="reasoning should be"):
        format_named(setting)


def tagged(opening, closing, call="", results=""):
    return f"{opening}{{}}{closing}", "{}", call + results


CHATML = "<|im_end|>\n<|im_start|>user\n<tool_response>\n{0}\n</tool_response><|im_end|>\n<|im_start|>assistant\n"
NEXT = "<|start|>assistant"
# How each writes a thought, an answer and a tool's exchange.
FORMATS = {
    "think+tools": tagged("<think>", "</think>", "<tool_call>{0}</tool_call>", CHATML),
    "opened+tools": tagged("<think>", "</think>", "<tool_call>{0}</tool_call>user\n<tool_response>{0}</tool_response>"),
    "think": tagged("<think>", "</think>"),
    "opened": tagged("<think>", "</think>"),
    "thinking": tagged("<thinking>", "</thinking>"),
    "seed": tagged("<seed:think>", "</seed:think>"),
    "mistral+tools": tagged("[THINK]", "[/THINK]", "[TOOL_CALLS]{0}</s>", "[TOOL_RESULTS]{0}[/TOOL_RESULTS]"),
    "gemma+tools": tagged(
        "<|channel>thought\n", "<channel|>", "<|tool_call>{0}<tool_call|>", "<|tool_response>{0}<tool_response|>"
    ),
    "opened:<plan>...</plan>+end:STOP": tagged("<plan>", "</plan>"),
    "none": ("", "{}", ""),
    "harmony": (
        "<|channel|>analysis<|message|>{}<|end|>" + NEXT,
        "<|channel|>final<|message|>{}",
        " to=functions.f<|channel|>commentary json<|message|>{0}<|call|>"
        "<|start|>functions.f to=assistant<|channel|>commentary<|message|>{0}<|end|>" + NEXT,
    ),
    "harmony without tokens": ("analysis{}assistant", "final{}", ""),
    "harmony of Muse": (" to=self<|message|>{}<|eom|>" + NEXT, " to=user<|message|>{}", ""),
    "inkling": ("<|content_thinking|>{}<|end_message|><|message_model|>", "<|content_text|>{}", ""),
}
TRICKS = [
    *("<think>", "</think>", "<thinking>", "</thinking>", "[THINK]", "[/THINK]", "<seed:think>", "</seed:think>"),
    *("<plan>", "</plan>", "<reasoning>", "<channel|>", "assistantfinal", "assistantanalysis", "<|SEEN|>", "</s>"),
    *("<tool_call>", "</tool_call>", "<|im_end|>", "`", "\n```\n", '"', " ", "\n"),
]


@settings(max_examples=1500, derandomize=True, deadline=None)
@given(st.sampled_from(list(FORMATS)), st.data())
def test_all_that_a_user_sees_is_graded_and_nothing_else(name, data):
    thought, answer, exchange = FORMATS[name]

    def words(word, without):
        tricks = [trick for trick in TRICKS if not any(part in trick for part in without)]
        return word + "".join(data.draw(st.lists(st.sampled_from([word, *tricks]), max_size=6))) + word

    own = ["tool_call"] if "tools" in name else []
    closing = thought.partition("{}")[2] or "\0"
    opened = name.startswith("opened")
    output, seen = "", []
    for last in [False] * data.draw(st.integers(0, 2 if exchange else 0)) + [True]:
        for _ in range(data.draw(st.integers(opened and not output, 2))):
            output += thought.format(words("SECRET", [closing, *own]))
        if not last:
            if "harmony" not in name:
                seen.append(words("SEEN", own))
                output += seen[-1]
            output += exchange.format("SECRET")
    if thought and data.draw(st.booleans()):
        output += thought.partition("{}")[0] + words("SECRET", [closing, *own])
    else:
        seen.append(words("SEEN", own))
        output += answer.format(seen[-1]) + data.draw(st.sampled_from(["", "STOP" if "end:" in name else "<|eot|>"]))
    if opened:
        output = output.removeprefix(thought.partition("{}")[0])
    assert answer_of(output, name.split()[0], strict=False) == "\n\n".join(seen)
