"""The figures of each round as CSV."""

import csv
import io
from dataclasses import astuple, fields

from armor_async.report.figures import OUTCOMES, Figures, Use

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def rounds_csv(figures: Figures) -> bytes:
    """A row for each role of each round, then one for the role `all`, which alone has the round's own figures."""
    text = io.StringIO()
    writer = csv.writer(text)
    of_round = ["evolving", "evolving_share", "mean_criteria", *OUTCOMES]
    writer.writerow(["round", "role", *(field.name for field in fields(Use)), *of_round])
    for played in figures.rounds:
        rows = [[role, *astuple(use), *[None] * len(of_round)] for role, use in played.roles.items()]
        own = played.evolving, played.evolving_share, played.mean_criteria, *played.outcomes.values()
        rows.append(["all", *astuple(played.total), *own])
        writer.writerows([played.round, *map(_cell, row)] for row in rows)
    return text.getvalue().encode()


def _cell(value: object) -> object:
    if isinstance(value, str) and value.lstrip(" ").startswith(_FORMULA_STARTS):
        return f"'{value}"
    return round(value, 9) if isinstance(value, float) else value
