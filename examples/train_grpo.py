"""GRPO under TRL, with the RubricArmor paper's settings as defaults.

    armor export RUN --format trl --out train.jsonl
    accelerate launch examples/train_grpo.py --data train.jsonl --output_dir policy

The paper states the model, 128 queries a step, 8 rollouts each, a learning rate of 1e-6 and 3 epochs. The prompt and
completion lengths are our choice, and the rest is TRL's default. Every flag of TRL's GRPOConfig is accepted.
"""

import os
from dataclasses import dataclass

from datasets import Dataset, load_dataset
from transformers import AutoTokenizer
from trl import GRPOConfig, GRPOTrainer, TrlParser

from armor_async.trainers.trl import RubricReward


@dataclass
class Run:
    data: str
    model: str = "Qwen/Qwen2.5-3B-Instruct"
    queries_per_step: int = 128
    max_prompt_tokens: int = 4096


def short_enough(run: Run) -> Dataset:
    """TRL cuts no prompt, so one long conversation would overflow the context or the memory in mid-run."""
    rows = load_dataset("parquet" if run.data.endswith(".parquet") else "json", data_files=run.data, split="train")
    tokenizer = AutoTokenizer.from_pretrained(run.model)

    def fits(row: dict) -> bool:
        text = tokenizer.apply_chat_template(row["prompt"], add_generation_prompt=True, tokenize=False)
        return len(tokenizer.encode(text, add_special_tokens=False, verbose=False)) <= run.max_prompt_tokens

    kept = rows.filter(fits)
    print(f"Left out {len(rows) - len(kept):,} of {len(rows):,} prompts as longer than --max_prompt_tokens.")
    return kept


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

    trainer = GRPOTrainer(model=run.model, args=config, train_dataset=short_enough(run), reward_funcs=RubricReward())
    trainer.train()
    trainer.save_state()
    trainer.save_model()


if __name__ == "__main__":
    main()
