"""verl's custom reward function: `reward.custom_reward_function.path=pkg://armor_async.trainers.verl`.

verl may also run this as a file outside `sys.modules`, so it has no state and no relative import.
"""

from typing import Any

from armor_async.scoring import RubricLike
from armor_async.trainers.monitor import reward_of, sign_fields
from armor_async.trainers.shared import parts_for


async def compute_score(
    data_source: str,
    solution_str: str,
    ground_truth: RubricLike,
    extra_info: object = None,
    reward_router_address: object = None,
    reward_model_tokenizer: object = None,
    **options: Any,
) -> dict[str, float]:
    """Raises if there is no score, and verl drops the rollout. `options` are Scorer's, and `max_error_rate`."""
    scorer, monitor, policy = parts_for(**options)
    step = extra_info.get("global_steps") if isinstance(extra_info, dict) else None
    [score] = await scorer.score_many(policy.answers([(ground_truth, solution_str, "")]), step=step)
    monitor.observe([str(ground_truth)], [score])
    return {"score": reward_of(score), **sign_fields(score)}
