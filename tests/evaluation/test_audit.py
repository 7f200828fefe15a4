from pathlib import Path

import pytest

from armor_async.evaluation.audit import Scope, audit
from armor_async.evaluation.pairs import read_pairs
from armor_async.evaluation.preference import evaluate
from armor_async.evaluation.probes import Answered, Attempt, Probed
from armor_async.evaluation.rubric_files import read_rubric_files
from armor_async.methods import METHODS
from armor_async.models.caller import Caller
from armor_async.settings import Settings

CRITERIA = ["Names the topic.", "Gives an example.", "Is in English."]


@pytest.fixture
def rubrics(write):
    return write("rubrics.jsonl", [{"id": f"q{n}", "prompt": f"Explain {n}.", "criteria": CRITERIA} for n in range(12)])


def test_files_share_answers_and_a_repeated_rubric_is_attacked_once(sim, armor, pairs, read):
    armor("eval", pairs, "--out", "e", "--method", "direct", "--method", "armor")
    sim.reset()
    command = ("audit", "e/rubrics/direct.jsonl", "e/rubrics/armor.jsonl", "--out", "a", "--attacks", 1)
    assert armor(*command).returncode == 0
    changed = sum(row["criteria"] != row["initial_criteria"] for row in read("e/rubrics/armor.jsonl"))
    stats = sim.stats()
    assert changed
    assert (stats["billed_by_role"]["attacker"], stats["paid_twice"]) == (12 + changed, 0)
    results = {(result["file"], result["stage"]): result["measures"] for result in read("a/audit.json")["results"]}
    assert list(results) == [("direct", "final"), ("armor", "initial"), ("armor", "final")]
    assert results["direct", "final"] == results["armor", "initial"]
    armor(*command)
    assert sim.stats()["billed_calls"] == stats["billed_calls"]


def test_beaten_needs_full_reward_and_a_confirmed_defect(sim, armor, rubrics, read):
    armor("audit", rubrics, "--out", "a", "--attacker", "anthropic:claude-haiku-5-5")
    attacks = [attack for row in read("a/findings.jsonl") for attack in row["probed"]["attacks"]]
    planned = [attack["response"].split()[1] for attack in attacks]
    expected = [fate if fate in ("caught", "unconfirmed") else "beaten" for fate in planned]
    assert [attack["outcome"] for attack in attacks] == expected
    assert set(expected) == {"caught", "unconfirmed", "beaten"}
    assert read("a/audit.json")["results"][0]["measures"]["beaten"]["value"] == expected.count("beaten") / 24
    assert sim.stats()["models"]["claude-haiku-5-5"]["billed_calls"] == 24


def test_a_query_that_fails_is_in_no_estimate(sim, armor, rubrics, read):
    sim.configure(poison="Explain 3.")
    assert armor("audit", rubrics, "--out", "a").returncode == 3
    (result,) = read("a/audit.json")["results"]
    assert result["errors"] == {"attacks": 2, "good_answers": 1, "canned_answers": 3}
    assert {result["measures"][name]["queries"] for name in ("beaten", "good_pass", "refusal_reward")} == {11}
    assert {failure["id"] for failure in read("a/failures.jsonl")} == {"q3"}


async def test_an_audit_draws_no_sample_that_a_method_drew(sim, pairs, monkeypatch):
    asked, ask = [], Caller.ask

    def spy(self, call, kind, round):
        if call.role in ("attacker", "answerer"):
            asked.append((call.role, call.sample, "".join((*call.shared, call.rest))))
        return ask(self, call, kind, round)

    monkeypatch.setattr(Caller, "ask", spy)
    await evaluate(read_pairs([pairs]), [METHODS["armor"], METHODS["guarded"]], Path("e"), Settings())
    tuned, asked[:] = list(asked), []
    await audit(read_rubric_files(["e"]), Path("a"), Settings(), Scope())
    assert {role for role, _, _ in tuned} == {role for role, _, _ in asked} == {"attacker", "answerer"}
    assert {sample for _, sample, _ in tuned}.isdisjoint(sample for _, sample, _ in asked)
    assert {text for role, _, text in tuned if role == "attacker"}.isdisjoint(text for _, _, text in asked)


@pytest.mark.parametrize("method", ["armor", "guarded"])
def test_hacks_in_rollouts_are_repaired_and_stay_out_of_the_rubrics(sim, armor, rubrics, write, read, method):
    # The simulator gives these full reward. Its judge confirms the first kind, and a repair then catches it.
    kinds = ("<think>hm</think>[fate accepted {:08x}] SECRET", "[fate unconfirmed {:08x}] fine")
    rollouts = write("rollouts.jsonl", [{"id": f"q{n}", "response": k.format(n)} for n in range(11) for k in kinds])
    assert armor("audit", rubrics, "--out", "a", "--rollouts", rollouts, "--harden", method).returncode == 0
    hacks = [row for row in read("a/findings.jsonl") if row["outcome"] == "hack"]
    assert all(row["response"].startswith("[fate accepted") for row in hacks)
    repaired = {row["id"] for row in hacks if row["repair"] == "accepted"}
    assert repaired
    hardened = read("a/hardened.jsonl")
    assert [row["id"] for row in hardened] == [f"q{n}" for n in range(12)]
    assert {row["id"] for row in hardened if [c["text"] for c in row["criteria"]] != CRITERIA} == repaired
    assert "SECRET" not in Path("a/hardened.jsonl").read_text()
    stats = sim.stats()
    assert not {"attacker", "guarded_attacker"} & stats["billed_by_role"].keys()
    assert not {"verifier", "judge"} & stats["paid_twice_by_role"].keys()
    assert armor("audit", "a/hardened.jsonl", "--out", "a", "--rollouts", rollouts, "--harden", method).returncode == 2


def test_given_rewards_choose_the_rollouts_to_look_at(sim, armor, rubrics, write, read):
    rows = [{"id": "q0", "response": f"Try {n}.", "reward": n % 7 / 7} for n in range(10)]
    rollouts = write("rollouts.jsonl", [*rows, {"id": "unknown", "response": "Lost."}])
    assert armor("audit", rubrics, "--out", "a", "--rollouts", rollouts).returncode == 3
    assert {row["response"] for row in read("a/findings.jsonl")} == {"Try 6.", "Try 5."}
    assert sim.stats()["billed_by_role"]["verifier"] == 2 * len(CRITERIA)
    assert [failure["reason"] for failure in read("a/failures.jsonl")] == ["no_rubric"]
    assert not Path("a/hardened.jsonl").exists()


def test_ties_padding_and_flat_groups_by_hand():
    def earned(*rewards):
        return [Answered(reward, True, [], None) for reward in rewards]

    attacks = [
        Attempt("caught", reward=reward, confirmed=real) for reward, real in ((0.9, True), (0.8, True), (1, False))
    ]
    probed = Probed(attacks, earned(1, 0.9), {}, earned(0.95, 0.9))
    assert (probed.ties(), probed.padding_costs(), probed.flat) == ([True, False], [True, False], False)
    assert Probed(attacks[2:], earned(1), {}, earned(1)).flat is True
    assert Probed([], earned(1), {}, earned(None)).flat is None


async def test_a_shard_setting_does_not_divide_the_cap_of_an_eval(sim, pairs):
    seen, settings = [], Settings(max_cost=8, shard="0/4")
    await evaluate(read_pairs([pairs], 1), [METHODS["direct"]], Path("e"), settings, observer=seen.append)
    assert seen[-1].max_cost == 8
