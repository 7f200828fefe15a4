"""A policy's format, settled once for a run of training."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from armor_async.errors import ConfigError
from armor_async.formats.answers import Answer, UnclearAnswer, answer_of, exported_reasoning, stated_reasoning
from armor_async.formats.answers.layouts import turns_in
from armor_async.formats.answers.markup import tags_shown_by
from armor_async.formats.answers.policy import HOW_TO_SET, KNOWN, THINK, Format, Reasoning, Tags, format_for, name_of
from armor_async.log import logger
from armor_async.scoring import RubricLike

Rollout = tuple[RubricLike, Any, str]

# About a step's worth. A policy that marks its reasoning in some other way has shown that by then.
_FIRST_RESPONSES = 256
_QUESTION = [{"role": "user", "content": "Hi"}]
_THOUGHT, _ANSWER = "Thought0", "Answer0"
_REPLY = {"role": "assistant", "content": _ANSWER, "reasoning_content": _THOUGHT, "thinking": _THOUGHT}


def templated(tokenizer: Any, **options: Any) -> str:
    return str(tokenizer.apply_chat_template(_QUESTION, tokenize=False, add_generation_prompt=True, **options))


def reasoning_of(tokenizer: Any, **chat_template_kwargs: Any) -> Reasoning:
    """The `reasoning` option for a policy, from how its chat template begins a reply and writes reasoning."""
    return name_of(format_of(tokenizer, **chat_template_kwargs))


def format_of(tokenizer: Any, **chat_template_kwargs: Any) -> Format:
    prompt = templated(tokenizer, **chat_template_kwargs)
    whole = str(tokenizer.apply_chat_template([*_QUESTION, _REPLY], tokenize=False, **chat_template_kwargs))
    try:
        policy = _own_tags(prompt, whole) or format_for("auto", prompt)
    except UnclearAnswer as error:
        raise ConfigError(f"{error}.") from None
    # A template that switches thinking off may be told otherwise by the trainer.
    policy = replace(policy, tags=policy.tags or THINK)
    end = getattr(getattr(tokenizer, "tokenizer", tokenizer), "eos_token", None)
    return replace(policy, end=end if end and answer_of(end, "none") else None)


def _own_tags(prompt: str, whole: str) -> Format | None:
    """For a template that puts reasoning between tags that no known format has."""
    tag = r"(<[^<>\s]+>|\[[^][\s]+]|\u25c1\S+?\u25b7)"
    if not (found := re.search(rf"{tag}\s*{_THOUGHT}\s*{tag}\s*{_ANSWER}", whole)):
        return None
    tags = found[1], found[2]
    return None if tags in KNOWN.values() else Format(tags, opened=prompt.rstrip().endswith(tags[0]))


class Policy:
    """Takes the answers from rollouts. It never leaves one out, as a policy could escape a bad score that way."""

    def __init__(self, reasoning: Reasoning | None = None) -> None:
        self.reasoning = stated_reasoning(reasoning)
        self._responses = 0
        self._shown: set[Tags | None] = set()
        self._unclear: str | None = None

    def answers(self, rollouts: Iterable[Rollout], default: Reasoning = "auto") -> list[tuple[RubricLike, Any]]:
        """Raises ConfigError if an answer is unclear, and from then on, as verl only drops a rollout that raises."""
        try:
            pairs = [] if self._unclear else [(row[0], self._answer(*row, default)) for row in rollouts]
        except UnclearAnswer as error:
            self._unclear = f"The policy's answers cannot be told from the rest of its output: {error}."
        if self._unclear:
            logger().critical("unclear_reasoning", reason=self._unclear)
            raise ConfigError(self._unclear)
        self._responses += len(pairs)
        return pairs

    def _answer(self, rubric: RubricLike, response: Any, prompt: str, default: Reasoning) -> Any:
        setting = self.reasoning if self.reasoning != "auto" else exported_reasoning(rubric) or default
        try:
            if not format_for(setting, prompt).known:
                self._hold_to_first_formats(turns_in(response)[0].text.lstrip())
            return Answer(answer_of(response, setting, prompt, strict=self._responses < _FIRST_RESPONSES))
        except UnclearAnswer:
            raise
        except ValueError:
            return response  # the scorer gives it its error

    def _hold_to_first_formats(self, text: str) -> None:
        """Where nothing states the format, a policy must not hide text by taking up another."""
        if not self._shown:
            logger().warning("reasoning_not_set", advice=f"{HOW_TO_SET} if the chat template opens a block.")
            self._shown.add(None)
        if self._responses < _FIRST_RESPONSES:
            self._shown.add(tags_shown_by(text))
        elif tags := {tags_shown_by(text)} - self._shown:
            name = name_of(Format(tags.pop()))
            raise UnclearAnswer(f"the policy has begun to write the format {name}. {HOW_TO_SET} to that, or to none")
