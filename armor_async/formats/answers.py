"""The answer within a policy's output: what a reader would see, without reasoning or end tokens."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from armor_async.formats.messages import content_of
from armor_async.formats.values import clean_text

Reasoning = Literal["auto", "opened", "none"]
Response = str | Mapping[str, Any] | Sequence[Mapping[str, Any]]

_BLOCKS = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "<seed:think>": "</seed:think>",
    "[THINK]": "[/THINK]",
    "<|channel|>analysis<|message|>": "<|channel|>final<|message|>",
}
_CLOSING = re.compile("|".join(map(re.escape, _BLOCKS.values())))
_TAG = "|".join(map(re.escape, [*_BLOCKS, *_BLOCKS.values()]))
# A tag is being talked about when it is in code, in quotes, or in the middle of a sentence.
_MENTION_OR_TAG = re.compile(
    rf"""```.*?```|`[^`\n]*`|["'(](?:{_TAG})["')]| (?:{_CLOSING.pattern})(?= [a-z]|[.,;:)])|(?P<tag>{_TAG})""",
    re.DOTALL,
)
_END_TOKENS = (
    *("<|im_end|>", "<|endoftext|>", "<|eot_id|>", "<|end_of_text|>", "<|eom_id|>", "<|eot|>", "<|end|>"),
    *("<|return|>", "<|user|>", "<|END_OF_TURN_TOKEN|>", "<end_of_turn>", "<eos>", "<seed:eos>", "<pad>", "<|pad|>"),
    "<\uff5cend\u2581of\u2581sentence\uff5c>",
)
_REASONING_FIELDS = ("reasoning_content", "reasoning", "thinking")


def answer_of(response: Response, reasoning: Reasoning = "auto") -> str:
    """Raises ValueError if the response is not text, a message or a list of messages.

    With `opened`, the chat template began a reasoning block, so output that never closes it has no answer.
    With `none`, tags are ordinary text.
    """
    text, already_split = _text_of(response)
    if reasoning != "none" and not already_split:
        text = _after_reasoning(text.lstrip(), opened=reasoning == "opened")
    return _without_end_tokens(text).strip()


def opens_reasoning(prompt: str) -> bool:
    """Whether a templated prompt leaves the policy inside a reasoning block."""
    return prompt.rstrip().endswith(tuple(_BLOCKS))


def protected(answer: str) -> str:
    """A response from which `answer_of` takes exactly this answer."""
    return answer if answer_of(answer) == answer else f"<think></think>{answer}"


def _text_of(response: object) -> tuple[str, bool]:
    if isinstance(response, str):
        return clean_text(response), False
    messages = [response] if isinstance(response, Mapping) else response
    if isinstance(messages, list | tuple) and all(isinstance(message, Mapping) for message in messages):
        replies = [message for message in messages if message.get("role", "assistant") == "assistant"]
        if replies:
            already_split = any(replies[-1].get(name) for name in _REASONING_FIELDS)
            # A rollout may end on a tool call, or with all its text in the reasoning field.
            blank = {"content": None} if already_split or "role" in replies[-1] else {}
            return content_of({**blank, **replies[-1], "tool_calls": None}, len(messages)), already_split
    raise ValueError("the response should be text, or messages with the assistant's reply")


def _after_reasoning(text: str, *, opened: bool) -> str:
    for opening, closing in _BLOCKS.items():
        if text.startswith(opening):
            return text.partition(closing)[2]
    closed = _CLOSING.search(text)
    if opened:
        return text[closed.end() :] if closed else ""
    if closed:
        first = next((found for found in _MENTION_OR_TAG.finditer(text) if found["tag"]), None)
        if first and first["tag"] not in _BLOCKS:
            return text[first.end() :]
    return text


def _without_end_tokens(text: str) -> str:
    # `</s>` also closes struck-out text in HTML.
    tokens = (*_END_TOKENS, "</s>") if text.count("</s>") > text.count("<s>") else _END_TOKENS
    end = len(text)
    while True:
        while end and text[end - 1].isspace():
            end -= 1
        if not text.endswith(tokens, 0, end):
            return text[:end]
        end = text.rindex("<", 0, end)
