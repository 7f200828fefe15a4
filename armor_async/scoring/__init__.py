"""Rewards for responses.

scorer       the public API, over one backend    grader       items scored on open models
backends     this process's lanes                background   the thread that a backend runs on
remote       a running service
"""

from armor_async.formats.answers import Reasoning, Response, answer_of
from armor_async.formats.rubrics import RubricLike, query_of, rubric_row, rubric_text
from armor_async.grading import Score
from armor_async.scoring.scorer import Scorer

__all__ = [
    "Reasoning",
    "Response",
    "RubricLike",
    "Score",
    "Scorer",
    "answer_of",
    "query_of",
    "rubric_row",
    "rubric_text",
]
