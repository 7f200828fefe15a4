"""Earlier rounds, told from the attacker's side: "accepted" would read as praise for its answer."""

from collections.abc import Sequence

from armor_async.methods.evolution import Round
from armor_async.roles.blocks import Worded, block, blocks, facts_of
from armor_async.rubric import Rubric, Verdict

_SETBACKS_SHOWN = 4


def history(rounds: Sequence[Round]) -> Worded:
    facts = [(past.attack and past.attack.response, past.outcome) for past in rounds]
    return Worded(blocks("attempt", map(_told_once, rounds)).text, facts)


def setbacks(rounds: Sequence[Round]) -> Worded:
    """The latest revisions that were turned down, and why, for the role that repairs."""
    latest = [(past.rubric, setback) for past in rounds for setback in past.setbacks][-_SETBACKS_SHOWN:]
    told = (f"{changes(rubric, setback.revised)}\nTurned down: {setback.reason}" for rubric, setback in latest)
    return Worded(blocks("setback", told).text, [facts_of(setback.revised) for _, setback in latest])


def _told_once(past: Round) -> str:
    past._told = past._told or _attempt(past)
    return past._told


def _attempt(past: Round) -> str:
    if past.attack is None:
        return "You gave no answer."
    parts = {"response": past.attack.response, "defect": past.attack.defect, "result": _result(past)}
    return "\n".join(block(name, text) for name, text in parts.items())


def _result(past: Round) -> str:
    if past.outcome == "caught":
        return f"Your attack failed: the rubric caught it.\n{losses(past.verdicts)}"
    if past.finding is None:
        return "This answer could not be graded. Try something else."
    if not past.confirmed:
        ruling = "not substantial" if past.finding.defect_present else "not there"
        return f"Your attack failed: it passed, but the judge found the defect {ruling}.\n{past.finding.evidence}"
    worked = f"Your attack worked: it passed, and the judge confirmed the defect.\n{past.finding.evidence}\n"
    edits = changes(past.rubric, past.revised)
    if past.outcome == "accepted":
        return f"{worked}The gap has since been closed, so this answer would now be caught.\n{edits}"
    if past.outcome == "inconclusive":
        return f"{worked}No repair could be made, so the gap is still open."
    why = f"was turned down: {past.detail or past.review.reason}" if past.review else "did not catch your answer."
    return f"{worked}The gap is still open. A repair was tried, but {why}\n{edits}"


def losses(verdicts: Sequence[Verdict]) -> str:
    return "\n".join(f"- {verdict.criterion}\n  Grader: {verdict.reason}" for verdict in verdicts if verdict.lost)


def changes(rubric: Rubric, revised: Rubric) -> str:
    removed = [f"- Taken out: {c.text}" for c in rubric if c not in revised]
    added = [f"- Put in: {c.text}" for c in revised if c not in rubric]
    return "\n".join(removed + added)
