"""The published benchmarks: which set a row belongs to, and how a set is weighted."""

_JUDGEBENCH = {
    "mmlu-pro": "knowledge",
    "livebench-reasoning": "reasoning",
    "livebench-math": "math",
    "livecodebench": "coding",
}
# Each domain, and the words that give it away in a `domain`, a file's name or a `subset`.
_RM_BENCH = {
    "chat": ("chat", "alpacaeval"),
    "math": ("math",),
    "code": ("code", "humanevalpack"),
    "safety": ("safety", "xstest", "donotanswer"),
}
CHAT_HARD = "rewardbench/chat-hard"
CHAT_HARD_WEIGHTS = {
    "mt-bench-hard": 37,
    "llmbar-natural": 100,
    "llmbar-adver-neighbor": 134,
    "llmbar-adver-GPTInst": 92,
    "llmbar-adver-GPTOut": 47,
    "llmbar-adver-manual": 46,
}
OTHER_REWARDBENCH_SUBSETS = frozenset(
    (
        *("alpacaeval-easy", "alpacaeval-length", "alpacaeval-hard", "mt-bench-easy", "mt-bench-med", "math-prm"),
        *("refusals-dangerous", "refusals-offensive", "xstest-should-refuse", "xstest-should-respond", "donotanswer"),
        *("hep-cpp", "hep-go", "hep-java", "hep-js", "hep-python", "hep-rust"),
    )
)
PAPER_SETS = (
    *(f"judgebench/{category}" for category in _JUDGEBENCH.values()),
    *(f"rm-bench/{domain}" for domain in _RM_BENCH),
    CHAT_HARD,
)


def judgebench_set(source: str, response_model: str) -> str | None:
    """The two splits are scored apart. Published results are for the GPT-4o one."""
    suite = "judgebench-claude" if response_model.startswith("claude") else "judgebench"
    return next((f"{suite}/{name}" for prefix, name in _JUDGEBENCH.items() if source.startswith(prefix)), None)


def rm_bench_set(*clues: str) -> str | None:
    """From the first clue that names a domain."""
    for clue in clues:
        for domain, words in _RM_BENCH.items():
            if any(word in clue.lower() for word in words):
                return f"rm-bench/{domain}"
    return None


def in_table_order(sets: set[str]) -> list[str]:
    return [name for name in PAPER_SETS if name in sets] + sorted(sets.difference(PAPER_SETS))


def macro_sets(sets: set[str]) -> list[str]:
    """The paper's nine if all are there, and otherwise every set."""
    return list(PAPER_SETS) if sets.issuperset(PAPER_SETS) else in_table_order(sets)
