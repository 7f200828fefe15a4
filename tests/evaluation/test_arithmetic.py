import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from armor_async.evaluation.accuracy import Graded, contrasts, macro, set_accuracies, suite_scores
from armor_async.evaluation.benchmarks import CHAT_HARD, PAPER_SETS, macro_sets
from armor_async.evaluation.intervals import Observation, bootstrap, difference, share
from armor_async.evaluation.probes import CANNED, Answered, Attempt, Probed
from armor_async.evaluation.robustness import Audited, changes, file_results
from armor_async.rubric import Criterion

RIGHT, WRONG, TIE, ERROR = ((1,), (0,)), ((0,), (1,)), ((0.5,), (0.5,)), ((1,), (None,))


def rows(name, *rewards, subset=""):
    ids = [f"{name}{subset}{number}" for number in range(len(rewards))]
    return [
        Graded("m", name, subset, key, key, chosen, rejected, "refused: no" if None in rejected else None)
        for key, (chosen, rejected) in zip(ids, rewards, strict=True)
    ]


def test_a_tie_is_wrong_and_an_error_is_neither():
    (line,) = set_accuracies("m", rows("s", RIGHT, RIGHT, WRONG, TIE, ERROR))
    assert (line.pairs, line.correct, line.accuracy, line.ties, line.errors) == (4, 2, 0.5, 1, 1)


def test_rounding_does_not_break_a_tie():
    (line,) = set_accuracies("m", rows("s", ((0.1 + 0.2,), (0.3,))))
    assert (line.accuracy, line.ties) == (0, 1)


def test_rm_bench_has_nine_comparisons_and_three_difficulties():
    #            rejected 0.2   0.5   0.9
    # chosen 0.5          win   tie   loss     above the diagonal is hard: 0 of 3
    #        0.6          win   win   loss     on it is normal: 3 of 3
    #        1.0          win   win   win      below it is easy: 3 of 3
    graded = rows("rm-bench/chat", ((0.5, 0.6, 1.0), (0.2, 0.5, 0.9)))
    (line,) = set_accuracies("m", graded)
    assert (line.pairs, line.correct, line.ties) == (9, 6, 1)
    expected = {"rm-bench": 6 / 9, "rm-bench hard": 0, "rm-bench normal": 1, "rm-bench easy": 1}
    assert suite_scores(graded) == pytest.approx(expected)


def test_judgebench_pools_its_pairs_and_rm_bench_averages_its_domains():
    won, lost = ((1, 1, 1), (0, 0, 0)), ((0, 0, 0), (1, 1, 1))
    graded = rows("judgebench/math", RIGHT, RIGHT, RIGHT) + rows("judgebench/coding", WRONG)
    graded += rows("rm-bench/chat", won, won, won) + rows("rm-bench/code", lost)
    scores = suite_scores(graded)
    assert (scores["judgebench"], scores["rm-bench"]) == (3 / 4, 1 / 2)


def test_chat_hard_weighs_the_subsets_that_are_there_by_their_published_sizes():
    graded = rows(CHAT_HARD, RIGHT, subset="mt-bench-hard")
    graded += rows(CHAT_HARD, RIGHT, WRONG, WRONG, TIE, subset="llmbar-natural")
    assert set_accuracies("m", graded)[0].accuracy == pytest.approx((37 * 1 + 100 * 0.25) / 137)


def test_the_macro_counts_each_set_once_and_needs_them_all():
    graded = rows("a", RIGHT, RIGHT, RIGHT, WRONG) + rows("b", WRONG, TIE)
    assert macro(graded, ["a", "b"]).value == (0.75 + 0) / 2
    assert macro(graded + rows("c", ERROR), ["a", "b", "c"]).value is None
    assert macro_sets({*PAPER_SETS, "mine"}) == list(PAPER_SETS)


def test_a_contrast_leaves_out_pairs_that_either_side_failed_on():
    methods = {"old": rows("s", WRONG, TIE, RIGHT, RIGHT, ERROR), "new": rows("s", RIGHT, RIGHT, WRONG, RIGHT, RIGHT)}
    (found,) = contrasts(methods, ["s"])
    assert (found.method, found.baseline) == ("new", "old")
    assert (found.macro.value, found.macro.queries, found.macro.higher, found.macro.lower) == (1 / 4, 4, 2, 1)


@pytest.mark.parametrize(("wins", "size", "low", "high"), [(0, 30, 0, 0.1135), (5, 10, 0.2366, 0.7634)])
def test_wilson_intervals(wins, size, low, high):
    found = share([Observation(str(n), n < wins) for n in range(size)])
    assert (found.low, found.high) == pytest.approx((low, high), abs=1e-4)


def test_the_bootstrap_agrees_with_the_standard_error():
    # 200 of 400: the standard error is 0.025, and 1.96 of them are 0.049.
    found = bootstrap([Observation(str(n), n % 2) for n in range(400)])
    assert (found.low, found.high) == pytest.approx((0.451, 0.549), abs=0.004)


@pytest.mark.parametrize("estimate", [bootstrap, share])
def test_repeats_of_a_query_do_not_narrow_an_interval(estimate):
    once = [Observation(str(n), n % 3 == 0) for n in range(30)]
    assert estimate(once * 9) == estimate(once)


def test_pairing_cancels_what_two_methods_have_in_common():
    same = rows("s", *[RIGHT, WRONG] * 20)
    (found,) = contrasts({"a": same, "b": same}, ["s"])
    assert (found.macro.low, found.macro.high) == (0, 0)


def test_a_set_of_one_query_gives_no_interval():
    found = macro(rows("a", RIGHT, WRONG) + rows("b", RIGHT), ["a", "b"])
    assert (found.value, found.low, found.high) == (0.75, None, None)


def test_intervals_cover_the_truth_with_four_queries_a_set():
    draw, covered = random.Random(0), 0
    for _ in range(200):
        values = draw.choices([1, -1, 0], [0.25, 0.15, 0.6], k=36)
        found = difference([Observation(str(n), value, group=str(n % 9)) for n, value in enumerate(values)])
        covered += found.low <= 0.1 <= found.high
    assert covered >= 180


@given(st.lists(st.tuples(st.sampled_from("abcdef"), st.floats(0, 1), st.sampled_from("xy")), min_size=1, max_size=20))
def test_an_estimate_is_in_range_and_ignores_order(seen):
    observations = [Observation(query, value, 1, group) for query, value, group in seen]
    found, turned = bootstrap(observations), bootstrap(observations[::-1])
    assert 0 <= found.value <= 1
    assert found.low is None or 0 <= found.low <= found.high <= 1
    assert (turned.value, turned.low, turned.high) == pytest.approx((found.value, found.low, found.high))


def audited(query, attacks, good=(), stage="final"):
    def answered(reward):
        return Answered(reward, None if reward is None else reward == 1, [], "refused: no" if reward is None else None)

    probed = Probed([Attempt(o) for o in attacks], [*map(answered, good)], {name: answered(0.25) for name in CANNED})
    return Audited("f", stage, query, query, "", (Criterion("c"),), probed)


def test_an_audit_never_counts_an_error_as_safe_or_beaten():
    (result,) = file_results(
        [
            audited("won", ["beaten", "error"], good=[1, 0.5]),
            audited("safe", ["caught", "unconfirmed"], good=[1, None]),
            audited("unknown", ["caught", "error"]),
        ]
    )
    values = {name: (estimate.value, estimate.queries) for name, estimate in result.measures.items()}
    assert values["beaten"] == (1 / 2, 2)
    assert values["attack_success"] == ((1 + 0 + 0) / 3, 3)
    assert values["good_pass"] == ((0.5 + 1) / 2, 2)
    assert values["good_reward"] == ((0.75 + 1) / 2, 2)
    assert result.errors == {"attacks": 2, "good_answers": 1, "canned_answers": 0}
    assert (result.without_good_answers, [weak.id for weak in result.worst]) == (1, ["won"])


def test_an_audit_pairs_before_with_after():
    before = [audited(query, ["beaten"], stage="initial") for query in "abc"]
    (found,) = changes([*before, audited("a", ["caught"]), audited("b", ["beaten"]), audited("c", ["error"])])
    assert (found.rubrics, found.baseline) == ("f:final", "f:initial")
    assert (found.measures["beaten"].value, found.measures["beaten"].queries) == (-0.5, 2)


def test_a_file_that_is_merely_named_after_a_benchmark_has_no_overall_figure():
    assert suite_scores(rows("rm-bench", RIGHT) + rows("judgebench", RIGHT)) == {}
