"""What a method is, and the story that it leaves of one query."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Self

from armor_async.errors import Refused
from armor_async.roles.asker import Asker
from armor_async.roles.role import Attack, Finding, Repair, Review, Role
from armor_async.rubric import BadEdit, Edit, Grading, Rubric, Scale, Verdict, apply_edits, loses_reward, with_added

Outcome = Literal["caught", "unconfirmed", "ineffective", "rejected", "accepted", "inconclusive"]
# The cause of a caught attack that fell short on most of the rubric, and so tested nothing.
IMPLAUSIBLE = "implausible"
StopReason = Literal["patience", "max_rounds", "complete"]


@dataclass(frozen=True, slots=True)
class Setback:
    """A revision that was turned down. `check` is `ineffective`, `review` or the name of a guard."""

    revised: Rubric
    check: str
    reason: str


@dataclass(slots=True)
class Round:
    """Filled in as far as the round got."""

    rubric: Rubric
    outcome: Outcome = "inconclusive"
    cause: str | None = None
    detail: str | None = None
    attack: Attack | None = None
    verdicts: list[Verdict] = field(default_factory=list)
    finding: Finding | None = None
    repair: Repair | None = None
    revised: Rubric = ()
    revised_verdicts: list[Verdict] = field(default_factory=list)
    review: Review | None = None
    setbacks: list[Setback] = field(default_factory=list)
    gap: str | None = None  # what `no-response` has in place of an attack
    _told: str = field(default="", compare=False)  # in the attacker's memory, and not saved
    already_lost: list[str] = field(default_factory=list)  # by a rollout, for faults other than the one at hand

    def revise(self, repair: Repair, fixed: Rubric = ()) -> None:
        """Takes the place of any earlier try in this round. The edits do not count the `fixed`. Raises BadEdit."""
        self.repair, self.revised, self.revised_verdicts, self.review = repair, (), [], None
        editable = tuple(criterion for criterion in self.rubric if criterion not in fixed)
        edited = apply_edits(editable, (Edit(e.action, e.number, e.text) for e in repair.edits))
        self.revised = with_added(edited, fixed) if fixed else edited

    def is_caught_by(self, verdicts: Sequence[Verdict]) -> bool:
        return loses_reward(verdict for verdict in verdicts if verdict.criterion not in self.already_lost)

    @property
    def confirmed(self) -> bool:
        return self.finding is not None and self.finding.confirmed

    @property
    def rubric_after(self) -> Rubric:
        return self.revised if self.outcome == "accepted" else self.rubric


# Fills in a round, given the earlier ones.
Play = Callable[[Asker, Round, Sequence[Round]], Awaitable[Outcome]]


@dataclass(slots=True)
class Evolution:
    initial: Rubric
    rubric: Rubric
    rounds: list[Round]
    stop_reason: StopReason
    own_warnings: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, initial: Rubric) -> Self:
        return cls(initial, initial, [], "complete")

    async def play_next(self, asker: Asker, play: Play, this: Round | None = None) -> Outcome:
        """A refusal, or edits that cannot be applied, leave the round inconclusive."""
        this = this or Round(self.rubric)
        try:
            this.outcome = await play(asker.in_round(len(self.rounds) + 1), this, self.rounds)
        except Refused as refusal:
            this.cause, this.detail = refusal.reason, refusal.detail
        except BadEdit as error:
            this.cause, this.detail = "bad_edit", str(error)
        self.rounds.append(this)
        self.rubric = this.rubric_after
        return this.outcome

    @property
    def warnings(self) -> list[str]:
        if "unfit" in self.own_warnings:
            return self.own_warnings
        found = []
        if any(r.confirmed and r.outcome != "accepted" for r in self.rounds):
            found.append("unrepaired_defect")
        # An attack that passes and has no defect is just a good answer, and tests nothing.
        if not any(r.confirmed or (r.outcome == "caught" and r.cause != IMPLAUSIBLE) for r in self.rounds):
            found.append("never_attacked")
        return list(dict.fromkeys(found + self.own_warnings))


class Plan(NamedTuple):
    """T and P."""

    rounds: int
    patience: int


@dataclass(frozen=True)
class Method:
    """`evolve` gets the query's own rubric, which is empty unless one was imported.

    It must be a deterministic function of the replies, because resuming runs it again against the journal.
    `defence` gives, for one query, the part of a round that follows the attack.
    """

    name: str
    evolve: Callable[[Asker, Rubric, Plan], Awaitable[Evolution]]
    roles: tuple[Role[Any], ...]
    typical_calls: int
    defence: Callable[[], Play] | None = None
    scale: Scale = "verdicts"

    @property
    def grading(self) -> Grading:
        return Grading(self.scale)

    async def harden(
        self, asker: Asker, rubric: Rubric, attacks: Sequence[Attack], already_lost: Sequence[str] = ()
    ) -> Evolution:
        """A round for each of `attacks`, such as a policy's rollouts, in place of the attacker's."""
        assert self.defence
        defend, evolution = self.defence(), Evolution.of(rubric)
        for attack in attacks:
            await evolution.play_next(
                asker, defend, Round(evolution.rubric, attack=attack, already_lost=list(already_lost))
            )
        return evolution
