"""A reward function for TRL's GRPOTrainer and AsyncGRPOTrainer."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

from armor_async.errors import ConfigError
from armor_async.formats.answers import opens_reasoning
from armor_async.log import logger
from armor_async.scoring import Reasoning, Response, Scorer
from armor_async.trainers.monitor import DEFAULT_MAX_ERROR_RATE, Monitor, reward_of, signs


def reasoning_of(tokenizer: Any) -> Reasoning:
    """The `reasoning` option for a policy. With messages as prompts, TRL never shows the reward its template."""
    prompt = tokenizer.apply_chat_template(
        [{"role": "user", "content": "Hi"}], tokenize=False, add_generation_prompt=True
    )
    return "opened" if opens_reasoning(prompt) else "auto"


class RubricReward:
    """Reads each query and its rubric from the dataset's `column`, as `armor export --format trl` writes it.

    A completion without a score gets None, which TRL leaves out of its group. Beside a second reward function TRL
    would count that as 0, so use `on_error="raise"` there. `options` are those of Scorer.
    """

    def __init__(
        self,
        *,
        column: str = "rubric",
        on_error: Literal["abstain", "raise"] = "abstain",
        max_error_rate: float = DEFAULT_MAX_ERROR_RATE,
        **options: Any,
    ) -> None:
        if on_error not in ("abstain", "raise"):
            raise ConfigError("on_error should be abstain or raise.")
        self.__name__ = column  # TRL names its metrics after this
        self.scorer = Scorer(**options)
        self._on_error = on_error
        self._monitor = Monitor(max_error_rate)

    async def __call__(
        self,
        *,
        completions: Sequence[Response],
        prompts: Sequence[object] | None = None,
        log_metric: Callable[[str, float], None] | None = None,
        **columns: Any,
    ) -> list[float | None]:
        if (rubrics := columns.get(self.__name__)) is None:
            raise ConfigError(f"The dataset has no column {self.__name__!r}. Make it with `armor export --format trl`.")
        templated = [prompt if isinstance(prompt, str) else "" for prompt in prompts or [""] * len(completions)]
        scores = await self.scorer.score_many(zip(rubrics, completions, templated, strict=True))
        groups = list(map(str, rubrics))
        if log_metric:
            for name, value in signs(groups, scores).items():
                log_metric(f"{self.__name__}/{name}", value)
        self._monitor.observe(groups, scores)
        if self._on_error == "raise":
            return list(map(reward_of, scores))
        if errors := [score.error for score in scores if score.error]:
            logger().warning("abstained", completions=len(errors), error=errors[0])
        return [score.reward for score in scores]
