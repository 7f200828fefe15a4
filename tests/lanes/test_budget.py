import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from armor_async.errors import OutOfBudget
from armor_async.models.budget import Budget
from tests.lanes.support import on_virtual_clock


@given(st.lists(st.tuples(st.floats(0.01, 3), st.floats(0, 1), st.booleans())))
def test_the_cap_holds_however_calls_overlap(calls):
    budget, in_flight = Budget(5, 0), []
    for ceiling, share, one_ends in calls:
        if budget.covers(ceiling):
            budget.reserve(ceiling)
            in_flight.append((ceiling, ceiling * share))
        if one_ends and in_flight:
            budget.release(*in_flight.pop(0))
        assert budget.spent + sum(ceiling for ceiling, _ in in_flight) <= 5 + 1e-9


def test_five_kills_take_at_most_a_quarter_of_the_cap():
    lost = 0.0
    for _ in range(5):
        budget = Budget(5, lost, unconfirmed=lost)
        while budget.covers(0.005):
            budget.reserve(0.005)
            lost += 0.005
    assert 1 < lost <= 1.25


def test_one_call_goes_even_if_a_kill_would_lose_more_than_its_share():
    assert Budget(5, 0, unconfirmed=0).covers(4)


@on_virtual_clock
async def test_a_call_waits_for_reservations_and_the_last_word_tells_spent_from_reserved():
    budget = Budget(1, 0.5, unconfirmed=0.1)
    budget.reserve(0.3)
    waiter = asyncio.create_task(budget.until_covered(0.3))
    await asyncio.sleep(60)
    assert not waiter.done()
    budget.release(0.3, 0.3, confirmed=False)
    with pytest.raises(OutOfBudget, match=r"\$0.4000 of \$1.0000 is spent, \$0.4000 is reserved"):
        await waiter


def test_work_starts_only_if_the_money_will_finish_it():
    budget = Budget(10, 0)
    for _ in range(20):
        budget.reserve(1)
        budget.release(1, 0.25)
        budget.on_finished(0.25)
    assert (budget.affords_another(13, 30), budget.affords_another(14, 30)) == (True, False)


def test_scoring_does_not_change_what_a_query_is_expected_to_cost():
    budget = Budget(30, 0)
    for cost, typical in [(1, True)] * 20 + [(0.001, False)] * 1000:
        budget.reserve(cost)
        budget.release(cost, cost)
        budget.on_finished(cost, typical=typical)
    assert [budget.affords_another(active, 1) for active in (5, 6)] == [True, False]
