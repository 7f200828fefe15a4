"""What each role used in each round, as CSV."""

import csv
import io
from dataclasses import astuple, fields

from armor_async.report.figures import Figures, Use

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def rounds_csv(figures: Figures) -> str:
    """There is no row of totals, so that each column sums to the run's."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["round", "role", *(field.name for field in fields(Use))])
    for played in figures.rounds:
        writer.writerows(map(_cell, (played.round, role, *astuple(use))) for role, use in played.roles.items())
    return text.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, str) and value.lstrip(" ").startswith(_FORMULA_STARTS):
        return f"'{value}"
    return round(value, 9) if isinstance(value, float) else value
