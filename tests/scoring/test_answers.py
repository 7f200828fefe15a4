import pytest
from hypothesis import given
from hypothesis import strategies as st

from armor_async.formats.answers import answer_of, protected

PIECES = ["<think>", "</think>", "<|im_end|>", "</s>", "<s>", "`", "```", " ", "\n", "word", "Word", '"', "\ud800"]
outputs = st.lists(st.sampled_from(PIECES), max_size=10).map("".join)


@pytest.mark.parametrize(
    ("output", "answer"),
    [
        ("Plain.", "Plain."),
        ("\n<think>Hm.</think>\n\nYes.<|im_end|>\n", "Yes."),
        ("Hm.\n</think>\n\nYes.", "Yes."),
        ("Hm.</think>yes", "yes"),
        ("Hm. </think> Yes.", "Yes."),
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
    "response", [None, 7, float("nan"), ["text"], [], {"x": 1}, [{"role": "user", "content": "a"}]]
)
def test_what_is_not_a_response_is_not_an_empty_answer(response):
    with pytest.raises(ValueError, match=r"response|content"):
        answer_of(response)


@given(outputs, st.sampled_from(["auto", "opened", "none"]))
def test_an_answer_survives_the_trip_to_a_service(output, reasoning):
    answer = answer_of(output, reasoning)
    assert answer_of(protected(answer)) == answer
