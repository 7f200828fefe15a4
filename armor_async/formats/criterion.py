"""One of other people's criteria, in our convention: a negative one describes a fault and costs reward when met.

A field that could change a reward is understood or refused.
"""

import math
import re
from collections.abc import Mapping
from typing import Any, Literal

import orjson

from armor_async.formats.fields import Fields, RowError, Unclear, by_plain_name, is_blank, plain, truth
from armor_async.formats.values import clean_text, json_ready
from armor_async.rubric import Criterion

NegativeWeights = Literal["fault", "merit", "drop"]

# What each format calls a criterion's text, and the weight that it gives one by default.
_DEFAULT_WEIGHT = {"text": 1, "criterion": 1, "requirement": 10, "description": 1, "question": 100}
TEXT_FIELDS = (*_DEFAULT_WEIGHT, "criteria", "rubric", "rubric_item", "point", "rule", "check", "statement", "content")
_DETAILS = ("details", "detail", "definition")
_WEIGHTS = ("weight", "points", "weights", "point", "pts", "marks", "max_points", "max_score")
_REQUIRED = ("required", "is_required", "mandatory")
CRITERION_COLUMNS = (*TEXT_FIELDS, *_WEIGHTS, *_REQUIRED)
_PLAINLY_KNOWN = frozenset(("", *CRITERION_COLUMNS, *_DETAILS, "title", "name"))

FAULT_WORD = re.compile(r"negativ|penalt|pitfall|deduct|forbid|prohibit|avoid|must_not|should_not|red_flag")
_SCALES = ("options", "choices", "levels", "scale", "ratings", "children", "sub_tasks", "subcriteria", "sub_criteria")
_GATE = re.compile(r"(is_)?(critical|essential|fatal|veto|gate|hard|must_(have|pass))")
_WEIGHT_WORD = re.compile(r"weight|points|score|importance|priority|severity")
_NUMBERING = re.compile(r"(.*_)?(id|index|idx|number|num|no|n|order|position|version)|#")
_KINDS = ("type", "kind", "category", "polarity", "sign", "direction")
_PITFALL = re.compile(r"\s*pitfall( criteri(a|on))?\s*:", re.IGNORECASE)
_NUMBER = r"[-+\u2212]?\d+(?:\.\d+)?"
_WEIGHT_IN_TEXT = re.compile(
    rf"[(\[](?:(?:weight|points) ?[:=]? ?({_NUMBER})|({_NUMBER}) ?(?:points?|pts?))[)\]]", re.IGNORECASE
)
_DECIMAL_COMMA = re.compile(r",(?=\d\d?\s*\Z)")  # 1,500 could be either
_FUNCTION_NAME = re.compile(r"[a-z_]+:[a-z]+_[a-z_]+")


def criterion_from(item: Fields, label: str, negative: NegativeWeights | None, weighted: bool) -> Criterion | None:
    """None if it is dropped. `item` has plain names, and `weighted` is whether any of its siblings has a weight."""
    try:
        name, text = _text(item)
        if not name and (written := _weight_in(text)):
            text, item = text.replace(written[0], "").strip(), {**item, "pts": written[1] or written[2]}
        pitfall = name != "text" and bool(_PITFALL.match(text))
        stated = _weight(item, weighted)
        weight = stated if stated is not None else -1 if pitfall else _DEFAULT_WEIGHT.get(name, 1)
        for field in item.keys() - _PLAINLY_KNOWN:
            _check(field, item[field], stated)
        required = any(truth(item[field], f"has `{field}`, which") for field in _REQUIRED if field in item)
    except RowError as error:
        raise RowError("bad_rubric", f"{label} {error}") from None
    if weight >= 0 or negative == "fault":
        return Criterion(text, weight, required)
    if negative is None and (pitfall or name == "description"):
        raise Unclear(
            "unclear_rubric",
            f"{label} is a RaR pitfall, which may describe good or bad behaviour. Pass --negative-weights "
            "with fault (meeting it costs reward), merit (meeting it earns reward) or drop",
        )
    return None if negative == "drop" else Criterion(text, -weight if negative else weight, required)


def is_weighted(item: Fields) -> bool:
    return bool(_stated_weights(item))


def decimal_marks(item: Fields) -> set[str]:
    """The points and commas in weights that are written as text."""
    return {mark for cell in _stated_weights(item) if isinstance(cell, str) for mark in ".," if mark in cell}


def is_rule(item: Any) -> bool:
    """RubricHub's mark of a criterion that it checks with code."""
    return (
        isinstance(item, Mapping) and isinstance(item.get("tags"), Mapping) and item["tags"].get("verifier") == "rule"
    )


def _refusal(cause: str) -> RowError:
    return RowError("bad_rubric", cause)


def _text(item: Fields) -> tuple[str, str]:
    """The field that holds it, and the text. A heading alone would be graded in place of what it stands for."""
    names = [name for name in ("", *TEXT_FIELDS, *_DETAILS, "title", "name") if _is_text(item.get(name))]
    if not names:
        raise _refusal("has no text")
    text = item[names[0]]
    for name in names[1:]:
        if (name in _DETAILS or name in _DEFAULT_WEIGHT) and item[name] != text:
            text = item[name] if item[name].startswith(f"{text}:") else f"{text}: {item[name]}"
    if is_rule(item):
        given = item["tags"].get("parameters")
        given = (
            {name: value for name, value in given.items() if value is not None} if isinstance(given, Mapping) else given
        )
        parameters = f" with {orjson.dumps(json_ready(given)).decode()}" if given else ""
        function = f" ({item['tags']['function']})" if item["tags"].get("function") else ""
        text = f"The response obeys the task's instruction that this rule checks: {text}{function}{parameters}"
    elif _FUNCTION_NAME.fullmatch(text):
        raise _refusal("is the name of a function; say in words what it checks")
    return names[0], clean_text(text)


def _is_text(cell: Any) -> bool:
    return isinstance(cell, str) and not is_blank(cell)


def _weight_in(text: str) -> re.Match[str] | None:
    """As in "Names the capital. (5 points)"."""
    marks = _WEIGHT_IN_TEXT.finditer(text)
    return next((mark for mark in marks if not mark.start() or not text[mark.end() :].strip(". ")), None)


def _stated_weights(item: Fields) -> list[Any]:
    names = [name for name in _WEIGHTS if item.get(name) not in (None, "")]
    if "point" in names and isinstance(item["point"], str) and math.isnan(_number(item["point"])):
        names.remove("point")  # it holds the text
    # `max_score` and its like are the weight only where nothing plainer is.
    return [item[name] for name in [name for name in names if not name.startswith("max_")] or names]


def _weight(item: Fields, weighted: bool) -> float | None:
    weights = [_number(cell) for cell in _stated_weights(item)]
    if not weights and not (weighted and ("weight" in item or "points" in item)):
        return None
    if not weights or not all(map(math.isfinite, weights)):
        raise _refusal("has a weight that is not a finite number, such as 2.5 or -3")
    if len(set(weights)) > 1:
        raise _refusal("has two different weights")
    return int(weights[0]) if weights[0].is_integer() and abs(weights[0]) < 2**53 else weights[0]


def _number(cell: Any) -> float:
    if isinstance(cell, str):
        cell = _DECIMAL_COMMA.sub(".", cell.replace("\u2212", "-"))
    try:
        return math.nan if isinstance(cell, bool) else float(cell)
    except (TypeError, ValueError, OverflowError):
        return math.nan


def _check(field: str, cell: Any, weight: float | None) -> None:
    """Refuses an unknown field that may bear on the reward. `weight` is None unless one was stated."""
    if is_blank(cell) or cell == {} or (field == "choices" and cell == ["no", "yes"]):
        return
    word, shown = plain(str(cell)) if isinstance(cell, str | int | float) else "", repr(field[:40])
    is_off = word in ("false", "no", "0", "0.0")
    if field in _SCALES:
        raise _refusal(f"has a scale or parts in {shown}; write each as a criterion that is met or not")
    if _GATE.fullmatch(field) and not is_off:
        raise _refusal(f"has {shown}; rename it to `required` if failing should earn 0, and remove it if not")
    says_fault = (FAULT_WORD.search(field) and word and not is_off) or (field in _KINDS and FAULT_WORD.search(word))
    says_no = field in ("expected", "expected_answer", "positive", "is_positive") and is_off
    if (says_fault or says_no or (field in _KINDS and str(cell) in ("-", "-1"))) and (weight is None or weight > 0):
        raise _refusal(f"may be a fault, by its {shown}; give it a negative weight if so, and remove that if not")
    may_weigh = _WEIGHT_WORD.search(field) or (math.isfinite(_number(cell)) and not _NUMBERING.fullmatch(field))
    if weight is None and may_weigh:
        raise _refusal(f"has {shown} and no weight; give it a number as `weight`, or remove {shown}")


def as_written(item: Fields, negative: NegativeWeights | None) -> Criterion | None:
    """Its first text and its plain weight, under exactly these names."""
    name = next((name for name in ("", *_DEFAULT_WEIGHT) if _is_text(item.get(name))), None)
    if name is None:
        return criterion_from(by_plain_name(item), "a criterion", negative, weighted=False)
    default = -1 if name != "text" and _PITFALL.match(item[name]) else _DEFAULT_WEIGHT.get(name, 1)
    weight = next((_number(item[field]) for field in ("weight", "points") if not is_blank(item.get(field))), default)
    if weight < 0 and negative == "drop":
        return None
    return Criterion(clean_text(item[name]), -weight if weight < 0 and negative == "merit" else weight)
