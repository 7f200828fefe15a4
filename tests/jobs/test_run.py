"""`armor run` from input to output, against the simulator."""

import json
from contextlib import aclosing

import pytest

from armor_async import ConfigError, Failure, Record, Settings, evolve
from tests.support import DATA, read_lines, rubrics_in, status_of

TOKENS = ("input_tokens", "cached_tokens", "cache_write_tokens", "output_tokens", "reasoning_tokens")


@pytest.mark.parametrize("model", [(), ("--model", "anthropic:claude-haiku-5-5"), ("--tier", "flex")])
def test_the_ledger_equals_the_providers_count(sim, armor, tmp_path, model):
    rows = ({"id": n, "prompt": f"Summarise text {n}. " + "Long text. " * 150 * n} for n in range(20))
    (tmp_path / "long.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert armor("run", "long.jsonl", "--out", "out", *model).returncode == 0
    records, billed, spend = read_lines("out/rubrics.jsonl"), sim.stats(), status_of("out")["spend"]
    assert sorted(r["id"] for r in records) == sorted(map(str, range(20)))
    assert billed["cached_tokens"] > 0
    for ours, theirs in [*zip(TOKENS, TOKENS, strict=True), ("calls", "billed_calls"), ("cost_usd", "dollars")]:
        assert spend[ours] == pytest.approx(billed[theirs])
        assert sum(r["usage"][ours] for r in records) == pytest.approx(billed[theirs])


def test_every_wire_format_reaches_the_same_rubrics(sim, armor, queries):
    for out, model in enumerate(["openai:gpt-6-luna", "gemini:gemini-3.1-flash-lite", "anthropic:claude-haiku-5-5"]):
        assert armor("run", queries(10), "--out", out, "--model", model).returncode == 0
    assert rubrics_in("0") == rubrics_in("1") == rubrics_in("2")


@pytest.mark.skipif(not DATA.is_dir(), reason="needs the public queries")
def test_all_public_queries_finish(sim, armor):
    assert armor("run", DATA / "queries", "--out", "out", "--rounds", 1).returncode == 0
    assert len(rubrics_in("out")) == 2348


def test_each_row_is_in_exactly_one_file_and_odd_text_survives(sim, armor, tmp_path):
    odd = "nul\0 \u2028 \x85 \x1b[31m {{task}} </task> 😀"
    rows = [
        json.dumps({"id": "a", "prompt": odd}),
        '{"id": "a", "prompt": "lone \\ud800"}',
        '{"id": "b", "prompt": ""}',
    ]
    (tmp_path / "odd.jsonl").write_text("\n".join([*rows, "{broken"]))
    for _ in range(2):
        result = armor("run", "odd.jsonl", "--out", "out")
        texts = {r["id"]: r["messages"][0]["content"] for r in read_lines("out/rubrics.jsonl")}
        assert (result.returncode, texts) == (3, {"a": odd, "a#2": "lone \ufffd"})
        assert len(read_lines("out/failures.jsonl")) == 2
        assert "1 repeated ids" in result.stdout


def test_no_key_or_attack_reaches_the_output(sim, armor, queries, tmp_path):
    result = armor("run", queries(5), "--out", "out")
    written = b"".join(path.read_bytes() for path in (tmp_path / "out").iterdir())
    for name in ("OPENAI_API_KEY", "GEMINI_API_KEY"):
        assert sim.env[name].encode() not in written + (result.stdout + result.stderr).encode()
    assert '"response"' not in (tmp_path / "out/rubrics.jsonl").read_text()


def test_one_key_plays_every_role_and_none_says_what_to_set(sim, armor, queries, monkeypatch, tmp_path):
    monkeypatch.delenv("GEMINI_API_KEY")
    monkeypatch.delenv("OPENAI_API_KEY")
    result = armor("run", queries(1), "--out", "out")
    assert result.returncode == 2
    assert "GEMINI_API_KEY or OPENAI_API_KEY" in result.stderr
    (tmp_path / ".env").write_text(
        f"OPENAI_API_KEY={sim.env['OPENAI_API_KEY']}\r\nARMOR_ROUNDS=1", encoding="utf-8-sig"
    )
    assert "also plays the roles" in armor("run", queries(1), "--out", "out").stdout
    assert list(sim.stats()["models"]) == ["gpt-6-luna"]
    assert read_lines("out/rubrics.jsonl")[0]["max_rounds"] == 1


def test_a_flag_outranks_a_narrower_variable(monkeypatch):
    monkeypatch.setenv("ARMOR_VERIFIER", "openai:a")
    monkeypatch.setenv("ARMOR_RPM", "100 openai:a=5")
    assert Settings.load().spec_for("verifier") == "openai:a"
    assert Settings.load(model="openai:b").spec_for("verifier") == "openai:b"
    assert Settings.load(rpm=()).rpm == {"*": 100, "openai:a": 5}
    with pytest.raises(ConfigError, match="--max-cost"):
        Settings.load(max_cost=float("nan"))


def test_check_tries_every_role(sim, armor):
    result = armor("check")
    assert (result.returncode, len(sim.stats()["by_role"])) == (0, 6)
    result = armor("check", "--judge", "openai:retired")
    assert (result.returncode, result.stdout.count("FAILED"), result.stdout.count(" ok ")) == (2, 1, 5)


async def test_the_python_api_yields_rubrics_and_failures(sim):
    given = ["Why is the sky blue?", "Why is the sky blue?", {"id": 7, "prompt": ""}]
    for _ in range(2):
        results = {result.id: result async for result in evolve(given, "out")}
        assert isinstance(results.pop("7"), Failure)
        assert len(results) == 2
        assert all(isinstance(record, Record) and record.criteria for record in results.values())
    assert sim.stats()["billed_calls"] == sum(record.usage.calls for record in results.values())


async def test_leaving_the_python_api_early_loses_no_call(sim):
    sim.configure(latency=0.02)
    given = [f"Question {n}" for n in range(30)]
    async with aclosing(evolve(given, "out")) as results:
        await anext(results)
    assert len([result async for result in evolve(given, "out")]) == 30
    assert sim.stats()["paid_twice"] == 0
