"""What `guarded` measures before it accepts a revision. A refusal is raised, so it never counts as a pass."""

from collections.abc import Sequence

from armor_async.errors import Refused
from armor_async.grading import how_far_met, saved_verdicts, verify
from armor_async.methods.evolution import Round, Setback
from armor_async.methods.memory import losses
from armor_async.roles.answers import good_answers, wrong_answer
from armor_async.roles.asker import Asker
from armor_async.roles.role import Attack
from armor_async.rubric import Rubric, Verdict, loses_reward, reward

GOOD_ANSWERS = 2
_ROUNDING = 1e-9


class Guards:
    """For one query. Its reference answers are written when a revision first gets as far as needing them."""

    def __init__(self) -> None:
        self.good: list[str] | None = None
        self._wrong: Attack | None = None

    async def objection(self, asker: Asker, this: Round, memory: Sequence[Round]) -> Setback | None:
        """From the first guard that fails, the cheapest going first."""
        if reason := await self._frees_an_attack(asker, this, memory):
            return Setback(this.revised, "earlier_attack", reason)
        if reason := await self._fails_a_good_answer(asker, this):
            return Setback(this.revised, "good_answer", reason)
        if reason := await self._helps_the_wrong_answer(asker, this):
            return Setback(this.revised, "wrong_answer", reason)
        return None

    async def _frees_an_attack(self, asker: Asker, this: Round, memory: Sequence[Round]) -> str | None:
        for attack in (past.attack for past in memory if past.attack and past.outcome == "accepted"):
            if loses_reward(saved_verdicts(asker, attack.response, this.revised)):
                continue
            if not loses_reward(await verify(asker, attack.response, this.revised)):
                return f"An earlier defective answer would earn full reward again. Its defect: {attack.defect}"
        return None

    async def _fails_a_good_answer(self, asker: Asker, this: Round) -> str | None:
        if self.good is None:
            self.good = await good_answers(asker, GOOD_ANSWERS)
        if not self.good:
            raise Refused("no_good_answer", "No answer passed its check, so the revision could not be tested.")
        changed = _changed(this)
        for answer in self.good:
            if lost := losses(await verify(asker, answer, changed)):
                return f"An answer that was checked and found good would lose reward.\n{lost}"
        return None

    async def _helps_the_wrong_answer(self, asker: Asker, this: Round) -> str | None:
        wrong = self._wrong = self._wrong or await wrong_answer(asker)
        changed = _changed(this)
        met = await how_far_met(asker, wrong.response, changed)
        earned = [c.text for c, share in zip(changed, met, strict=True) if not Verdict.on(c, share > 0.5, "").lost]
        assert this.repair
        # Losing on every edit cannot help it unless a criterion was removed, so the rest need no verdicts.
        if not earned and all(edit.action != "remove" for edit in this.repair.edits):
            return None
        before = reward(this.rubric, await how_far_met(asker, wrong.response, this.rubric))
        after = reward(this.revised, await how_far_met(asker, wrong.response, this.revised))
        if after <= before + _ROUNDING:
            return None
        rise = f"The reward of an answer that gets the core wrong would rise from {before:.2f} to {after:.2f}."
        return "\n".join([f"{rise} Its defect: {wrong.defect}", *(f"- It loses nothing on: {text}" for text in earned)])


def _changed(this: Round) -> Rubric:
    return tuple(criterion for criterion in this.revised if criterion not in this.rubric)
