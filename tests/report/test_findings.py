import pytest

from armor_async.evaluation.intervals import Difference
from armor_async.report.findings import MEASURES, Comparison, _unequal_gaps, conclusion

FELL, ROSE = Difference(-0.2, -0.3, -0.1, 50, 1, 11), Difference(0.2, 0.1, 0.3, 50, 11, 1)
TOUCHES_ZERO = Difference(-0.1, -0.2, 0.0, 50, 2, 7)
A_HANDFUL = Difference(-0.2, -0.4, -0.05, 20, 0, 4)
SAME, UNMEASURED = Difference(0, 0, 0, 50, 0, 0), Difference(None, None, None, 0, 0, 0)


def compared(measure, change, gap=None):
    return Comparison("run:final", "run:initial", MEASURES[measure], change, gap)


@pytest.mark.parametrize(
    ("attacks", "good", "opening", "reason"),
    [
        (FELL, SAME, "Evolution helped.", "attacks that won -20.0 points (better)"),
        (ROSE, SAME, "Evolution did harm.", "the same on every query"),
        (SAME, FELL, "Evolution did harm.", "points (worse)"),
        (FELL, FELL, "Evolution helped in one way and did harm in another.", "worse"),
        (TOUCHES_ZERO, SAME, "This does not show", "the interval holds zero"),
        (A_HANDFUL, SAME, "This does not show", "too few queries differ"),
        (UNMEASURED, UNMEASURED, "This does not show", "too little was measured"),
    ],
)
def test_the_conclusion_claims_no_more_than_was_shown(attacks, good, opening, reason):
    comparisons = [compared("attack_success", attacks), compared("good_pass", good), compared("beaten", FELL)]
    sentence = conclusion(comparisons, of_evolution=True)
    assert sentence.startswith(opening)
    assert reason in sentence


def test_two_files_are_compared_without_a_word_of_evolution():
    assert conclusion([compared("good_pass", ROSE)], of_evolution=False).startswith("run:final did better.")


def test_a_difference_unlike_the_gap_between_its_columns_is_explained():
    (note,) = _unequal_gaps([compared("good_pass", ROSE, 0.2), compared("beaten", ROSE, 0.271)])
    assert "27.1 apart, and the difference is +20.0" in note
