"""Rewards for responses.

answers     takes the answer from an output    scorer       the public API, over one backend:
score       what scoring gives                 backends     this process's lanes
grader      asks about each criterion once     remote       a running service
items       a rubric as one value              background   the thread that a backend runs on
"""

from armor_async.formats.answers import Reasoning, Response, answer_of
from armor_async.scoring.grader import Grader, pair_digest
from armor_async.scoring.items import RubricLike, query_of, rubric_row, rubric_text
from armor_async.scoring.score import Ruling, Score
from armor_async.scoring.scorer import Scorer

__all__ = [
    "Grader",
    "Reasoning",
    "Response",
    "RubricLike",
    "Ruling",
    "Score",
    "Scorer",
    "answer_of",
    "pair_digest",
    "query_of",
    "rubric_row",
    "rubric_text",
]
