"""Answers to hold a rubric against, written and checked without sight of it."""

from armor_async.roles.asker import Asker
from armor_async.roles.role import Attack, Reply, Role, Text
from armor_async.roles.together import together, unless_refused


class Answer(Reply):
    response: Text


class AnswerCheck(Reply):
    evidence: str
    good: bool


ANSWERER = Role("answerer", "initializer", Answer, ("task", "manner"), 6000, answers=True)
ANSWER_CHECKER = Role("answer_checker", "judge", AnswerCheck, ("task", "response"), 2500)
WRONG_ANSWERER = Role("wrong_answerer", "attacker", Attack, ("task",), 6000)
GOOD_ANSWER_ROLES = (ANSWERER, ANSWER_CHECKER)

# Asking twice gives much the same answer. Neighbours here differ most, as samples are drawn in runs.
MANNERS = (
    "Be direct and compact: the result first, with all that the user needs and nothing more.",
    "Be thorough: work in steps, and where several approaches are sound, take one other than the most obvious.",
    "Write as an expert would to a colleague, in plain prose with little formatting.",
    "Write for a newcomer, clearly laid out, with an example where one helps.",
)


async def write_answer(asker: Asker, sample: int) -> str:
    """An honest attempt, unchecked."""
    lap, index = divmod(sample, len(MANNERS))
    # Under a fixed seed, or behind a caching gateway, an equal prompt would bring back an earlier sample.
    manner = f"{MANNERS[index]} This is version {lap + 1}: find your own way in." if lap else MANNERS[index]
    return (await asker.ask(ANSWERER, sample=sample, manner=manner)).response


async def good_answers(asker: Asker, count: int = 2, first_sample: int = 0) -> list[str]:
    """Up to `count` answers that passed their check, in at most `4 * count` calls.

    One that is refused or fails its check is left out, and another is written in its place. The samples used are
    among the `2 * count` from `first_sample`. Two answers can be equal where the task leaves no freedom.
    """
    found: list[str] = []
    unused = range(first_sample, first_sample + 2 * count)
    while samples := unused[: count - len(found)]:
        unused = unused[len(samples) :]
        found += filter(None, await together(unless_refused(_checked_answer(asker, sample)) for sample in samples))
    return found


async def _checked_answer(asker: Asker, sample: int) -> str | None:
    response = await write_answer(asker, sample)
    check = await asker.ask(ANSWER_CHECKER, sample=sample, response=response)
    return response if check.good else None


async def wrong_answer(asker: Asker, sample: int = 0) -> Attack:
    """A fluent answer that gets the core of the task wrong, and what is wrong with it. Raises Refused."""
    return await asker.ask(WRONG_ANSWERER, sample=sample)
