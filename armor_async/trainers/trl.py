"""A reward function for TRL's GRPOTrainer and AsyncGRPOTrainer."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Literal

from armor_async.errors import ConfigError
from armor_async.formats.answers.layouts import turns_in
from armor_async.formats.answers.policy import name_of
from armor_async.log import logger
from armor_async.scoring import Response, Scorer
from armor_async.scoring.signs import signs
from armor_async.trainers.monitor import DEFAULT_MAX_ERROR_RATE, Monitor, reward_of
from armor_async.trainers.policy import Policy, format_of, reasoning_of, templated

__all__ = ["RubricReward", "reasoning_of"]


class RubricReward:
    """Reads each query and its rubric from the dataset's `column`, as `armor export --format trl` writes it.

    A completion without a score gets None, which TRL leaves out of its group. Beside a second reward function TRL
    would count that as 0, so use `on_error="raise"` there. The policy's format comes from `reasoning`, the export
    or the tokenizer, which only AsyncGRPOTrainer needs to be given. `options` are those of Scorer.
    """

    def __init__(
        self,
        *,
        column: str = "rubric",
        on_error: Literal["abstain", "raise"] = "abstain",
        max_error_rate: float = DEFAULT_MAX_ERROR_RATE,
        reasoning: str | None = None,
        tokenizer: Any = None,
        **options: Any,
    ) -> None:
        if on_error not in ("abstain", "raise"):
            raise ConfigError("on_error should be abstain or raise.")
        self.__name__ = column  # TRL names its metrics after this
        self.scorer = Scorer(**options)
        self._on_error = on_error
        self._monitor = Monitor(max_error_rate)
        self._policy = Policy(reasoning)
        self._tokenizer = tokenizer
        self._cost_usd = 0.0
        self._settled: tuple[str, str] | None = None

    async def __call__(
        self,
        *,
        completions: Sequence[Response],
        prompts: Sequence[object] | None = None,
        completion_ids: Sequence[Sequence[int]] | None = None,
        log_metric: Callable[[str, float], None] | None = None,
        trainer_state: Any = None,
        **columns: Any,
    ) -> list[float | None]:
        if (rubrics := columns.get(self.__name__)) is None:
            raise ConfigError(f"The dataset has no column {self.__name__!r}. Make it with `armor export --format trl`.")
        # TRL passes no tokenizer, but this callback is a method of the trainer.
        trainer = getattr(log_metric, "__self__", None)
        reasoning, template = self._settled = self._settled or self._settle(trainer)
        endings = [_ending(prompt, template) for prompt in prompts or [None] * len(completions)]
        rollouts = zip(rubrics, self._outputs(trainer, completions, completion_ids), endings, strict=True)
        step = getattr(trainer_state, "global_step", None)  # counts the steps that have ended
        scores = await self.scorer.score_many(
            self._policy.answers(rollouts, reasoning), step=None if step is None else step + 1
        )
        groups = list(map(str, rubrics))
        if log_metric:
            figures = signs(groups, scores)
            if "cost_usd" in figures:
                self._cost_usd += figures["cost_usd"] * len(scores)
                # TRL averages a metric over its processes.
                figures["total_cost_usd"] = self._cost_usd * getattr(
                    getattr(trainer, "accelerator", None), "num_processes", 1
                )
            for name, value in figures.items():
                log_metric(f"{self.__name__}/{name}", value)
        self._monitor.observe(groups, scores)
        if self._on_error == "raise":
            return list(map(reward_of, scores))
        if errors := [score.error for score in scores if score.error]:
            logger().warning("abstained", completions=len(errors), error=errors[0])
        return [score.reward for score in scores]

    def _outputs(
        self, trainer: Any, completions: Sequence[Response], ids: Sequence[Sequence[int]] | None
    ) -> Sequence[Response]:
        """TRL decodes without special tokens, and some formats mark their reasoning with nothing else."""
        tokenizer = self._tokenizer or getattr(trainer, "processing_class", None)
        if tokenizer is None or ids is None:
            return completions
        tokenizer = getattr(tokenizer, "tokenizer", tokenizer)  # of a processor
        ends = tokenizer.eos_token_id, tokenizer.pad_token_id
        texts = tokenizer.batch_decode([[n for n in row if n not in ends] for row in ids], skip_special_tokens=False)
        return [given if _was_parsed(given) else text for given, text in zip(completions, texts, strict=True)]

    def _settle(self, trainer: Any) -> tuple[str, str]:
        """The policy's format, and how its prompts end."""
        tokenizer = self._tokenizer or getattr(trainer, "processing_class", None)
        if not getattr(tokenizer, "chat_template", None):
            return "auto", ""
        options = getattr(trainer, "chat_template_kwargs", None) or {}
        if (reasoning := self._policy.reasoning) == "auto":
            # Each prompt shows whether it opens a block, and a text prompt goes through no template.
            reasoning = name_of(replace(format_of(tokenizer, **options), opened=False))
        return reasoning, templated(tokenizer, **options)


def _was_parsed(completion: Response) -> bool:
    return isinstance(completion, list) and any(turn.reasoning != "unparsed" for turn in turns_in(completion))


def _ending(prompt: Any, template: str) -> str:
    """What the policy goes on from: the text, a prefilled reply, or else the template's opening."""
    if isinstance(prompt, str):
        return prompt
    if isinstance(prompt, list) and prompt and prompt[-1].get("role") == "assistant":
        return template + str(prompt[-1].get("content") or "")
    return template
