"""Really trains a small model under TRL, on CPU, from `armor run` to examples/train_grpo.py.

    python -m benchmarks.scoring_training

Run it where torch, trl and httptools are installed. The rubrics and verdicts are simulated, so this shows that the
parts fit together, and nothing about what the model learns.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.simulator import simulator

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
STEPS = 3
TOPICS = ("tides", "inflation", "vaccines", "compilers", "volcanoes", "chess")
_SCRIPT = Path(__file__).parents[1] / "examples" / "train_grpo.py"


def train(folder: Path) -> None:
    too_long = " and ".join(TOPICS * 2000)  # for the model's context, so the script must leave it out
    (folder / "queries.txt").write_text("".join(f"Explain {topic} to a beginner.\n" for topic in (*TOPICS, too_long)))
    armor = [sys.executable, "-m", "armor_async"]
    small = ["--queries_per_step=2", "--max_completion_length=24", f"--max_steps={STEPS}", "--save_strategy=no"]
    on_cpu = ["--use_cpu=true", "--bf16=false", "--report_to=none"]
    commands = [
        [*armor, "run", "queries.txt", "--out=run"],
        [*armor, "export", "run", "--format=trl", "--out=train.jsonl"],
        [sys.executable, _SCRIPT, "--data=train.jsonl", "--output_dir=policy", f"--model={MODEL}", *small, *on_cpu],
    ]
    with simulator() as sim:
        env = {name: value for name, value in os.environ.items() if not name.startswith("ARMOR_")}
        env |= sim.env | {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_DATASETS_CACHE": str(folder / "datasets")}
        env.setdefault("OMP_NUM_THREADS", "1")  # torch's threads spin while they wait for a busy core
        for command in commands:
            subprocess.run(command, cwd=folder, env=env, check=True)


def weights_changed(policy: Path) -> bool:
    from transformers import AutoModelForCausalLM

    before, after = (AutoModelForCausalLM.from_pretrained(name).float().state_dict() for name in (MODEL, policy))
    return any(not before[name].equal(after[name]) for name in before)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        policy = Path(scratch, "policy")
        train(Path(scratch))
        history = json.loads((policy / "trainer_state.json").read_text())["log_history"]
        changed = weights_changed(policy)
    steps = [entry for entry in history if "reward" in entry]
    columns = ("step", "reward", "rubric/reward", "frac_reward_zero_std", "rubric/errors", "grad_norm")
    for step in steps:
        print(", ".join(f"{name} {step[name]:.3g}" for name in columns))
    checks = {
        f"{STEPS} steps ran": len(steps) == STEPS,
        "TRL used our rewards": all(abs(step["reward"] - step["rubric/reward"]) < 1e-4 for step in steps),
        "every completion was scored": all(step["rubric/errors"] == 0 for step in steps),
        "rewards differed within a group": all(step["frac_reward_zero_std"] < 1 for step in steps),
        "the weights changed": changed and all(step["grad_norm"] > 0 for step in steps),
    }
    for name, passed in checks.items():
        print("ok    " if passed else "FAILED", name)
    sys.exit(not all(checks.values()))


if __name__ == "__main__":
    main()
