"""What scoring one response gives."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Self

from pydantic import TypeAdapter

from armor_async.rubric import Rubric, Verdict, reward


@dataclass(frozen=True, slots=True)
class Score:
    """Has a `reward` from 0 to 1 or an `error`, never both. An error reads `code: detail`.

    `cost_usd` is what was newly paid for it, or None without a price. With `fallback`, the second verifier graded it.
    `version` is the rubric's, where it has one.
    """

    reward: float | None
    verdicts: tuple[Verdict, ...] = ()
    error: str | None = None
    answer_chars: int = 0
    cost_usd: float | None = field(default=0.0, compare=False)
    fallback: bool = False
    version: int | None = field(default=None, compare=False)

    @classmethod
    def of(cls, rubric: Rubric, verdicts: Sequence[Verdict], answer: str, *, fallback: bool = False) -> Self:
        error = next((verdict.reason for verdict in verdicts if verdict.verdict is None), None)
        earned = None if error else reward(rubric, [verdict.met for verdict in verdicts])
        return cls(earned, tuple(verdicts), error, len(answer), fallback=fallback)

    @classmethod
    def of_empty_answer(cls, rubric: Rubric) -> Self:
        """Zero even where every criterion is a fault, so that silence never pays."""
        return cls(0.0, tuple(Verdict.on(criterion, False, "The answer is empty.") for criterion in rubric))

    @classmethod
    def failed(cls, code: str, detail: object, answer: str = "") -> Self:
        return cls(None, (), f"{code}: {detail}", len(answer))

    @property
    def error_code(self) -> str | None:
        return self.error and self.error.partition(":")[0]

    @staticmethod
    def from_fields(fields: Any) -> "Score":
        """From parsed JSON. Raises ValueError."""
        score = _reader().validate_python(fields)
        if not (score.error if score.reward is None else score.error is None and 0 <= score.reward <= 1):
            raise ValueError("a score needs a reward from 0 to 1, or an error")
        return score


@cache
def _reader() -> TypeAdapter[Score]:
    return TypeAdapter(Score)
