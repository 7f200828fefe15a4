"""`--rules FILE`: criteria that every rubric gets."""

from os import PathLike, fspath

from armor_async.errors import ConfigError
from armor_async.formats.containers import read_rows
from armor_async.formats.criteria import CRITERION_COLUMNS, criterion_from
from armor_async.formats.fields import RowError, is_blank
from armor_async.formats.rows import BadRow
from armor_async.rubric import Criterion, Rubric, distinct


def read_rules(path: str | PathLike[str]) -> Rubric:
    """A negative weight describes a fault. Any bad row is a ConfigError, since its rule would be lost from all."""
    rules: list[Criterion] = []
    for row in read_rows([fspath(path)], columns=CRITERION_COLUMNS, all_columns=True):
        if isinstance(row, BadRow):
            raise ConfigError(row.failure().detail)
        try:
            rule = criterion_from({name: cell for name, cell in row.fields.items() if not is_blank(cell)}, "the rule")
        except RowError as error:
            raise ConfigError(f"{row.where}: {error}.") from None
        if len(distinct([*rules, rule])) == len(rules) and rule not in rules:
            raise ConfigError(f"{row.where}: an earlier rule has the same text, and another weight or `required`.")
        rules = [*distinct([*rules, rule])]
    if not rules:
        raise ConfigError(f"{path} has no rules.")
    return tuple(rules)
