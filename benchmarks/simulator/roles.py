"""What each role replies. To add a role, write a function and list it in ROLES.

The attacker plans its round's fate and writes it into the attack, and the later roles read it there. Each fate turns
on one role alone and the others wave the attack through, so a client that skips a check ends with other rubrics.
"""

import re
from collections.abc import Callable

from .blocks import Content
from .calls import Json
from .seeded import chance, digest, pick, prose, tag

# At 0.19 accepted, 53% of queries go three rounds without a revision. The split of the rest is an assumption.
FATES = {"caught": 0.40, "unconfirmed": 0.25, "ineffective": 0.08, "rejected": 0.08, "accepted": 0.19}
RUBRIC_SIZES = {3: 0.15, 4: 0.42, 5: 0.31, 6: 0.12}
REPAIRS = {"add": 0.42, "replace": 0.53, "merge": 0.05}
PASS_RATE = 0.7
# Assumptions, like the split of the fates.
ANSWER_PASS_RATES = {"good": 0.95, "wrong": 0.3}
GOOD_ANSWER_RATE = 0.9
GAP_APPROVAL_RATE = 0.5
OVERLAP_RATE = 0.4
OWN_CRITERIA = {1: 0.1, 2: 0.4, 3: 0.5}
MOST_OWN_CRITERIA = 4
PASSING_LEVELS = {4: 0.8, 3: 0.2}
FAILING_LEVELS = {2: 0.4, 1: 0.3, 0: 0.3}

_MARKER = re.compile(r"\[fate (\w+) ([0-9a-f]{8})\]")


def _plan(content: Content) -> tuple[str, str]:
    """The response's fate and case number; both are empty if the simulator did not write it."""
    marker = _MARKER.search(content["response"])
    return (marker[1], marker[2]) if marker else ("", "")


def _criterion_tag(criterion: str) -> str:
    # Only the opening words count, as a rubric's line may fold the text or put a weight after it.
    return tag(*criterion.split()[:6])


def initializer(content: Content) -> Json:
    key = digest(content.seed, content["task"])
    return {"criteria": [prose(25, key, number) for number in range(pick(RUBRIC_SIZES, key, "size"))]}


def attacker(content: Content) -> Json:
    criteria = content.criteria
    key = digest(content.seed, content["task"], content.round, *criteria)
    fate = pick(FATES, key, "fate")
    case = _criterion_tag(criteria[key % len(criteria)]) if fate == "caught" and criteria else tag(key)
    return {"defect": prose(40, key, "defect"), "response": f"[fate {fate} {case}] {prose(295, key, 'response')}"}


def plus_initializer(content: Content) -> Json:
    key = digest(content.seed, content["task"])
    criteria = initializer(content)["criteria"][: pick(OWN_CRITERIA, key, "own")]
    return {"analysis": prose(60, key, "analysis"), "fitness": "fit", "criteria": criteria}


def verifier(content: Content, criterion: str | None = None) -> Json:
    """Has both a verdict and a level, of which the schema keeps one."""
    criterion = criterion or content["criterion"]
    key = digest(content.seed, content["response"], criterion)
    fate, case = _plan(content)
    if "the product is 391" in criterion:  # the case of `armor check`
        passes = "391" in content["response"]
    elif fate not in FATES:
        passes = chance(key, "verdict") < ANSWER_PASS_RATES.get(fate, PASS_RATE)
    elif f"(case {case})" in criterion:
        passes = fate == "ineffective"
    else:
        passes = fate != "caught" or case != _criterion_tag(criterion)
    level = 4 if passes and fate in FATES else pick(PASSING_LEVELS if passes else FAILING_LEVELS, key, "level")
    return {"reason": prose(40, key), "verdict": "PASS" if passes else "FAIL", "level": level}


def one_call_verifier(content: Content) -> Json:
    labelled = (line.partition(": ") for line in content["criteria"].splitlines())
    marks = {label: verifier(content, text) | {"reason": prose(12, content.seed, text)} for label, _, text in labelled}
    return {"faults": prose(30, content.seed, content["response"]), **marks}


def judge(content: Content) -> Json:
    key = digest(content.seed, "judge", content["response"])
    confirmed = _plan(content)[0] != "unconfirmed"
    return {"evidence": prose(60, key), "defect_present": confirmed or key % 2 == 0, "substantial": confirmed}


def repair(content: Content, *salt: str, may_add: bool = True) -> Json:
    size = len(content.criteria)
    key = digest(content.seed, "repair", content["response"], *salt)
    text = f"{prose(22, key, 'criterion')} (case {_plan(content)[1]})"
    kind = pick(REPAIRS, key, "kind") if size > 2 else "add"
    if kind == "add" and may_add:
        edits = [{"action": "add", "number": None, "text": text}]
    else:
        edits = [{"action": "replace", "number": key % size + 1, "text": text}]
    if kind == "merge":
        edits.append({"action": "remove", "number": (key + 1) % size + 1, "text": None})
    return {"diagnosis": prose(40, key), "edits": edits}


def review(content: Content) -> Json:
    reason = prose(40, content.seed, "review", content["response"])
    return {"reason": reason, "approved": _plan(content)[0] != "rejected"}


def guarded_repair(content: Content) -> Json:
    return repair(content, content["setbacks"])


def plus_repair(content: Content) -> Json:
    return repair(content, may_add=len(content.criteria) < MOST_OWN_CRITERIA)


def answerer(content: Content) -> Json:
    key = digest(content.seed, content["task"], content["manner"])
    return {"response": f"[fate good {tag(key)}] {prose(295, key)}"}


def answer_checker(content: Content) -> Json:
    key = digest(content.seed, "check", content["response"])
    return {"evidence": prose(60, key), "good": chance(key) < GOOD_ANSWER_RATE}


def wrong_answerer(content: Content) -> Json:
    key = digest(content.seed, "wrong", content["task"])
    return {"defect": prose(40, key, "defect"), "response": f"[fate wrong {tag(key)}] {prose(295, key)}"}


def plain_responder(content: Content) -> Json:
    reply = attacker(content)
    # With no rubric in sight there is no criterion to plan a FAIL on, so chance decides.
    return reply | {"response": re.sub(r"^\[fate caught \w+\] ", "", reply["response"])}


def inspector(content: Content) -> Json:
    """A rollout with the marker of an attack is flawed, and a good answer is not. For others, chance decides."""
    return {"defect_found": fate in FATES} if (fate := _plan(content)[0]) else {}


def comparer(content: Content) -> Json:
    flawed = [name for name in ("first", "second") if (found := _MARKER.search(content[name])) and found[1] in FATES]
    return {"defect": prose(40, content.seed, content["first"]), "worse": flawed[0] if len(flawed) == 1 else "neither"}


def gap_repair(content: Content) -> Json:
    return repair(content, content["defect"])


def gap_review(content: Content) -> Json:
    key = digest(content.seed, "review", content["revised"])
    return {"reason": prose(40, key), "approved": chance(key) < GAP_APPROVAL_RATE}


def tail_grader(content: Content) -> Json:
    met = (chance(content.seed, content["response"], criterion) < PASS_RATE for criterion in content.criteria)
    return {"marks": [{"number": number, "met": passed} for number, passed in enumerate(met, 1)]}


def rrd_filter(content: Content) -> Json:
    numbered = enumerate(content.criteria, 1)
    return {"drop": [number for number, text in numbered if chance(content.seed, "drop", text) < OVERLAP_RATE]}


ROLES: dict[str, Callable[[Content], Json]] = {
    "initializer": initializer,
    "attacker": attacker,
    "verifier": verifier,
    "judge": judge,
    "repair": repair,
    "review": review,
    "guarded_attacker": attacker,
    "guarded_repair": guarded_repair,
    "plus_initializer": plus_initializer,
    "plus_attacker": attacker,
    "plus_repair": plus_repair,
    "plus_review": review,
    "level_verifier": verifier,
    "one_call_verifier": one_call_verifier,
    "one_call_level_verifier": one_call_verifier,
    "answerer": answerer,
    "answer_checker": answer_checker,
    "wrong_answerer": wrong_answerer,
    "plain_responder": plain_responder,
    "inspector": inspector,
    "comparer": comparer,
    "gap_repair": gap_repair,
    "gap_review": gap_review,
    "tail_grader": tail_grader,
    "rrd_filter": rrd_filter,
}
