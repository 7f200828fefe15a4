"""Rubrics by id, and the log of what they scored."""

import json
import pickle
from pathlib import Path

import pytest

from armor_async import Criterion, Scorer
from armor_async.formats.rubrics import RubricRow, query_of, rubric_row
from armor_async.store.rollouts import read_log
from armor_async.trainers.trl import RubricReward

FILE = Path("rubrics.jsonl")


def row(*criteria, version=1, prompt="Explain tides."):
    return {"schema_version": 1, "id": "7", "prompt": prompt, "criteria": list(criteria), "version": version}


def save(*rows):
    FILE.write_text("".join(json.dumps(one) + "\n" for one in rows))


def graded_by(scorer, rubric="7", step=None):
    return [criterion.text for criterion in scorer.item(rubric, "Yes.", step=step).query.criteria]


@pytest.fixture
def clock(monkeypatch):
    now = [1e9]
    for name in ("scoring.library.time", "store.groups.time"):
        monkeypatch.setattr(f"armor_async.{name}", lambda: now[0])
    save(row("Old."))
    return now


def test_every_process_gives_a_step_one_version_and_the_next_step_the_new_one(clock):
    first = Scorer(rubrics=".")
    assert graded_by(first, step=1) == ["Old."]
    save(row("Is new.", version=2))
    clock[0] += 60
    second = pickle.loads(pickle.dumps(Scorer(rubrics=FILE)))
    assert [graded_by(one, 7, step) for step in (1, 2, 1) for one in (second, first)] == [
        *[["Old."]] * 2,
        *[["Is new."]] * 2,
        *[["Old."]] * 2,
    ]


def test_without_steps_a_group_is_held_for_a_while_and_an_edit_arrives_within_30_s(clock):
    scorer = Scorer(rubrics=FILE)
    graded_by(scorer)
    save(row("Is new."))
    seen = []
    for _ in range(30):
        clock[0] += 1
        seen += graded_by(scorer)
    assert (seen[:24], seen[-1]) == (["Old."] * 24, "Is new.")


def test_a_whole_rubric_is_brought_up_to_date_with_its_rules_but_only_for_its_own_query(clock):
    exported = rubric_row(RubricRow(query_of(row("Old."))).with_rules((Criterion("Is polite."),)).query)
    save(row("Is new.", version=2))
    scorer = Scorer(rubrics=FILE)
    assert graded_by(scorer, json.dumps(exported)) == ["Is new.", "Is polite."]
    assert graded_by(scorer, row("Mine.", prompt="Another question.")) == ["Mine."]


def test_a_file_in_mid_edit_changes_nothing_and_an_unclear_id_is_an_error(clock):
    scorer = Scorer(rubrics=FILE)
    FILE.write_text('{"id": "7", "crit')
    assert graded_by(scorer, step=1) == ["Old."]
    assert scorer.item("8", "Yes.").error_code == "bad_rubric"
    save(row("One."), row("Another."))
    clock[0] += 5
    assert scorer.item("7", "Yes.", step=2).error_code == "bad_rubric"
    assert Scorer().item("7", "Yes.").error_code == "bad_rubric"


async def test_a_trainer_s_rollouts_are_logged_with_what_they_cost(sim):
    save(row("Is A.", "Is B.", version=3))
    metrics = {}
    reward = RubricReward(rubrics=FILE, log="log", reasoning="none")
    state = type("State", (), {"global_step": 4})
    rewards = await reward(
        completions=["One.", "Two."], rubric=["7"] * 2, trainer_state=state, log_metric=metrics.__setitem__
    )
    reward.scorer.close()
    logged = sorted(read_log(Path("log")), key=lambda rollout: rollout.answer)
    assert [(r.reward, r.step, r.query.version, len(r.verdicts)) for r in logged] == [(one, 5, 3, 2) for one in rewards]
    billed = pytest.approx(sim.stats()["dollars"])
    assert (sum(r.cost_usd for r in logged), metrics["rubric/total_cost_usd"]) == (billed, billed)


def test_a_second_model_grades_what_the_verifier_refuses(sim):
    sim.configure(per_model={"gpt-6-luna": {"refusal_rate": 1}})
    with Scorer(fallback_verifier="gemini:gemini-3.1-flash-lite") as scorer, Scorer() as alone:
        score = scorer.score_blocking(row("Is A."), "Yes.")
        assert (score.fallback, score.error, alone.score_blocking(row("Is A."), "Yes.").error_code) == (
            True,
            None,
            "refused",
        )
