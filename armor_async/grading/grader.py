"""From an answer and a rubric to verdicts. Each is filed by content, so it is paid for once, whoever asks."""

from collections.abc import Sequence

from pydantic import BaseModel

from armor_async.errors import CallError, Refused
from armor_async.grading.questions import Level, Mark, Question, questions
from armor_async.grading.score import Score
from armor_async.roles.asker import Asker
from armor_async.rubric import Criterion, Rubric, Verdict, loses_reward

_Replies = Sequence[BaseModel | CallError | None]


async def grade(asker: Asker, answer: str, rubric: Rubric, *, warm_cache: bool = True) -> Score:
    """`answer` is graded as it is; `answer_of` takes one from a policy's output. Raises only Stop.

    `warm_cache` trades time for money: where the provider caches a long prefix, one call goes first.
    """
    if not answer or answer.isspace():
        return Score.of_empty_answer(rubric)
    asked = questions(asker, answer, rubric, warm_cache=warm_cache)
    calls = [question.call for question in asked]
    replies = await asker.caller.ask_all(calls, "verifier", asker.round)
    # The second model grades all of the answer, so that a reward never mixes two models' standards.
    fallback = asker.caller.has("fallback_verifier") and any(isinstance(reply, Refused) for reply in replies)
    if fallback:
        replies = await asker.caller.ask_all(calls, "fallback_verifier", asker.round)
    return Score.of(rubric, _verdicts(rubric, asked, replies), answer, fallback=fallback)


async def verify(asker: Asker, response: str, rubric: Rubric, *, whole: bool = False) -> list[Verdict]:
    """For a method. Errors are raised, except that a lost criterion outranks a sibling's refusal unless `whole`."""
    asked = questions(asker, response, rubric)
    replies = await asker.caller.ask_all([question.call for question in asked], "verifier", asker.round)
    verdicts = _verdicts(rubric, asked, replies)
    if asker.watch:
        asker.watch(verdicts)
    if errors := [reply for reply in replies if isinstance(reply, CallError)]:
        gravest = min(errors, key=lambda error: isinstance(error, Refused))
        if whole or not isinstance(gravest, Refused) or not loses_reward(verdicts):
            raise gravest.again()
    return verdicts


async def how_far_met(asker: Asker, response: str, rubric: Rubric) -> list[float]:
    return [verdict.met for verdict in await verify(asker, response, rubric, whole=True)]


def saved_verdicts(asker: Asker, answer: str, rubric: Rubric) -> list[Verdict]:
    """Makes no call, so the criteria that have not been asked about have no verdict."""
    asked = questions(asker, answer, rubric)
    return _verdicts(rubric, asked, [asker.caller.saved(question.call, "verifier", asker.round) for question in asked])


def _verdicts(rubric: Rubric, asked: Sequence[Question], replies: _Replies) -> list[Verdict]:
    found: dict[str, Mark | CallError | None] = {}
    for question, reply in zip(asked, replies, strict=True):
        if reply is None or isinstance(reply, CallError):
            found.update(dict.fromkeys(question.texts, reply))
        else:
            found.update(zip(question.texts, question.marks(reply), strict=True))
    return [_verdict(criterion, found[criterion.text]) for criterion in rubric]


def _verdict(criterion: Criterion, mark: Mark | CallError | None) -> Verdict:
    if mark is None or isinstance(mark, CallError):
        return Verdict.on(criterion, None, str(mark or "not asked"))
    return Verdict.on(criterion, mark.passed, mark.reason, mark.level if type(mark) is Level else None)
