"""Rubrics as plain values: rewards and edits."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import fsum
from statistics import median
from typing import Any, Literal

TOP_LEVEL = 4
PASSING_LEVEL = 3
_UNMET = "The answer falls short of this requirement:"


@dataclass(frozen=True, slots=True)
class Criterion:
    """A response that fails a `required` criterion, or has a required fault, earns 0."""

    text: str
    weight: float = 1
    required: bool = False


Rubric = tuple[Criterion, ...]
Scale = Literal["verdicts", "levels"]


@dataclass(frozen=True, slots=True)
class Grading:
    """How the verifier is asked: for PASS or FAIL, or a level from 0 to 4; about each criterion, or all at once."""

    scale: Scale = "verdicts"
    one_call: bool = False


def rubric_fields(rubric: Iterable[Criterion]) -> list[dict[str, Any]]:
    """As every record and export has it."""
    return [{"text": c.text, "weight": c.weight} | ({"required": True} if c.required else {}) for c in rubric]


def rubric_from_fields(fields: Iterable[Mapping[str, Any]]) -> Rubric:
    """The inverse of `rubric_fields`, for what this package wrote. Users' files go through `formats`."""
    return tuple(Criterion(item["text"], item["weight"], item.get("required", False)) for item in fields)


def with_added(rubric: Rubric, additions: Iterable[Criterion]) -> Rubric:
    """An addition takes the place of a criterion with the same wording.

    A rubric of faults alone starts from full reward, and one merit would make it start from zero. So there, a merit
    is restated as a fault.
    """
    if rubric and not any(c.weight > 0 for c in rubric):
        additions = (replace(c, text=f"{_UNMET} {c.text}", weight=-c.weight) if c.weight > 0 else c for c in additions)
    added = {_wording(c.text): c for c in additions}
    return (*(c for c in rubric if _wording(c.text) not in added), *added.values())


def without(rubric: Rubric, additions: Iterable[Criterion]) -> Rubric:
    """The inverse of `with_added`."""
    added = {_wording(text) for c in additions for text in (c.text, f"{_UNMET} {c.text}")}
    return tuple(c for c in rubric if _wording(c.text) not in added)


@dataclass(frozen=True, slots=True)
class Verdict:
    """PASS means that the criterion is met, even if it describes a fault. With no verdict, `reason` says why."""

    criterion: str
    weight: float
    verdict: Literal["PASS", "FAIL"] | None
    reason: str
    level: int | None = None
    required: bool = False

    @classmethod
    def on(cls, criterion: Criterion, passed: bool | None, reason: str, level: int | None = None) -> "Verdict":
        verdict: Literal["PASS", "FAIL"] | None = None if passed is None else "PASS" if passed else "FAIL"
        return cls(criterion.text, criterion.weight, verdict, reason, level, criterion.required)

    @property
    def passed(self) -> bool:
        return self.verdict == "PASS"

    @property
    def met(self) -> float:
        """From 0 to 1."""
        return float(self.passed) if self.level is None else self.level / TOP_LEVEL

    @property
    def shortfall(self) -> float:
        """From 0 to 1, and 0 without a verdict."""
        return 0.0 if self.verdict is None else self.met if self.weight < 0 else 1 - self.met

    @property
    def lost(self) -> bool:
        """Whether the response failed this criterion, or has this fault."""
        return self.verdict is not None and _costs_reward(self, self.verdict == "PASS")


@dataclass(frozen=True, slots=True)
class Edit:
    action: Literal["add", "replace", "remove"]
    number: int | None
    text: str | None


class BadEdit(ValueError):
    pass


def _costs_reward(criterion: Criterion | Verdict, passed: bool) -> bool:
    """A negative criterion describes a fault, so it costs reward by being met."""
    if criterion.weight < 0:
        return passed
    return not passed and (criterion.weight > 0 or criterion.required)


def signed_score(rubric: Sequence[Criterion], met: Sequence[float]) -> float:
    """Weight earned over the most that can be earned. Below zero when faults outweigh merits."""
    earned = fsum(c.weight * share for c, share in zip(rubric, met, strict=True))
    if merits := fsum(c.weight for c in rubric if c.weight > 0):
        return earned / merits
    if faults := fsum(c.weight for c in rubric):
        return 1 - earned / faults
    raise ValueError("a rubric needs a criterion with a weight other than zero")


def reward(rubric: Sequence[Criterion], met: Sequence[float]) -> float:
    """From 0 to 1. With equal weights, the mean of how far each criterion is met."""
    gates = (
        _costs_reward(c, share >= PASSING_LEVEL / TOP_LEVEL) for c, share in zip(rubric, met, strict=True) if c.required
    )
    return 0.0 if any(gates) else max(0.0, signed_score(rubric, met))


def loses_reward(verdicts: Iterable[Verdict]) -> bool:
    """Whether a criterion is lost, whatever the missing verdicts would be."""
    return any(verdict.lost for verdict in verdicts)


def usual_weight(rubric: Rubric) -> float:
    """What an addition gets."""
    return median([c.weight for c in rubric if c.weight > 0] or [-c.weight for c in rubric if c.weight] or [1])


def _wording(text: str) -> str:
    # Case stays significant: "uses the word US" and "uses the word us" are two criteria.
    return " ".join(text.split())


def distinct(criteria: Iterable[Criterion]) -> Rubric:
    """Drop blank criteria and repeats, keeping the first of each."""
    kept: dict[str, Criterion] = {}
    for criterion in criteria:
        if wording := _wording(criterion.text):
            kept.setdefault(wording, criterion)
    return tuple(kept.values())


def apply_edits(rubric: Rubric, edits: Iterable[Edit]) -> Rubric:
    """Numbers count from 1 in the rubric as given, and additions go last."""
    kept: dict[int, Criterion] = dict(enumerate(rubric, 1))
    touched: set[int] = set()
    added: list[Criterion] = []
    written: list[str] = []
    for edit in edits:
        text = (edit.text or "").strip()
        if edit.action != "remove":
            if not text:
                raise BadEdit(f"{edit.action} has no text")
            written.append(_wording(text))
        if edit.action == "add":
            added.append(Criterion(text, usual_weight(rubric)))
            continue
        if edit.number in touched:
            raise BadEdit(f"criterion {edit.number} is edited twice")
        if edit.number is None or edit.number not in kept:
            raise BadEdit(f"there is no criterion {edit.number}")
        touched.add(edit.number)
        if edit.action == "replace":
            kept[edit.number] = replace(kept[edit.number], text=text)
        else:
            del kept[edit.number]
    revised = (*kept.values(), *added)
    wordings = [_wording(c.text) for c in revised]
    if any(wordings.count(wording) > 1 for wording in written):
        raise BadEdit("a criterion would appear twice")
    if not any(c.weight for c in revised):
        raise BadEdit("no criterion would be left")
    return revised if any(c.weight > 0 for c in rubric) else with_added(tuple(kept.values()), added)
