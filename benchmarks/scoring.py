"""One training step's rewards, by each route and by autorubric, against the simulator.

    python -m benchmarks.scoring [--queries 128] [--rollouts 8] [--latency 1] [--routes NAME...]

Every route runs in a new process. autorubric is installed into .venvs/autorubric on first use, and grades the file
that `armor export` writes.
"""

import argparse
import asyncio
import json
import os
import random
import subprocess
import sys
import tempfile
import venv
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from time import perf_counter

from benchmarks.serving import post_all, serving
from benchmarks.simulator import Simulator, simulator

AUTORUBRIC = "autorubric==1.6.1"
MODEL = "gpt-4.1-mini"
_ROOT = Path(__file__).parents[1]
_ARMOR = [sys.executable, "-m", "armor_async"]


def write_step(folder: Path, queries: int, rollouts: int, response_words: int) -> None:
    """Filler text, with four or five criteria a query, as in the paper."""
    chance = random.Random(0)

    def words(count: int) -> str:
        return " ".join(f"w{chance.randrange(10_000)}" for _ in range(count))

    with (folder / "rubrics.jsonl").open("w") as rubrics, (folder / "responses.jsonl").open("w") as responses:
        for number in range(queries):
            row = {"id": f"q{number}", "prompt": words(60), "criteria": [words(20) for _ in range(4 + number % 2)]}
            print(json.dumps(row), file=rubrics)
            for _ in range(rollouts):
                print(json.dumps({"id": row["id"], "response": words(response_words)}), file=responses)


def read_lines(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_text().splitlines()]


def time_scorer(folder: Path, options: dict) -> tuple[float, list[float | None]]:
    """A trainer's first step: connecting counts, and imports do not."""
    from armor_async import Scorer

    pairs = rollouts_in(folder)
    began = perf_counter()
    with Scorer(**options) as scorer:
        scores = asyncio.run(scorer.score_many(pairs))
        return perf_counter() - began, [score.reward for score in scores]


def in_new_process(folder: Path, **options: object) -> tuple[float, list[float | None]]:
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        return pool.submit(time_scorer, folder, options).result()


def python_api(folder: Path) -> tuple[float, list[float | None]]:
    return in_new_process(folder, verifier=f"openai:{MODEL}")


def python_logged(folder: Path) -> tuple[float, list[float | None]]:
    return in_new_process(folder, verifier=f"openai:{MODEL}", log=str(folder / "log"))


def python_one_wave(folder: Path) -> tuple[float, list[float | None]]:
    return in_new_process(folder, verifier=f"openai:{MODEL}", warm_cache=False)


def armor_score(folder: Path) -> tuple[float, list[float | None]]:
    """The whole process, from a cold start, with its journal."""
    command = ["score", "rubrics.jsonl", "responses.jsonl", "--out=scores.jsonl", f"--verifier=openai:{MODEL}"]
    began = perf_counter()
    subprocess.run([*_ARMOR, *command], cwd=folder, check=True, capture_output=True)
    return perf_counter() - began, [row["reward"] for row in read_lines(folder / "scores.jsonl")]


def rollouts_in(folder: Path) -> list[tuple[str, str]]:
    rubrics = {row["id"]: json.dumps(row) for row in read_lines(folder / "rubrics.jsonl")}
    return [(rubrics[row["id"]], row["response"]) for row in read_lines(folder / "responses.jsonl")]


def time_service(out: Path, path: str, bodies: list[dict]) -> tuple[float, list[dict]]:
    """The first step of a service that has just started, with its journal."""
    with serving(out, f"--verifier=openai:{MODEL}") as service:
        began = perf_counter()
        replies = post_all(service.url + path, bodies)
        return perf_counter() - began, replies


def http_batch(folder: Path) -> tuple[float, list[float | None]]:
    items = [{"rubric": rubric, "response": response} for rubric, response in rollouts_in(folder)]
    seconds, (reply,) = time_service(folder / "batch", "/v1/score", [{"items": items}])
    return seconds, [score["reward"] for score in reply["scores"]]


def http_openrlhf(folder: Path) -> tuple[float, list[float | None]]:
    """One request a rollout."""
    bodies = []
    for rubric, response in rollouts_in(folder):
        prompt = f"<|im_start|>user\n{json.loads(rubric)['prompt']}<|im_end|>\n<|im_start|>assistant\n"
        bodies.append({"query": [f"{prompt}{response}<|im_end|>"], "prompts": [prompt], "labels": [rubric]})
    seconds, replies = time_service(folder / "openrlhf", "/get_reward", bodies)
    return seconds, [reply.get("rewards") for reply in replies]


def autorubric(folder: Path) -> tuple[float, list[float | None]]:
    """Timed as the Python API is."""
    export = ["export", "rubrics.jsonl", "--format=autorubric", "--out=dataset.json"]
    subprocess.run([*_ARMOR, *export], cwd=folder, check=True, capture_output=True)
    command = [autorubric_python(), Path(__file__).with_name("scoring_autorubric.py"), f"openai/{MODEL}"]
    subprocess.run(command, cwd=folder, check=True)
    seconds, rewards = json.loads((folder / "autorubric.json").read_text())
    return seconds, rewards


def autorubric_python() -> Path:
    home = _ROOT / ".venvs" / "autorubric"
    python, installed = home / "bin" / "python", home / AUTORUBRIC
    if not installed.exists():
        venv.create(home, with_pip=True, clear=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", AUTORUBRIC], check=True)
        installed.touch()
    return python


ROUTES = {
    "python": python_api,
    "logged": python_logged,
    "one_wave": python_one_wave,
    "command": armor_score,
    "http_batch": http_batch,
    "http_openrlhf": http_openrlhf,
    "autorubric": autorubric,
}


def measure(name: str, folder: Path, sim: Simulator, responses: int) -> float:
    sim.reset()
    seconds, rewards = ROUTES[name](folder)
    stats = sim.stats()
    scored = sum(reward is not None for reward in rewards)
    calls, peak, dollars = stats["billed_calls"], stats["peak_in_flight"], stats["dollars"]
    print(
        f"| {name} | {seconds:.2f} | {scored:,} of {responses:,} | {calls:,} | {peak:,} | {dollars:.2f} |", flush=True
    )
    if scored < responses and name != "autorubric":
        raise SystemExit(f"{name} left responses without a reward.")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--queries", type=int, default=128)
    parser.add_argument("--rollouts", type=int, default=8)
    parser.add_argument("--response-words", type=int, default=300)
    parser.add_argument("--latency", type=float, default=1.0)
    parser.add_argument("--routes", nargs="+", choices=list(ROUTES), default=list(ROUTES))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, simulator(latency=options.latency) as sim:
        for name in [name for name in os.environ if name.startswith("ARMOR_")]:
            del os.environ[name]
        os.environ.update(sim.env)
        os.chdir(scratch)  # away from any .env
        write_step(Path(scratch), options.queries, options.rollouts, options.response_words)
        print(f"Simulated verifier, {options.latency:g} s a call\n")
        print("| Route | Seconds | Scored | Calls | Most in flight | Dollars |\n|---|---|---|---|---|---|")
        responses = options.queries * options.rollouts
        seconds = {name: measure(name, Path(scratch), sim, responses) for name in options.routes}
    if {"python", "autorubric"} <= seconds.keys():
        print(f"\nThe Python API is {seconds['autorubric'] / seconds['python']:.1f} times as fast as autorubric.")


if __name__ == "__main__":
    main()
