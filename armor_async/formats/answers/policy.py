"""How a policy marks its reasoning, its tool calls and its end. One string states it, so it travels on any route."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache

from armor_async.errors import ConfigError
from armor_async.formats.values import parse_json
from armor_async.settings import provider_environment

Reasoning = str
Tags = tuple[str, str]

THINK = ("<think>", "</think>")
GEMMA = ("<|channel>thought", "<channel|>")
HARMONY = ("<|channel|>analysis<|message|>", "<|channel|>final<|message|>")
INKLING = ("<|content_thinking|>", "<|content_text|>")
KNOWN = {
    "think": THINK,
    "thinking": ("<thinking>", "</thinking>"),
    "seed": ("<seed:think>", "</seed:think>"),
    "mistral": ("[THINK]", "[/THINK]"),
    "gemma": GEMMA,
    "harmony": HARMONY,
    "inkling": INKLING,
}
# How a prompt ends, where that shows the family of the model.
_HEADERS = {
    "<seed:bos>assistant": KNOWN["seed"],
    "[/INST]": KNOWN["mistral"],
    "<|turn>model": GEMMA,
    "<|start|>assistant": HARMONY,
    "<|message_model|>": INKLING,
}
_ANY_HEADER = re.compile(r"(?:[|\uff5c]>|>(?:assistant|model)|<assistant>|\bassistant:)\Z", re.IGNORECASE)
_OFFERS_TOOLS = re.compile(
    r"<(?:available_)?tools>|<\|tool(?:>|_list)|<functions>(?!</)|\[AVAILABLE_TOOLS]|\uff5cDSML|List of tools: \[|"
    r"Environment: ipython"
)

_THOUGHT = r"[\w:]{0,20}(?:think|thought|reason|scratch|analysis|reflect|monologue|working)\w{0,20}"
# In square brackets only capitals count, as `[Analysis]` is a heading or a link.
LIKE_REASONING = rf"(?:(?i:[<\u25c1][/|\uff5c]?{_THOUGHT}[|\uff5c]?[>\u25b7])|\[/?(?:THOUGHT|THINKING|REASONING)])"
_ENDS_LIKE_REASONING = re.compile(rf"(?!</){LIKE_REASONING}\Z")
# In a URL, a plus arrives as a space.
_SETTING = re.compile(r"(?P<opened>opened:)?(?P<name>.+?)(?P<tools>[+ ]tools)?(?:[+ ]end:(?P<end>.+))?", re.DOTALL)
_LONGEST_SETTING = 300
_TAIL = 80

# In an exported rubric. Not `reasoning`, which many datasets have as a column.
EXPORTED = "policy_reasoning"
HOW_TO_SET = "Set `reasoning` (--reasoning, ARMOR_REASONING)"


class UnclearAnswer(ValueError):
    """The answer depends on a fact about the policy that nobody has stated."""

    reason = "unclear_reasoning"


@dataclass(frozen=True, slots=True)
class Format:
    tags: Tags | None = None
    known: bool = True
    opened: bool = False  # by the template, so that the output begins inside the block
    tools: bool | None = None  # None if nothing says
    end: str | None = None
    exact: bool = False  # the user spelled it out, so other markup is text


def stated_reasoning(setting: Reasoning | None) -> Reasoning:
    """The setting, or else ARMOR_REASONING. Raises ConfigError if it is not valid."""
    setting = setting or provider_environment().get("ARMOR_REASONING") or "auto"
    try:
        format_named(setting)
    except ValueError as error:
        raise ConfigError(f"{error}.") from None
    return setting


def exported_reasoning(rubric: object) -> Reasoning | None:
    """What `armor export --reasoning` wrote beside a rubric."""
    if isinstance(rubric, str) and f'"{EXPORTED}"' in rubric:
        with suppress(ValueError):  # whoever reads the rubric reports it
            rubric = parse_json(rubric)
    return rubric.get(EXPORTED) if isinstance(rubric, Mapping) else None


def format_named(setting: object) -> Format:
    """Raises ValueError."""
    if isinstance(setting, str) and len(setting) <= _LONGEST_SETTING and (policy := _parsed(setting)):
        return policy
    raise ValueError(
        f"reasoning should be auto, opened, none, {', '.join(KNOWN)}, or two tags such as <plan>...</plan>; "
        "perhaps with opened: before it, and +tools or +end:TOKEN after it"
    )


@lru_cache(maxsize=64)
def _parsed(setting: str) -> Format | None:
    if not (parts := _SETTING.fullmatch(setting)):
        return None
    name = parts["name"]
    policy = Format(opened=bool(parts["opened"]), tools=bool(parts["tools"]) or None, end=parts["end"])
    if name in ("auto", "none"):
        return None if policy.opened else replace(policy, known=name == "none", exact=name == "none")
    if name == "opened":
        return replace(policy, tags=THINK, opened=True)
    if name in KNOWN:
        return replace(policy, tags=KNOWN[name])
    opening, _, closing = map(str.strip, name.partition("..."))
    return replace(policy, tags=(opening, closing), exact=True) if opening and closing else None


def format_for(setting: Reasoning, prompt: str) -> Format:
    """The templated prompt fills in what the setting leaves out, and has the last word on whether a block is open."""
    policy = format_named(setting)
    if not (tail := prompt.rstrip()[-_TAIL:]):
        return policy
    shown = _shown_by(tail, policy)
    if shown is None:
        return policy
    tools = policy.tools or bool(_OFFERS_TOOLS.search(prompt))
    return replace(shown, tools=tools)


def _shown_by(tail: str, policy: Format) -> Format | None:
    if policy.tags or not policy.known:
        for tags in [policy.tags] if policy.tags and policy.exact else KNOWN.values():
            if tail.endswith(tags[0]):
                return replace(policy, tags=tags, known=True, opened=True)
            if tail.endswith(tags[1]):  # thinking is switched off, though Gemma may still open a channel
                return replace(policy, tags=GEMMA if tags == GEMMA else None, known=True, opened=False)
        if not policy.exact and (unknown := _ENDS_LIKE_REASONING.search(tail)):
            raise UnclearAnswer(f"the prompt ends with {unknown[0]}. {HOW_TO_SET} to opened:{unknown[0]}...CLOSING_TAG")
    family = next((tags for header, tags in _HEADERS.items() if tail.endswith(header)), None)
    if not (family or _ANY_HEADER.search(tail)):
        return None
    return policy if policy.known else replace(policy, tags=family or THINK, known=True)


def name_of(policy: Format) -> Reasoning:
    """The setting that states this format."""
    name = next((name for name, tags in KNOWN.items() if tags == policy.tags), "...".join(policy.tags or ["none"]))
    if policy.opened:
        name = "opened" if name == "think" else f"opened:{name}"
    return name + "+tools" * bool(policy.tools) + (f"+end:{policy.end}" if policy.end else "")
