"""Users' files in, queries out. Everything here is synchronous and lazy.

sources     finds and opens files         fields      finds a column in a row
formats/    turn bytes into rows          messages    makes messages of a cell
rows        what they yield; limits       criteria    makes a rubric of a cell
reader      selects and names queries     queries     makes a query of a row
"""

from armor_async.formats.containers import read_rows
from armor_async.formats.criteria import NegativeWeights, criteria_from
from armor_async.formats.queries import to_query
from armor_async.formats.reader import QueryReader, Selection, shard_of
from armor_async.formats.rows import BadRow, Row

__all__ = [
    "BadRow",
    "NegativeWeights",
    "QueryReader",
    "Row",
    "Selection",
    "criteria_from",
    "read_rows",
    "shard_of",
    "to_query",
]
