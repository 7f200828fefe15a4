"""Rewards for responses."""

from armor_async.scoring.answers import Reasoning, Response, answer_of
from armor_async.scoring.grader import Grader, pair_digest
from armor_async.scoring.score import Ruling, Score

__all__ = ["Grader", "Reasoning", "Response", "Ruling", "Score", "answer_of", "pair_digest"]
