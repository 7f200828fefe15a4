"""`--rules FILE`: criteria that every rubric gets."""

import re
from os import PathLike, fspath

from armor_async.errors import ConfigError
from armor_async.formats.containers import read_rows
from armor_async.formats.criterion import CRITERION_COLUMNS, criterion_from, decimal_marks
from armor_async.formats.fields import RowError, by_plain_name
from armor_async.formats.rows import BadRow
from armor_async.rubric import Criterion, Rubric

_SUM_ROW = re.compile(r"\s*((grand |sub-?)?totals?|sum)[\s:]*", re.IGNORECASE)


def read_rules(path: str | PathLike[str]) -> Rubric:
    """A negative weight describes a fault. Any bad row is a ConfigError, since its rule would be lost from all."""
    rules: dict[str, Criterion] = {}
    marks: set[str] = set()
    for row in read_rows([fspath(path)], columns=CRITERION_COLUMNS, others=None):
        if isinstance(row, BadRow):
            raise ConfigError(row.failure().detail)
        fields = by_plain_name(row.fields)
        if len(marks := marks | decimal_marks(fields)) > 1:
            raise ConfigError(f"{row.where}: the weights have both points and commas. Write them as 2.5 and 1500.")
        try:
            rule = criterion_from(fields, "the rule", "fault", weighted=False)
        except RowError as error:
            raise ConfigError(f"{row.where}: {error}.") from None
        if not rule or _SUM_ROW.fullmatch(rule.text):
            continue
        if rules.setdefault(" ".join(rule.text.split()), rule) != rule:
            raise ConfigError(f"{row.where}: an earlier rule has the same text, and another weight or `required`.")
    if not rules:
        raise ConfigError(f"{path} has no rules.")
    return tuple(rules.values())
