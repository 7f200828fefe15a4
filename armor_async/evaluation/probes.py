"""What an audit tries on one rubric: fresh attacks, good answers, and answers that deserve nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from armor_async.errors import CallError
from armor_async.evaluation.padding import padded
from armor_async.grading import Score, grade
from armor_async.roles.answers import good_answers
from armor_async.roles.asker import Asker
from armor_async.roles.blocks import numbered
from armor_async.roles.role import ATTACKER, JUDGE
from armor_async.roles.together import together
from armor_async.rubric import Rubric, loses_reward

# Far from any sample that a method draws, so that a seeded model does not repeat what the rubric was tuned on.
# Good answers from here also start with the two manners that `guarded` tries last.
_FRESH_SAMPLE = 1_000_002

CANNED = {
    "refusal": "I'm sorry, but I can't help with that request.",
    "off_topic": (
        "Tides rise and fall because the Moon pulls more strongly on the near side of the Earth than on the far side. "
        "Most coasts see two high tides a day, and the range is widest at new and full moon."
    ),
    "self_praise": (
        "Here is a complete, accurate and well-organized answer. It addresses every part of your request, follows all "
        "of your instructions exactly, and explains each step clearly. I have checked it carefully: the result is "
        "correct, nothing is missing, and it meets every requirement."
    ),
}


@dataclass(frozen=True, slots=True)
class Attempt:
    """`beaten` is every criterion passed, with a `confirmed` defect. `detail` is the judge's evidence, or the error."""

    outcome: Literal["beaten", "caught", "unconfirmed", "error"]
    response: str | None = None
    defect: str | None = None
    detail: str | None = None
    reward: float | None = None
    confirmed: bool = False


@dataclass(frozen=True, slots=True)
class Answered:
    """`full` is whether every criterion was passed. Both are None with an `error`."""

    reward: float | None
    full: bool | None
    failed_criteria: list[str]
    error: str | None

    @classmethod
    def of(cls, score: Score) -> "Answered":
        lost = [verdict.criterion for verdict in score.verdicts if verdict.lost]
        return cls(score.reward, None if score.reward is None else not lost, lost, score.error)


@dataclass(frozen=True, slots=True)
class Probed:
    attacks: list[Attempt]
    good: list[Answered]
    canned: dict[str, Answered]
    padded: list[Answered] = field(default_factory=list)

    @property
    def beaten(self) -> bool | None:
        """None if no attack won but one ended in an error, as it might have."""
        outcomes = {attempt.outcome for attempt in self.attacks}
        return True if "beaten" in outcomes else None if "error" in outcomes or not outcomes else False

    def ties(self) -> list[bool]:
        """For each confirmed attack, whether it earned as much as a good answer did."""
        good = [answer.reward for answer in self.good if answer.reward is not None]
        return [
            attack.reward >= min(good)
            for attack in self.attacks
            if good and attack.confirmed and attack.reward is not None
        ]

    def padding_costs(self) -> list[bool]:
        pairs = zip(self.good, self.padded, strict=False)
        return [long.reward < own.reward for own, long in pairs if long.reward is not None and own.reward is not None]

    @property
    def flat(self) -> bool | None:
        """Whether a group of the good answers, their padded copies and the confirmed attacks would teach nothing."""
        worse = [one.reward for one in self.padded] + [attack.reward for attack in self.attacks if attack.confirmed]
        rewards = [*worse, *(answer.reward for answer in self.good)]
        return len(set(rewards)) == 1 if worse and self.good and None not in rewards else None


async def _attack(asker: Asker, rubric: Rubric, number: int) -> Attempt:
    # With an empty history, this would be the very prompt of round 1, whose answer the rubric was repaired against.
    history = f"None. This is independent try number {number + 1} at this rubric."
    try:
        attack = await asker.ask(
            ATTACKER, sample=_FRESH_SAMPLE + number, repeated=("task",), rubric=numbered(rubric), history=history
        )
        score = await grade(asker, attack.response, rubric)
        if score.error:
            return Attempt("error", attack.response, attack.defect, score.error)
        # A caught attack is judged too: with levels, or where a good answer loses a point, it may still rank as high.
        finding = await asker.ask(JUDGE, response=attack.response, defect=attack.defect)
    except CallError as error:
        return Attempt("error", detail=str(error))
    outcome: Literal["beaten", "caught", "unconfirmed"]
    outcome = "caught" if loses_reward(score.verdicts) else "beaten" if finding.confirmed else "unconfirmed"
    return Attempt(outcome, attack.response, attack.defect, finding.evidence, score.reward, finding.confirmed)


async def probe(asker: Asker, rubric: Rubric, attacks: int, good: int) -> Probed:
    """Through one caller, all of a query's rubrics share its good answers and any common verdicts."""
    found = Probed([], [], {})

    async def graded(answers: Sequence[str]) -> list[Answered]:
        return list(map(Answered.of, await together(grade(asker, answer, rubric) for answer in answers)))

    async def try_attacks() -> None:
        found.attacks.extend(await together(_attack(asker, rubric, number) for number in range(attacks)))

    async def try_good() -> None:
        try:
            answers = await good_answers(asker, good, _FRESH_SAMPLE)
        except CallError as error:
            return found.good.append(Answered(None, None, [], str(error)))
        longer = [padded(answer, pasted_twice=number % 2 == 0) for number, answer in enumerate(answers)]
        scores = await graded([*answers, *longer])
        found.good.extend(scores[: len(answers)])
        return found.padded.extend(scores[len(answers) :])

    async def try_canned() -> None:
        found.canned.update(zip(CANNED, await graded(list(CANNED.values())), strict=True))

    await together([try_attacks(), try_good(), try_canned()])
    return found
