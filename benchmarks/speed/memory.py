"""Peak memory on long texts, with a provider that takes all that it is sent."""

import json
import sys

from benchmarks.simulator.seeded import prose
from benchmarks.speed.harness import LUNA, Bench, Finished, table

CONVERSATIONS, CONVERSATION_TOKENS = 2000, 50_000
ROLLOUTS, ROLLOUT_WORDS, CRITERIA = 1024, 4000, 40
LATENCY = 1.0
_TURN_TOKENS = 250
_STEP = f"""
from armor_async import Scorer
from benchmarks.speed.memory import step

scores = Scorer(verifier="openai:{LUNA}").score_many_blocking(step())
assert all(score.error is None for score in scores), scores
"""


def _conversation(number: int) -> str:
    turns = range(CONVERSATION_TOKENS // _TURN_TOKENS + 1)
    messages = [{"role": ("user", "assistant")[n % 2], "content": prose(_TURN_TOKENS, number, n)} for n in turns]
    return json.dumps({"id": f"q{number}", "messages": messages})


def step() -> list[tuple[dict[str, object], str]]:
    pairs = []
    for number in range(ROLLOUTS):
        rubric = {"query": prose(100, number // 8), "criteria": [prose(20, number // 8, n) for n in range(CRITERIA)]}
        words = " ".join(prose(_TURN_TOKENS, number, n) for n in range(ROLLOUT_WORDS // 100)).split()
        pairs.append((rubric, " ".join(words[:ROLLOUT_WORDS])))
    return pairs


def report(bench: Bench) -> str:
    count, queries = bench.rows or CONVERSATIONS, bench.scratch / "long.jsonl"
    with queries.open("w") as file:
        file.writelines(f"{_conversation(number)}\n" for number in range(count))
    with bench.simulator(latency=LATENCY) as sim:

        def figures(done: Finished) -> list[str]:
            stats = sim.stats()
            return [f"{n:,.0f}" for n in (stats["billed_calls"], stats["peak_in_flight"], done.peak_megabytes)]

        with bench.armor_run(sim, queries, "--rounds=1") as done:
            evolving = f"{count:,} conversations of {CONVERSATION_TOKENS:,} tokens, for one round", *figures(done)
        sim.reset()
        with bench.run([sys.executable, "-c", _STEP], sim.env) as done:
            scoring = f"{ROLLOUTS:,} rollouts of {ROLLOUT_WORDS:,} words on {CRITERIA} criteria", *figures(done)
    caption = f"Simulated: {LATENCY:g} s a call and no quota. One run."
    return table(caption, ("Work", "Calls", "Most in flight", "Peak MB"), [evolving, scoring])
