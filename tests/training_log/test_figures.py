from dataclasses import replace
from statistics import correlation

import pytest
from hypothesis import given
from hypothesis import strategies as st

from armor_async.report.training import figures
from armor_async.report.training.history import history_of
from armor_async.store.rollouts import Dropped, Repair
from tests.training_log.support import refused, repair_of, rollout


def sized(marks, size, name="q", **fields):
    return rollout(marks, name, answer="x" * size, **fields)


def test_totals_and_curves_by_hand():
    first = [sized("PP", 30, step=1), sized("PF", 10, step=1), refused(step=1), sized("FF", 0, step=1)]
    second = [sized("PP", 20, step=2, fallback=True), sized("PP", 40, step=2, cost_usd=None)]
    others = [repair_of(first[0]), Repair("q", "sound", cost_usd=1.0), Dropped(10, 4.0, 0.125)]
    history = history_of([*second, *first, *others])
    totals, curves = figures.totals_of(history), figures.curves_of(history)
    assert (totals.rollouts, totals.groups, totals.steps, totals.errors) == (6, 2, 2, {"refused": 1})
    assert (totals.refused, totals.fallback, totals.dropped, totals.unpriced) == (2, 1, 10, 1)
    assert (totals.scoring_usd, totals.repair_usd) == (5.25, 1.625)
    assert (curves.by_step, curves.labels) == (True, ["1", "2"])
    assert curves.series == {
        "reward": [0.5, 1],
        "full_score": [1 / 3, 1],
        "flat_groups": [0, 1],
        "answer_chars": [40 / 3, 30],
        "empty": [1 / 3, 0],
        "errors": [0.25, 0],
        "cost_usd": [0.25, None],
        "all_pass": [0.5, 1],
        "all_fail": [0, 0],
        "refused": [0.25, 0.5],
        "length_correlation": [1, None],
        "spent_usd": [5, 5.25],
    }


def test_length_is_judged_within_groups():
    easy, hard = [sized("PPF", 10), sized("PPP", 20)], [sized("FFF", 500, "hard"), sized("PFF", 510, "hard")]
    assert correlation([len(r.answer) for r in easy + hard], [r.reward for r in easy + hard]) < -0.8
    assert figures.length_correlation(history_of(easy + hard).groups) == pytest.approx(1)
    tied = [sized("P" + "F" * 9, size) for size in (1, 2, 30)]  # the mean of three tenths is not a tenth
    assert figures.length_correlation(history_of(tied).groups) is None


def test_rubrics_without_signal_and_constant_criteria():
    tied = [rollout(marks, "tied", step=step) for step, marks in ((1, "FF"), (1, "FF"), (2, "PF"), (2, "PF"))]
    mended = [rollout("PP", "mended", version=1) for _ in range(4)]
    mended += [rollout(marks, "mended", version=2) for marks in ("PPF", "PPP", "PFF", "PPF")]
    empty = rollout("FFF", "mended", version=2, answer="")
    history = history_of([*tied, *mended, empty, rollout("PP", "alone"), refused("alone")])
    uses = figures.in_use(figures.rubric_uses(history.groups))
    assert [use.query.id for use in uses if use.gives_no_signal] == ["tied"]
    constant = [(use.query.id, c.criterion.text, c.passes) for use in uses for c in use.criteria if c.is_constant]
    assert constant == [("tied", "Makes point 1.", 0), ("mended", "Makes point 0.", 4)]


def test_without_steps_a_pause_ends_a_group():
    history = history_of(rollout(at=at) for at in (0, 200, 400, 800, 801))
    assert [len(group.rollouts) for group in history.groups] == [3, 2]
    assert figures.curves_of(history).labels == ["5"]


@given(st.permutations(range(4)))
def test_retries_and_copies_are_one_rollout_with_all_that_it_cost(order):
    scored = rollout(at=2, cost_usd=0.5)
    late = replace(scored, at=1, reward=None, error="deadline: late", cost_usd=0.25)
    attempts = [late, scored, replace(scored, at=3), replace(late, at=4, cost_usd=0.0)]
    (only,) = history_of(attempts[place] for place in order).rollouts
    assert (only.reward, only.cost_usd) == (0.5, 0.75)


@given(st.lists(st.tuples(st.none() | st.integers(0, 400), st.sampled_from("abc"), st.integers(0, 9)), max_size=300))
def test_curves_account_for_every_rollout(rows):
    history = history_of(sized("PF", size, name, step=step) for step, name, size in rows)
    curves = figures.curves_of(history)
    assert curves.series.get("spent_usd", [0])[-1] == len(rows) / 4
    assert all(len(values) == len(curves.labels) <= 120 for values in curves.series.values())
