"""Criteria to which the model gives weights."""

from collections.abc import Iterable

from armor_async.roles.blocks import Worded, facts_of
from armor_async.roles.role import Reply, Text
from armor_async.rubric import Criterion, Rubric, distinct


class WeightedCriterion(Reply):
    """Each method narrows `weight` to its own scale."""

    text: Text
    weight: int


def as_rubric(criteria: Iterable[WeightedCriterion]) -> Rubric:
    return distinct(Criterion(criterion.text.strip(), criterion.weight) for criterion in criteria)


def with_weights(rubric: Rubric) -> Worded:
    lines = (f"{number}. {c.text} (weight {c.weight:g})" for number, c in enumerate(rubric, 1))
    return Worded("\n".join(lines), facts_of(rubric))
