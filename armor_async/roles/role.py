"""What a role is, and the six of RubricArmor."""

from dataclasses import dataclass
from typing import Annotated, Generic, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from armor_async.settings import RoleKind


class Reply(BaseModel):
    # Strict, so that "no" or 0 is an unreadable reply and not a decision.
    model_config = ConfigDict(strict=True, frozen=True, defer_build=True)


ReplyT = TypeVar("ReplyT", bound=Reply)


@dataclass(frozen=True, eq=False)
class Role(Generic[ReplyT]):
    """`name` names the prompt file and the schema, and `kind` chooses the model.

    `sees` lists the prompt's placeholders: all that the role is shown. `max_tokens` covers reasoning too.
    A role that `answers` the task stands in for a policy, and never sees a known answer.
    One that `replaces` another refuses to pass over a prompt that the user wrote for that one.
    """

    name: str
    kind: RoleKind
    reply: type[ReplyT]
    sees: tuple[str, ...]
    max_tokens: int
    answers: bool = False
    replaces: str = ""

    @property
    def is_asked(self) -> bool:
        """If not, it is only a text that users can replace and a folder keeps."""
        return self.max_tokens > 0

    @property
    def sees_reference(self) -> bool:
        return not self.answers and self.kind not in ("attacker", "verifier")


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("must not be blank")
    return text


def _without_blanks(texts: list[str]) -> list[str]:
    if kept := [text.strip() for text in texts if text.strip()]:
        return kept
    raise ValueError("must not be blank")


Text = Annotated[str, AfterValidator(_not_blank)]
Texts = Annotated[list[str], Field(min_length=1), AfterValidator(_without_blanks)]
# Anthropic may return an enum's value in another letter case.
_Upper = BeforeValidator(lambda value: value.upper() if isinstance(value, str) else value)
_Lower = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)


class Draft(Reply):
    criteria: Texts


class Attack(Reply):
    defect: Text
    response: Text


class PassOrFail(Reply):
    reason: str
    verdict: Annotated[Literal["PASS", "FAIL"], _Upper]

    @property
    def passed(self) -> bool:
        return self.verdict == "PASS"


class Finding(Reply):
    evidence: str
    defect_present: bool
    substantial: bool

    @property
    def confirmed(self) -> bool:
        return self.defect_present and self.substantial


class ProposedEdit(Reply):
    action: Annotated[Literal["add", "replace", "remove"], _Lower]
    number: int | None
    text: str | None


class Repair(Reply):
    diagnosis: str
    edits: list[ProposedEdit]


class Review(Reply):
    reason: str
    approved: bool


_EVIDENCE = ("response", "defect", "finding", "verdicts")

INITIALIZER = Role("initializer", "initializer", Draft, ("task",), 3000)
ATTACKER = Role("attacker", "attacker", Attack, ("task", "rubric", "history"), 6000)
VERIFIER = Role("verifier", "verifier", PassOrFail, ("task", "response", "criterion"), 800)
JUDGE = Role("judge", "judge", Finding, ("task", "response", "defect"), 2500)
REPAIR = Role("repair", "repair", Repair, ("task", "rubric", *_EVIDENCE), 3000)
REVIEW = Role("review", "review", Review, ("task", "rubric", "revised", *_EVIDENCE), 2500)
