"""Verdicts on one response, each paid for once."""

from armor_async.errors import Refused
from armor_async.roles.asker import Asker
from armor_async.rubric import Rubric, Verdict, loses_reward

# What the verifier has said of one response, by criterion text.
Known = dict[str, Verdict | Refused]


def recall(rubric: Rubric, known: Known) -> list[Verdict | None]:
    return [reply if isinstance(reply := known.get(criterion.text), Verdict) else None for criterion in rubric]


async def verify(asker: Asker, response: str, rubric: Rubric, known: Known) -> list[Verdict | None]:
    """Verdicts in criterion order. New ones are added to `known`. A lost point outranks a sibling's refusal."""
    fresh = [criterion for criterion in rubric if criterion.text not in known]
    known.update(zip((criterion.text for criterion in fresh), await asker.verify(response, fresh), strict=True))
    verdicts = recall(rubric, known)
    if not loses_reward(rubric, verdicts):
        _raise_any_refusal(rubric, known)
    return verdicts


async def passes(asker: Asker, response: str, rubric: Rubric, known: Known) -> list[bool]:
    """For a score, which needs every verdict: any refusal is raised."""
    verdicts = await verify(asker, response, rubric, known)
    _raise_any_refusal(rubric, known)
    return [verdict.passed for verdict in verdicts if verdict]


def _raise_any_refusal(rubric: Rubric, known: Known) -> None:
    for criterion in rubric:
        if isinstance(reply := known[criterion.text], Refused):
            raise reply
