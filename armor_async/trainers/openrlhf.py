"""OpenRLHF's reward protocol. Give this file's path as `--reward.remote_url`, or the service's `/get_reward`.

OpenRLHF runs this as a file outside `sys.modules`, so it has no state and no relative import.
"""

import re
import unicodedata
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from armor_async.log import logger
from armor_async.scoring import RubricLike, Score
from armor_async.trainers.monitor import Monitor, reward_of, sign_fields
from armor_async.trainers.shared import parts_for

_ANCHOR_CHARACTERS = 48
_LONGEST_ANCHOR = 1536
# Decoding may add a start token, and a space beside each special one.
_MOST_GROWTH = 1.2, 64


def reward_func(queries: Sequence[str], prompts: Sequence[str], labels: Sequence[RubricLike]) -> dict[str, Any]:
    """Raises if there is no score. Settings come from ARMOR_* variables."""
    try:
        scorer, monitor, policy = parts_for()
        answers = policy.answers(pairs_from(queries, prompts, labels))
        return reply_for(labels, scorer.score_many_blocking(answers), monitor)
    except Exception as error:  # OpenRLHF hides it, and fails later with a message about something else
        logger().critical("reward_failed", error=f"{type(error).__name__}: {error}")
        raise


def pairs_from(
    queries: Sequence[str], prompts: Sequence[str], labels: Sequence[RubricLike]
) -> list[tuple[RubricLike, str, str]]:
    """A request, as `Scorer.score_many` takes it. Raises ValueError."""
    if not 0 < len(queries) == len(prompts) == len(labels):
        raise ValueError("query, prompts and labels should be lists of the same length, and not empty")
    return [
        (label, response_in(query, prompt), prompt)
        for query, prompt, label in zip(queries, prompts, labels, strict=True)
    ]


def reply_for(labels: Sequence[RubricLike], scores: Sequence[Score], monitor: Monitor) -> dict[str, Any]:
    """Raises RewardUnavailable or TooManyErrors. A single rollout gets plain numbers, as OpenRLHF expects."""
    monitor.observe(list(map(str, labels)), scores)
    rewards = list(map(reward_of, scores))
    fields = list(map(sign_fields, scores))
    value = rewards[0] if len(rewards) == 1 else rewards
    return {
        "rewards": value,
        "scores": value,
        "extra_logs": {name: fmean(row[name] for row in fields) for name in fields[0]},
    }


def response_in(query: str, prompt: str) -> str:
    """What follows the prompt, which may have been cut from the left or respaced by the tokenizer.

    The end of the prompt is looked for from the left. The policy writes only after it, so it cannot move the split.
    """
    if prompt and query.startswith(prompt):
        return query[len(prompt) :]
    query = unicodedata.normalize("NFC", query)
    squeezed = "".join(unicodedata.normalize("NFC", prompt).split())
    size = _ANCHOR_CHARACTERS
    while squeezed and size <= _LONGEST_ANCHOR:
        anchor = squeezed[-size:]
        if squeezed.find(anchor) == len(squeezed) - len(anchor):
            factor, margin = _MOST_GROWTH
            pattern = re.compile(r"\s*".join(map(re.escape, anchor)))
            if found := pattern.search(query, 0, int(len(prompt) * factor) + margin):
                return query[found.end() :]
            break
        size *= 2
    raise ValueError("the query does not begin with its prompt, so the response cannot be told from it")
