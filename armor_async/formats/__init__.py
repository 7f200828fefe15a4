"""Users' files in and out. Everything here is synchronous and lazy.

sources      finds and opens files          reader      selects queries from files; frames, from memory
containers/  turn bytes into rows           queries     makes a query of a row, from tasks and criteria
rows         what they yield; limits        rubrics, rules, responses and pairs each read one kind of file
fields       finds a column in a row        answers/    finds the answer in a response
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
