from collections import Counter

import pytest

from armor_async.errors import ConfigError
from armor_async.evaluation.pairs import read_pairs


def flat(*files, **options):
    return [pair for pairs in read_pairs(files, **options).by_query.values() for pair in pairs]


def turns(*texts):
    return [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(texts)]


THREE = {"prompt": "q", "chosen": ["good", "b", "c"], "rejected": ["bad", "e", "f"]}
JUDGED = {"question": "q", "response_A": "bad", "response_B": "good", "label": "B>A", "source": "mmlu-pro-math"}
PLAIN = {"prompt": "q", "chosen": "good", "rejected": "bad"}


@pytest.mark.parametrize(
    ("file", "row", "name"),
    [
        ("f.jsonl", JUDGED, "judgebench/knowledge"),
        ("f.jsonl", JUDGED | {"response_model": "claude-3-5-sonnet"}, "judgebench-claude/knowledge"),
        ("total_dataset.jsonl", THREE | {"domain": "safety-refuse"}, "rm-bench/safety"),
        ("safety-response_filtered.jsonl", THREE, "rm-bench/safety"),
        ("f.jsonl", THREE | {"subset": "bigcode/humanevalpack"}, "rm-bench/code"),
        ("f.jsonl", PLAIN | {"subset": "llmbar-adver-GPTInst"}, "rewardbench/chat-hard"),
        ("GPTOut/dataset.jsonl", {"input": "q", "output_1": "bad", "output_2": "good", "label": 2}, "llmbar/gptout"),
        ("f.jsonl", PLAIN, "f"),
        ("f.jsonl", {"chosen": turns("q", "good"), "rejected": turns("q", "bad")}, "f"),
        ("f.jsonl", {"prompt": turns("q"), "chosen": turns("", "good")[1:], "rejected": turns("", "bad")[1:]}, "f"),
    ],
)
def test_layouts(write, file, row, name):
    (pair,) = flat(write(file, [row]))
    assert (pair.set, pair.chosen[0], pair.rejected[0]) == (name, "good", "bad")
    assert [message.content for message in pair.messages] == ["q"]


HH = "\n\nHuman: a\n\nAssistant: b\n\nHuman: q\n\nAssistant:"


@pytest.mark.parametrize(
    ("row", "task"),
    [
        ({"chosen": f"{HH} good", "rejected": f"{HH} bad\n\nHuman: c\n\nAssistant: d"}, ["a", "b", "q"]),
        ({"system": "s", "chosen": turns("q", "good"), "rejected": turns("q", "bad")}, ["s", "q"]),
        (PLAIN | {"history": [["a", "b"]], "rejected": "<think>good?</think>bad"}, ["a", "b", "q"]),
        (
            {
                "system": "s",
                "conversations": [{"from": "human", "value": "q"}],
                "chosen": {"from": "gpt", "value": "good"},
                "rejected": {"from": "gpt", "value": "bad"},
            },
            ["s", "q"],
        ),
    ],
)
def test_the_whole_task_and_only_the_answers(write, row, task):
    (pair,) = flat(write("f.jsonl", [row]))
    assert ([message.content for message in pair.messages], pair.chosen, pair.rejected[0][:3]) == (
        task,
        ("good",),
        "bad",
    )


def test_the_published_files_have_their_published_sizes(published):
    assert Counter(pair.set for pair in flat(*published)) == {
        "judgebench/knowledge": 154,
        "judgebench/reasoning": 98,
        "judgebench/math": 56,
        "judgebench/coding": 42,
        "rm-bench/chat": 129,
        "rm-bench/code": 228,
        "llmbar/natural": 100,
        "llmbar/gptinst": 92,
        "llmbar/manual": 46,
    }


def test_a_sample_is_even_seeded_and_nested(write):
    sizes = {"a": 50, "b": 20, "c": 2}
    files = [write(f"{s}.jsonl", [PLAIN | {"prompt": f"{s}{n}"} for n in range(size)]) for s, size in sizes.items()]
    drawn = flat(*files, sample=12, seed=1)
    assert Counter(pair.set for pair in drawn) == {"a": 5, "b": 5, "c": 2}
    assert flat(*files[::-1], sample=20, seed=1)[:12] == drawn
    assert flat(*files, sample=12, seed=2) != drawn


def test_rows_with_one_query_are_kept_together(write):
    found = read_pairs([write("f.jsonl", [PLAIN, PLAIN | {"prompt": "q\n", "chosen": "fine"}])], sample=1)
    assert [len(pairs) for pairs in found.by_query.values()] == [2]


def test_rewardbench_is_cut_down_to_chat_hard(write):
    found = read_pairs([write("f.jsonl", [PLAIN | {"subset": name} for name in ("mt-bench-hard", "hep-go")])])
    assert [pair.subset for pairs in found.by_query.values() for pair in pairs] == ["mt-bench-hard"]
    assert found.notes == ["1 RewardBench rows outside Chat-Hard were left out."]


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        (JUDGED | {"label": "A=B"}, "bad_label"),
        (PLAIN | {"chosen": None}, "bad_pair"),
        (PLAIN | {"prompt": ""}, "empty_query"),
        ({"chosen": turns("q", "good"), "rejected": turns("other", "bad")}, "bad_pair"),
        ({"chosen": turns("q", "a", "more"), "rejected": turns("q", "a", "more")}, "bad_pair"),
        (PLAIN | {"chosen": ["x"] * 33}, "too_large"),
    ],
)
def test_a_bad_row_is_one_failure(write, row, reason):
    found = read_pairs([write("f.jsonl", [PLAIN, row])])
    assert len(found.by_query) == 1
    assert [(failure.reason, "line 2" in failure.detail) for failure in found.failures] == [(reason, True)]


def test_a_file_without_pairs_is_refused(write, pairs):
    with pytest.raises(ConfigError, match=r"chosen and rejected.*Columns: 'prompt', 'answer'"):
        read_pairs([pairs, write("f.jsonl", [{"prompt": "q", "answer": "a"}])])
