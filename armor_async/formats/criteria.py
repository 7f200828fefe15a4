"""Other people's rubrics, in our convention: a negative criterion describes a fault and costs reward when met."""

import math
import re
from collections.abc import Iterator, Mapping
from typing import Any, Literal, get_args

from armor_async.formats.fields import Fields, RowError, Unclear, by_plain_name, is_blank, truth
from armor_async.formats.values import clean_text, parse_json
from armor_async.rubric import Criterion, Grading, Rubric, Scale

NegativeWeights = Literal["fault", "merit", "drop"]

# In order of preference: RaR repeats `rubric`, without its weights, in `rubric_list`.
_LISTS = ("criteria", "rubrics", "rubric", "atomic_rubric", "checklist", "rubric_list")
_TRAINER_COLUMNS = ("reward_model", "ground_truth", "label")
RUBRIC_COLUMNS = (*_LISTS, *_TRAINER_COLUMNS, "items", "sections")
_ANY_RUBRIC_COLUMN = frozenset(RUBRIC_COLUMNS)
# What each format calls a criterion's text, and the weight that it gives one by default.
_DEFAULT_WEIGHT = {"text": 1, "criterion": 1, "requirement": 10, "description": 1, "question": 100}
CRITERION_COLUMNS = (*_DEFAULT_WEIGHT, "weight", "points", "required")
_STRUCTURED = re.compile(r"""\s*(\[\s*[{"']|\{\s*["'])""")
_PITFALL = re.compile(r"\s*pitfall( criteri(a|on))?\s*:", re.IGNORECASE)


def criteria_from(fields: Fields, negative_weights: NegativeWeights | None = None) -> Rubric:
    """The rubric in a row, in its own order and wording. Raises ValueError with the cause."""
    if negative_weights not in (None, *get_args(NegativeWeights)):
        raise ValueError("negative_weights should be fault, merit or drop")
    holder = rubric_holder(by_plain_name(fields))
    if holder is None:
        raise RowError("no_rubric", "the row has no list of criteria")
    items = [item if isinstance(item, Mapping) else {"": item} for item in _items(holder)]
    weighted = any(not is_blank(item.get(name)) for item in items for name in ("weight", "points"))
    found = (_criterion(item, number, weighted, negative_weights) for number, item in enumerate(items, 1))
    rubric = tuple(criterion for criterion in found if criterion)
    if not 0 < sum(abs(float(criterion.weight)) for criterion in rubric) < math.inf:
        raise RowError("bad_rubric", "the weights are all zero, or too large to add up")
    return rubric


def grading_from(fields: Fields) -> Grading | None:
    """What the row's rubric was hardened against, if it says."""
    columns = by_plain_name(fields)
    said = {**columns, **(rubric_holder(columns) or {})}
    scale, one_call = said.get("grading"), said.get("one_call")
    if scale not in get_args(Scale):
        if not is_blank(scale) and ("one_call" in said or "schema_version" in said):  # others use the word too
            raise RowError("bad_rubric", "`grading` should be verdicts or levels")
        if is_blank(one_call):
            return None
    return Grading("levels" if scale == "levels" else "verdicts", truth(one_call, "`one_call`"))


def criterion_from(item: Fields, label: str) -> Criterion:
    found = _criterion(by_plain_name(item), 1, False, "fault")
    assert found
    return found


def rubric_holder(columns: Fields, levels: int = 3) -> Fields | None:
    """The row, or the object within it, that has a list of criteria. Trainers keep one in a JSON string."""
    if _ANY_RUBRIC_COLUMN.isdisjoint(columns):
        return None
    for name in RUBRIC_COLUMNS:
        cell = columns.get(name)
        if isinstance(cell, str) and _STRUCTURED.match(cell):
            try:
                cell = parse_json(cell)
            except RowError:
                if name in _LISTS:
                    return {"criteria": cell}
        if isinstance(cell, Mapping) and levels and (holder := rubric_holder(by_plain_name(cell), levels - 1)):
            return holder
        if isinstance(cell, list | tuple) and cell and (name in _LISTS or _is_criterion(cell[0])):
            return {**columns, "criteria": cell}
    return None


def _is_criterion(item: Any) -> bool:
    """For columns such as `items` and `label`, which often hold something else."""
    if not isinstance(item, Mapping):
        return False
    return any(name in item for name in ("criterion", "requirement", "criteria", "question")) or (
        "text" in item and "weight" in item
    )


def _items(holder: Fields) -> Iterator[Any]:
    if isinstance(holder["criteria"], str):
        raise RowError("bad_rubric", "the rubric is not valid JSON")
    for item in holder["criteria"]:
        section = item.get("criteria") if isinstance(item, Mapping) else None
        yield from section if isinstance(section, list) else [item]


def _criterion(item: Fields, number: int, weighted: bool, negative: NegativeWeights | None) -> Criterion | None:
    name = next((name for name in _DEFAULT_WEIGHT if item.get(name)), "")
    text = item.get(name)
    if isinstance(text, Criterion):
        return _criterion({"text": text.text, "weight": text.weight, "required": text.required}, number, True, negative)
    if not isinstance(text, str) or is_blank(text):
        raise RowError("bad_rubric", f"criterion {number} has no text")
    if item.get("options") or item.get("choices") not in (None, [], ["no", "yes"]):
        raise RowError("bad_rubric", f"criterion {number} has a scale of options; only pass or fail is supported")
    pitfall = name != "text" and bool(_PITFALL.match(text))
    weight = _weight(item, number, weighted, -1 if pitfall else _DEFAULT_WEIGHT.get(name, 1))
    required = truth(item.get("required"), f"`required` of criterion {number}")
    if weight >= 0 or negative == "fault":
        return Criterion(clean_text(text), weight, required)
    if negative is None and (pitfall or name == "description"):
        raise Unclear(
            "unclear_rubric",
            f"criterion {number} is a RaR pitfall, which may describe good or bad behaviour. Pass --negative-weights "
            "with fault (meeting it costs reward), merit (meeting it earns reward) or drop",
        )
    return None if negative == "drop" else Criterion(clean_text(text), -weight if negative else weight, required)


def _weight(item: Fields, number: int, weighted: bool, default: int) -> float:
    stated = [item[name] for name in ("weight", "points") if item.get(name) is not None]
    if not stated and not (weighted and ("weight" in item or "points" in item)):
        return default
    try:
        weight = math.nan if isinstance(stated[0], bool) else float(stated[0])
    except (IndexError, TypeError, ValueError, OverflowError):
        weight = math.nan
    if not math.isfinite(weight):
        raise RowError("bad_rubric", f"the weight of criterion {number} is not a finite number")
    return int(weight) if weight.is_integer() and abs(weight) < 2**53 else weight
