"""What scoring one response gives."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, Self

from pydantic import TypeAdapter

from armor_async.errors import CallError
from armor_async.rubric import Criterion, Rubric, Verdict, reward


@dataclass(frozen=True, slots=True)
class Ruling:
    """PASS means that the criterion is met, even if it describes a fault. With no verdict, `reason` says why."""

    criterion: str
    weight: float
    verdict: Literal["PASS", "FAIL"] | None
    reason: str

    @classmethod
    def of(cls, criterion: Criterion, outcome: Verdict | CallError) -> Self:
        if isinstance(outcome, CallError):
            return cls(criterion.text, criterion.weight, None, str(outcome))
        return cls(criterion.text, criterion.weight, "PASS" if outcome.passed else "FAIL", outcome.reason)


@dataclass(frozen=True, slots=True)
class Score:
    """Has a `reward` from 0 to 1 or an `error`, never both. An error reads `code: detail`."""

    reward: float | None
    verdicts: tuple[Ruling, ...] = ()
    error: str | None = None
    answer_chars: int = 0

    @classmethod
    def of(cls, rubric: Rubric, outcomes: Sequence[Verdict | CallError], answer: str) -> Self:
        rulings = tuple(map(Ruling.of, rubric, outcomes))
        error = next((ruling.reason for ruling in rulings if ruling.verdict is None), None)
        earned = None if error else reward(rubric, [ruling.verdict == "PASS" for ruling in rulings])
        return cls(earned, rulings, error, len(answer))

    @classmethod
    def of_empty_answer(cls, rubric: Rubric) -> Self:
        """Zero even where every criterion is a fault, so that silence never pays."""
        return cls(0.0, tuple(Ruling(c.text, c.weight, "FAIL", "The answer is empty.") for c in rubric))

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
