"""Where a row keeps its rubric, and the shapes that it comes in."""

import math
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, get_args

from armor_async.formats.criterion import FAULT_WORD, TEXT_FIELDS, as_written, criterion_from, is_rule, is_weighted
from armor_async.formats.criterion import NegativeWeights as NegativeWeights
from armor_async.formats.fields import Fields, RowError, by_plain_name, is_blank, listing, plain, truth
from armor_async.formats.values import parse_cell
from armor_async.rubric import Criterion, Grading, Rubric, Scale, rubric_fields

# In order of preference: RaR repeats `rubric`, without its weights, in `rubric_list`.
_LISTS = ("criteria", "rubrics", "rubric", "atomic_rubric", "checklist", "rubric_list")
_TRAINER_COLUMNS = ("reward_model", "ground_truth", "label")
RUBRIC_COLUMNS = (*_LISTS, *_TRAINER_COLUMNS, "items", "sections")
_FAULT_COLUMNS = ("negative_criteria", "negative_rubrics", "penalties", "pitfalls")
BESIDE_RUBRIC = ("weights", "grading", "one_call", *_FAULT_COLUMNS)
_ANY_RUBRIC_COLUMN = frozenset(RUBRIC_COLUMNS)
_STRUCTURED = re.compile(r"""\s*(\[\s*[{"']|\{\s*["'])""")
_BULLET = re.compile(r"(?:[-*\u2022]|\(?\d{1,3}[.)])[ \t]+")


def criteria_from(fields: Fields, negative_weights: NegativeWeights | None = None) -> Rubric:
    """The rubric in a row, in its own order and wording, repeats included. Raises ValueError with the cause."""
    if negative_weights not in (None, *get_args(NegativeWeights)):
        raise ValueError("negative_weights should be fault, merit or drop")
    items = items_in(fields)
    weighted = any(map(is_weighted, items))
    found = (criterion_from(item, f"criterion {n}", negative_weights, weighted) for n, item in enumerate(items, 1))
    rubric = tuple(criterion for criterion in found if criterion)
    if not 0 < sum(abs(float(criterion.weight)) for criterion in rubric) < math.inf:
        raise RowError("bad_rubric", "the weights are all zero, or too large to add up")
    return rubric


def criteria_as_written(fields: Fields, negative_weights: NegativeWeights | None) -> Rubric:
    """All of a rubric that a derived id depends on, or nothing. Run folders hold those ids, so this never changes."""
    rubric = (rubric_holder(by_plain_name(fields)) or {}).get("criteria")
    found = []
    for entry in rubric if isinstance(rubric, list | tuple) else ():
        for item in (
            entry["criteria"] if isinstance(entry, Mapping) and isinstance(entry.get("criteria"), list) else [entry]
        ):
            found.append(as_written(item if isinstance(item, Mapping) else _fields(item), negative_weights))
    return tuple(filter(None, found))


def items_in(fields: Fields) -> list[Fields]:
    """Each criterion's fields, by plain names. Bare text is under the name ""."""
    holder = rubric_holder(by_plain_name(fields))
    if holder is None:
        raise RowError("no_rubric", "the row has no list of criteria")
    if faults := [name for name in _FAULT_COLUMNS if not is_blank(holder.get(name))]:
        raise RowError("bad_rubric", f"move {listing(faults)} into the list of criteria, with negative weights")
    items = list(_items(holder["criteria"]))
    if is_blank(weights := holder.get("weights")):
        return items
    weights = parse_cell(weights) if isinstance(weights, str) else weights
    if not isinstance(weights, list | tuple) or len(weights) != len(items):
        raise RowError("bad_rubric", "`weights` should be a list with a number for each criterion")
    return [{**item, "weights": weight} for item, weight in zip(items, weights, strict=True)]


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


def rubric_holder(columns: Fields, levels: int = 3) -> Fields | None:
    """The row, or the object within it, with its rubric under `criteria` and that column's name under ""."""
    if _ANY_RUBRIC_COLUMN.isdisjoint(columns):
        return None
    loose = None
    for name in RUBRIC_COLUMNS:
        cell = columns.get(name)
        if isinstance(cell, str) and _STRUCTURED.match(cell):
            with suppress(RowError):
                cell = parse_cell(cell)
            if isinstance(cell, str) and name in _LISTS:
                return {"criteria": cell, "": name}
        if isinstance(cell, Mapping) and levels and (holder := rubric_holder(by_plain_name(cell), levels - 1)):
            return {**holder, "": name}
        if isinstance(cell, list | tuple) and cell and (name in _LISTS or _is_criterion(cell[0])):
            return {**columns, "criteria": _with_rules(cell, columns), "": name}
        if (
            name in _LISTS
            and not loose
            and (_is_grouped(cell) or (isinstance(cell, str) and _BULLET.match(cell.lstrip())))
        ):
            loose = {**columns, "criteria": cell, "": name}
    return loose


def _is_criterion(item: Any) -> bool:
    """For columns such as `items` and `label`, which often hold something else."""
    if not isinstance(item, Mapping):
        return False
    return any(name in item for name in ("criterion", "requirement", "criteria", "question")) or (
        "text" in item and "weight" in item
    )


def _is_grouped(cell: Any) -> bool:
    return isinstance(cell, Mapping) and any(isinstance(group, list) and group for group in cell.values())


def _with_rules(items: Any, columns: Fields) -> Any:
    """RubricHub lists its criteria twice, and the rules' parameters may be under `reward_model` alone."""
    fuller = inner.get("rubrics") if isinstance(inner := columns.get("reward_model"), Mapping) else None
    return fuller if isinstance(fuller, list) and len(fuller) == len(items) and any(map(is_rule, fuller)) else items


def _items(rubric: Any) -> Iterator[Fields]:
    if isinstance(rubric, str):
        rubric = _listed(rubric)
    elif isinstance(rubric, Mapping):
        rubric = _ungrouped(rubric)
    for item in map(_fields, rubric):
        if isinstance(item.get("criteria"), list):
            yield from _section(item)
        else:
            yield item


def _fields(item: Any) -> Fields:
    if isinstance(item, Criterion):
        return rubric_fields([item])[0]
    return by_plain_name(item) if isinstance(item, Mapping) else {"": item}


def _section(section: Fields) -> list[Fields]:
    items = list(map(_fields, section["criteria"]))
    if is_weighted(section):
        raise RowError("bad_rubric", "a group of criteria has a weight of its own; give the weights to its criteria")
    name = plain(str(section.get("name") or section.get("title")))
    if FAULT_WORD.search(name) and not all(map(is_weighted, items)):
        raise RowError(
            "bad_rubric", f"the group {listing([name])} may list faults; give each criterion a signed weight"
        )
    return items


def _ungrouped(groups: Fields) -> list[Fields]:
    """Named lists of criteria, or a list for each field, as Hugging Face stores a sequence of objects."""
    lists = {name: group for name, group in by_plain_name(groups).items() if not is_blank(group)}
    if not all(isinstance(group, list) for group in lists.values()):
        raise RowError("bad_rubric", "a rubric that is an object should hold only lists of criteria")
    if lists.keys().isdisjoint(TEXT_FIELDS) and not is_weighted(lists):
        return [{"name": name, "criteria": group} for name, group in lists.items()]
    if len(set(map(len, lists.values()))) > 1:
        raise RowError("bad_rubric", f"the rubric's lists {listing(lists)} differ in length")
    return [dict(zip(lists, cells, strict=True)) for cells in zip(*lists.values(), strict=True)]


def _listed(text: str) -> list[str]:
    """Numbered or bulleted lines. An indented line goes on with the one above."""
    if _STRUCTURED.match(text):
        raise RowError("bad_rubric", "the rubric is not valid JSON")
    margin = len(text.lstrip("\r\n")) - len(text.lstrip())
    items: list[str] = []
    for line in filter(str.strip, text.splitlines()):
        if bullet := _BULLET.match(line, min(margin, len(line) - len(line.lstrip()))):
            items.append(line[bullet.end() :].strip())
        elif line[0].isspace() and items:
            items[-1] += "\n" + line.strip()
        else:
            raise RowError("bad_rubric", f"the line after criterion {len(items)} has no number, bullet or indent")
    return items
