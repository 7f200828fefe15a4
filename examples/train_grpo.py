"""GRPO under TRL, with the RubricArmor paper's settings as defaults.

    armor export RUN --format trl --out train.jsonl
    accelerate launch examples/train_grpo.py --data train.jsonl --output_dir policy

The paper states the model, 128 queries a step, 8 rollouts each, a learning rate of 1e-6 and 3 epochs. The completion
length is our choice, and the rest is TRL's default. Every flag of TRL's GRPOConfig is accepted.
"""

import os
from dataclasses import dataclass

from datasets import load_dataset
from trl import GRPOConfig, GRPOTrainer, TrlParser

from armor_async.trainers.trl import RubricReward


@dataclass
class Run:
    data: str
    model: str = "Qwen/Qwen2.5-3B-Instruct"
    queries_per_step: int = 128


def main() -> None:
    parser = TrlParser((Run, GRPOConfig))
    parser.set_defaults(
        num_generations=8,
        learning_rate=1e-6,
        num_train_epochs=3,
        per_device_train_batch_size=8,
        max_completion_length=2048,
        logging_steps=1,
    )
    # GRPOConfig derives its batch sizes as it is built, so this one is worked out first.
    given, _ = parser.parse_known_args()
    rollouts = given.queries_per_step * given.num_generations
    at_once = given.per_device_train_batch_size * int(os.environ.get("WORLD_SIZE", 1))
    if rollouts % at_once:
        parser.error(f"A step's {rollouts} rollouts do not divide into batches of {at_once}.")
    parser.set_defaults(gradient_accumulation_steps=rollouts // at_once)
    run, config = parser.parse_args_and_config()

    kind = "parquet" if run.data.endswith(".parquet") else "json"
    trainer = GRPOTrainer(
        model=run.model,
        args=config,
        train_dataset=load_dataset(kind, data_files=run.data, split="train"),
        reward_funcs=RubricReward(),
    )
    trainer.train()
    trainer.save_state()
    trainer.save_model()


if __name__ == "__main__":
    main()
