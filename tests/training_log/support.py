from itertools import count

from armor_async.query import Message, Query
from armor_async.rubric import Criterion, Verdict
from armor_async.store.rollout_log import RolloutLog
from armor_async.store.rollouts import Repair, Rollout

_numbers = count()


def query(name="q", criteria=2, version=None):
    rubric = tuple(Criterion(f"Makes point {n}.") for n in range(criteria))
    return Query(name, (Message("user", f"Explain {name}."),), rubric, version=version)


def rollout(marks="PF", name="q", *, version=None, answer="An answer.", **fields):
    """`marks` has P or F for each criterion."""
    asked, number = query(name, len(marks), version), next(_numbers)
    verdicts = tuple(
        Verdict(criterion.text, 1, "PASS" if mark == "P" else "FAIL", f"Reason {n}.")
        for n, (criterion, mark) in enumerate(zip(asked.criteria, marks, strict=True))
    )
    given = {"id": f"r{number}", "reward": marks.count("P") / len(marks), "verdicts": verdicts, "cost_usd": 0.25}
    return Rollout(query=asked, answer=answer, **given | {"at": number / 1000} | fields)


def refused(name="q", **fields):
    return rollout("PP", name, **{"reward": None, "verdicts": (), "error": "refused: no"} | fields)


def repair_of(hack, **fields):
    before = hack.query.criteria
    given = {"defect": "It only claims to be right.", "before": before, "after": (*before, Criterion("Shows proof."))}
    given |= {"version_before": 1, "version_after": 2, "reward_after": 2 / 3, "cost_usd": 0.5}
    return Repair(hack.query.id, "accepted", hack, **given | fields)


def write(folder, entries, max_mb=None):
    log = RolloutLog.create(folder, max_mb)
    for entry in entries:
        log.add(entry)
    log.flush()
    return log
