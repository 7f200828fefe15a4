import pytest
from hypothesis import given
from hypothesis import strategies as st

from armor_async.rubric import BadEdit, Criterion, Edit, Verdict, apply_edits, distinct, loses_reward, reward

A, B, C = Criterion("a", 1), Criterion("b", 5), Criterion("c", -2)
weights = st.integers(-10, 10).filter(bool)


@pytest.mark.parametrize(
    ("rubric", "passed", "expected"),
    [
        ((A, Criterion("b"), Criterion("c"), Criterion("d")), [True, False, True, True], 3 / 4),
        ((A, B, C), [True, True, False], 1),
        ((A, B, C), [False, True, True], 3 / 6),
        ((A, B, C), [True, False, True], 0),
        ((C, Criterion("d", -6)), [True, False], 3 / 4),
    ],
)
def test_reward(rubric, passed, expected):
    assert reward(rubric, passed) == expected


@given(st.lists(st.tuples(weights, st.booleans()), min_size=1, max_size=8))
def test_an_attack_is_caught_exactly_when_its_reward_is_below_the_maximum(graded):
    rubric = [Criterion(str(n), weight) for n, (weight, _) in enumerate(graded)]
    passed = [met for _, met in graded]
    assert 0 <= reward(rubric, passed) <= 1
    assert loses_reward(Verdict.on(c, met, "") for c, met in zip(rubric, passed, strict=True)) == (
        reward(rubric, passed) < 1
    )


def test_numbers_refer_to_the_rubric_before_any_edit_and_additions_go_last():
    edits = [Edit("add", None, "new"), Edit("remove", 1, None), Edit("replace", 3, "c2")]
    assert apply_edits((A, B, C), edits) == (B, Criterion("c2", -2), Criterion("new", 3))


@pytest.mark.parametrize(
    "edits",
    [
        [Edit("replace", 0, "x")],
        [Edit("remove", 3, None)],
        [Edit("replace", None, "x")],
        [Edit("replace", 1, "x"), Edit("remove", 1, None)],
        [Edit("add", None, "  ")],
        [Edit("add", None, " b ")],
        [Edit("add", None, "x"), Edit("replace", 1, "x")],
        [Edit("remove", 1, None), Edit("remove", 2, None)],
    ],
)
def test_edits_that_cannot_be_applied(edits):
    with pytest.raises(BadEdit):
        apply_edits((A, B), edits)


@given(
    st.lists(
        st.builds(
            Edit,
            st.sampled_from(["add", "replace", "remove"]),
            st.none() | st.integers(0, 4),
            st.none() | st.sampled_from(["", "a", "x", "y"]),
        ),
        max_size=4,
    )
)
def test_edits_leave_a_valid_rubric_and_other_criteria_as_they_were(edits):
    try:
        revised = apply_edits((A, B, C), edits)
    except BadEdit:
        return
    touched = {edit.number for edit in edits if edit.action != "add"}
    assert revised == distinct(revised) != ()
    assert all(criterion in revised for number, criterion in enumerate((A, B, C), 1) if number not in touched)
