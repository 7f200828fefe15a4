import pytest

from armor_async.evaluation.pairs import read_pairs
from armor_async.evaluation.preference import evaluate
from armor_async.methods import METHODS
from armor_async.models.providers import Endpoint
from armor_async.settings import Settings

BOTH = ("--method", "direct", "--method", "armor")


def test_every_published_file_runs(sim, armor, published, read):
    assert "not the paper's nine-set figure" in armor("eval", *published, "--out", "e", "--method", "direct").stdout
    lines = {line["set"]: line for line in read("e/accuracy.jsonl")}
    assert sum(line["pairs"] for line in lines.values()) == 350 + 9 * (129 + 228) + 238
    assert not any(line["errors"] for line in lines.values())
    assert sim.stats()["billed_by_role"]["initializer"] == read("e/eval.json")["queries"]


def test_every_method_runs(sim, armor, pairs, read):
    methods = [word for name in METHODS for word in ("--method", name)]
    assert armor("eval", pairs, "--out", "e", "--sample", 2, "--by-round", *methods).returncode == 0
    assert [(line["method"], line["pairs"]) for line in read("e/accuracy.jsonl")] == [(name, 2) for name in METHODS]


def test_methods_share_a_draft_and_each_is_charged_for_it(sim, armor, pairs, read):
    assert armor("eval", pairs, "--out", "e", *BOTH, "--by-round").returncode == 0
    stats, (direct, evolved) = sim.stats(), read("e/eval.json")["methods"]
    assert (stats["billed_by_role"]["initializer"], stats["paid_twice"]) == (12, 0)
    assert direct["generation"]["calls"] == 12 == 12 * evolved["rounds"][0]["calls"]
    assert evolved["rounds"][0]["macro"] == direct["macro"]
    assert evolved["rounds"][-1]["macro"] == evolved["macro"]
    drafts = [row["initial_criteria"] for row in read("e/rubrics/armor.jsonl")]
    assert drafts == [row["criteria"] for row in read("e/rubrics/direct.jsonl")]

    sim.reset()
    armor("eval", pairs, "--out", "alone", "--method", "armor")
    assert evolved["generation"]["calls"] + evolved["grading"]["calls"] == sim.stats()["billed_calls"]


def test_adding_a_method_or_queries_pays_only_for_what_is_new(sim, armor, pairs, read):
    armor("eval", pairs, "--out", "e", "--method", "direct", "--sample", 5)
    armor("eval", pairs, "--out", "e", *BOTH)
    first, paid = read("e/eval.json"), sim.stats()["billed_calls"]
    armor("eval", pairs, "--out", "e", *BOTH)
    assert (sim.stats()["billed_calls"], sim.stats()["paid_twice"]) == (paid, 0)
    assert read("e/eval.json")["methods"] == first["methods"]
    assert first["spend"]["cost_usd"] == pytest.approx(sim.stats()["dollars"])


def test_the_cap_stops_an_eval_with_partial_results_and_it_resumes(sim, armor, pairs, read):
    assert armor("eval", pairs, "--out", "e", *BOTH, "--max-cost", 0.06).returncode == 4
    assert sim.stats()["dollars"] <= 0.06
    assert not read("e/eval.json")["complete"]
    assert armor("eval", pairs, "--out", "e", *BOTH).returncode == 0
    assert (read("e/eval.json")["complete"], sim.stats()["paid_twice"]) == (True, 0)


def test_errors_are_counted_apart_and_tried_again(sim, armor, pairs, read):
    sim.configure(poison="Worse 3.")
    assert armor("eval", pairs, "--out", "e", "--method", "direct").returncode == 3
    assert [(line["pairs"], line["errors"]) for line in read("e/accuracy.jsonl")] == [(11, 1)]
    assert len(read("e/failures.jsonl")) == 1
    sim.configure(poison=None)
    assert armor("eval", pairs, "--out", "e", "--method", "direct").returncode == 0
    assert [(line["pairs"], line["errors"]) for line in read("e/accuracy.jsonl")] == [(12, 0)]


async def test_no_prompt_tells_which_response_is_which(sim, write, tmp_path, monkeypatch):
    prompts, send = [], Endpoint.send

    def spy(self, call, *others):
        prompts[-1].add((call.role, "".join((call.system, *call.shared, call.rest))))
        return send(self, call, *others)

    monkeypatch.setattr(Endpoint, "send", spy)
    for label in ("A>B", "B>A"):
        prompts.append(set())
        file = write("f.jsonl", [{"question": "Why?", "response_A": "ALPHA", "response_B": "BRAVO", "label": label}])
        await evaluate(read_pairs([file]), [METHODS["armor"], METHODS["guarded"]], tmp_path / label[0], Settings())
    assert prompts[0] == prompts[1]
    seen = {(role, "ALPHA" in text, "BRAVO" in text) for role, text in prompts[0] if "ALPHA" in text or "BRAVO" in text}
    assert seen == {("verifier", True, False), ("verifier", False, True)}


def test_rubrics_from_elsewhere_are_matched_by_their_query(sim, armor, pairs, write, read):
    theirs = write("theirs.jsonl", [{"question": f"Explain topic {n}.", "rubric": ["Is clear."]} for n in range(10)])
    result = armor("eval", pairs, "--out", "e", "--rubrics", theirs)
    assert (result.returncode, "no rubric for 2 queries" in result.stdout) == (3, True)
    assert [(line["method"], line["pairs"], line["errors"]) for line in read("e/accuracy.jsonl")] == [("theirs", 10, 2)]
    assert sim.stats()["billed_by_role"] == {"verifier": 20}

    others = write("others.jsonl", [{"question": "Something else.", "rubric": ["Is clear."]}])
    assert armor("eval", pairs, "--out", "f", "--rubrics", others).returncode == 2


def test_another_verifier_regrades_and_the_folders_compare(sim, armor, pairs, read):
    armor("eval", pairs, "--out", "luna", *BOTH)
    sim.reset()
    sim.configure(seed=5)
    armor("eval", pairs, "--out", "mini", "--rubrics", "luna", "--verifier", "openai:gpt-4.1-mini", "--sample", 8)
    assert set(sim.stats()["billed_by_role"]) == {"verifier"}
    assert armor("compare", "luna", "mini", "--out", "both").returncode == 0
    summary = read("both/eval.json")
    values = {result["method"]: result["macro"]["value"] for result in summary["methods"]}
    assert values.keys() == {"luna/direct", "luna/armor", "mini/armor", "mini/direct"}
    assert len(summary["differences"]) == 6
    for found in summary["differences"]:
        assert found["macro"]["queries"] == 8
        assert found["macro"]["value"] == pytest.approx(values[found["method"]] - values[found["baseline"]])
    assert armor("compare", "luna", "mini", "--out", "luna").returncode == 2
    assert armor("compare", "luna", "nowhere", "--out", "both").returncode == 2
