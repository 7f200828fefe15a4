import asyncio

from armor_async import Scorer, Settings
from armor_async.models.lanes.room import Room
from armor_async.models.pool import Models
from benchmarks.speed.in_process import connected
from tests.lanes.support import now, on_virtual_clock


@on_virtual_clock
async def test_work_enters_in_order_as_it_fits_and_one_that_leaves_the_queue_holds_nothing():
    room, entered = Room(10), {}

    async def work(name, size):
        async with room.taken(size):
            entered[name] = round(now())
            await asyncio.sleep(5)

    sizes = {"a": 6, "b": 4, "gone": 9, "huge": 50, "small": 1}
    tasks = {name: asyncio.create_task(work(name, size)) for name, size in sizes.items()}
    await asyncio.sleep(1)
    tasks["gone"].cancel()
    await asyncio.wait(tasks.values())
    assert entered == {"a": 0, "b": 0, "huge": 5, "small": 10}


@on_virtual_clock
async def test_a_step_of_long_rollouts_builds_only_some_of_its_calls_at_once(monkeypatch):
    monkeypatch.setattr("armor_async.scoring.grader._MOST_BYTES", 10**6)
    rubric = {"prompt": "Write.", "criteria": [f"Has {number}." for number in range(10)]}
    with connected(latency=1) as sim:
        async with Models(Settings(model="openai:gpt-6-luna"), ["verifier"]) as models:
            scores = await Scorer.over(models).score_many([(rubric, f"{n} " + "word " * 4000) for n in range(12)])
        assert (sim.stats()["peak_in_flight"], [score.error for score in scores]) == (4 * 9, [None] * 12)
