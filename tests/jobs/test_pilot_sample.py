from statistics import fmean

import pytest

from armor_async.jobs.pilot_sample import draw
from armor_async.query import Message, Query

# Long queries are one in 20 of the input, and about half of any sample.
QUERIES = [Query(str(n), (Message("user", "x" * (100_000 if n % 20 == 0 else 100)),)) for n in range(1000)]


def cost(query):
    """Follows neither the count nor the length alone, so only the weights can make up for the skew."""
    return 3 if int(query.id) % 20 == 0 else 1


@pytest.mark.parametrize("by_length", [False, True])
def test_a_sample_that_favours_long_queries_projects_the_true_total(by_length):
    truth = sum(map(cost, QUERIES))
    samples = [draw(QUERIES, 60, seed) for seed in range(40)]
    totals = [sample.total(list(map(cost, sample.queries)), by_length=by_length) for sample in samples]
    assert fmean(total.value for total in totals) == pytest.approx(truth, rel=0.05)
    assert sum(total.low <= truth <= total.high for total in totals) >= 34


def test_a_sample_of_everything_is_exact():
    sample = draw(QUERIES[:30], 30, seed=0)
    assert sample.total(list(map(cost, sample.queries)), by_length=True) == pytest.approx((34, 34, 34))
