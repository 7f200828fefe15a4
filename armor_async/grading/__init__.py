"""Grading an answer against a rubric, for evolution and for training alike."""

from armor_async.grading.grader import grade, how_far_met, saved_verdicts, verify
from armor_async.grading.questions import GRADING_ROLES, calls_to_grade, role_for
from armor_async.grading.score import Score

__all__ = ["GRADING_ROLES", "Score", "calls_to_grade", "grade", "how_far_met", "role_for", "saved_verdicts", "verify"]
