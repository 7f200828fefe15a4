"""RRD (arXiv 2602.05125): split criteria that many answers meet, filter the parts, and whiten the weights."""

from collections.abc import Sequence

from armor_async.errors import Refused
from armor_async.grading import how_far_met
from armor_async.methods.baseline import baseline, listed, sample_answers
from armor_async.methods.evolution import Evolution, Outcome, Round
from armor_async.methods.whitening import whitened_weights
from armor_async.roles.answers import ANSWERER, WRONG_ANSWERER, wrong_answer
from armor_async.roles.asker import Asker
from armor_async.roles.blocks import numbered
from armor_async.roles.role import VERIFIER, Draft, Reply, Role
from armor_async.roles.together import together, unless_refused
from armor_async.rubric import BadEdit, Criterion, Rubric, distinct

SAMPLES = 8
COARSE_ABOVE = 2
MOST_REJECTIONS = 15
# The source has no such limits, and so no bound on its calls.
MOST_ROUNDS = 3
MOST_PROPOSED = 10
MOST_SPLITS = 6
MOST_PARTS = 3


class Parts(Reply):
    criteria: list[str]


class Overlaps(Reply):
    reason: str
    drop: list[int]


PROPOSER = Role("rrd_proposer", "initializer", Draft, ("task", "answers"), 3000)
SPLITTER = Role("rrd_splitter", "repair", Parts, ("task", "answers", "criterion"), 3000)
FILTER = Role("rrd_filter", "review", Overlaps, ("task", "rubric"), 3000)


class Decomposition:
    def __init__(self, answers: list[str], weak: str | None) -> None:
        self.rejections = 0
        self._answers = answers
        self._weak = weak
        self._split: set[str] = set()

    async def play(self, asker: Asker, this: Round, memory: Sequence[Round]) -> Outcome:
        parts = await self._split_coarse(asker, this.rubric)
        proposed = distinct((*this.rubric, *parts))
        drop = (await asker.ask(FILTER, rubric=numbered(proposed))).drop
        kept = await self._aligned(asker, tuple(c for number, c in enumerate(proposed, 1) if number not in drop))
        self.rejections += len(proposed) - len(kept)
        if not kept:
            raise BadEdit("no criterion would be left")
        weights = whitened_weights(list((await self._grade(asker, kept)).values()))
        this.revised = tuple(Criterion(c.text, weight) for c, weight in zip(kept, weights, strict=True) if weight)
        return "ineffective" if this.revised == this.rubric else "accepted"

    async def _grade(self, asker: Asker, rubric: Rubric) -> dict[str, list[float]]:
        """Leaves out an answer that the verifier refused."""
        rows = await together(unless_refused(how_far_met(asker, a, rubric)) for a in self._answers)
        if graded := {answer: row for answer, row in zip(self._answers, rows, strict=True) if row is not None}:
            return graded
        raise Refused("too_few_answers", "No sampled answer could be graded.")

    async def _split_coarse(self, asker: Asker, rubric: Rubric) -> list[Criterion]:
        graded = await self._grade(asker, rubric)
        met_by = {c.text: [answer for answer, row in graded.items() if row[i] > 0.5] for i, c in enumerate(rubric)}
        coarse = [text for text in met_by if len(met_by[text]) > COARSE_ABOVE and text not in self._split][:MOST_SPLITS]
        self._split.update(coarse)
        splits = await together(asker.ask(SPLITTER, answers=listed(met_by[text]), criterion=text) for text in coarse)
        return [Criterion(text.strip()) for split in splits for text in split.criteria[:MOST_PARTS]]

    async def _aligned(self, asker: Asker, rubric: Rubric) -> Rubric:
        """Without the criteria that prefer the weak answer to the strong one."""
        if self._weak is None:
            return rubric
        strong = next(iter((await self._grade(asker, rubric)).values()))
        suspects = tuple(c for c, met in zip(rubric, strong, strict=True) if met <= 0.5)
        weak = await how_far_met(asker, self._weak, suspects)
        backwards = {c for c, met in zip(suspects, weak, strict=True) if met > 0.5}
        return tuple(c for c in rubric if c not in backwards)


async def build(asker: Asker) -> Evolution:
    answers = await sample_answers(asker.in_round(1), range(SAMPLES))
    draft = await asker.ask(PROPOSER, answers=listed(answers))
    evolution = Evolution.of(distinct(map(Criterion, draft.criteria))[:MOST_PROPOSED])
    weak = await unless_refused(wrong_answer(asker.in_round(1)))
    if weak is None:
        evolution.own_warnings.append("step_skipped")
    decomposition = Decomposition(answers, weak.response if weak else None)
    while len(evolution.rounds) < MOST_ROUNDS and decomposition.rejections < MOST_REJECTIONS:
        if await evolution.play_next(asker, decomposition.play) != "accepted":
            break
    return evolution


RRD = baseline("rrd", build, (ANSWERER, WRONG_ANSWERER, PROPOSER, VERIFIER, SPLITTER, FILTER), typical_calls=260)
