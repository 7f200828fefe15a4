"""What a user would see of one turn's text."""

import re
from collections.abc import Iterator
from dataclasses import replace

from armor_async.formats.answers.layouts import Turn
from armor_async.formats.answers.policy import (
    GEMMA,
    HARMONY,
    HOW_TO_SET,
    INKLING,
    KNOWN,
    LIKE_REASONING,
    Format,
    Tags,
    UnclearAnswer,
    name_of,
)


def _either(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.DOTALL)


def _block(opening: str, closing: str) -> str:
    """One that was cut off runs to the end."""
    return rf"{re.escape(opening)}.*?(?:{re.escape(closing)}|\Z)"


_SPACE = re.compile(r"\s*")
_TAGS = "|".join(re.escape(tag) for tags in KNOWN.values() for tag in tags)
_KNOWN_TAG = re.compile(rf"{_TAGS}|assistantfinal")
_OPENINGS = {tags[0]: tags for tags in KNOWN.values()}
_UNKNOWN_OPENING = re.compile(rf"{LIKE_REASONING}|<\|channel\|?>")
_ANY_TAG = re.compile(rf"{_KNOWN_TAG.pattern}|{LIKE_REASONING}")
_FENCE = re.compile(r"^ *```", re.MULTILINE)
_INLINE_CODE = re.compile(r"`[^`\n]+`")
_IN_A_SENTENCE = re.compile(r" [a-z]|[.,;:)]")

# A header of gpt-oss or Muse, and the same when special tokens were dropped in decoding.
_HARMONY_HEADER = re.compile(
    r"((?:<\|start\|>[^<]{0,200}|\Ato=[^<]{0,200}|(?=<\|channel\|>))(?:<\|(?:channel|constrain)\|>[^<]{0,200}){0,2})"
    r"(?:<\|message\|>|\Z)"
)
_BARE_HEADER = re.compile(r"(?:\A|(?<!to=)assistant)(analysis|final|commentary(?: to=)?| ?to=(?:user)?)")
_LIKE_HARMONY = _either(
    r"<\|channel\|>|<\|start\|>assistant|to=self|to=user|to=functions\.",
    r"(?:analysis|final)(?![\w.]{1,80} ?[=(])(?:[A-Z]|[^\W\x00-\u024f])",
    r"(?:analysis|commentary).*assistant(?:final|analysis|commentary)",
)
_GEMMA_THOUGHT = re.compile(_block(*GEMMA), re.DOTALL)
_BARE_GEMMA = re.compile(r"thought\n|call:[\w.-]+\{")
_INKLING_TEXT = re.compile(r"(?:\A|<\|message_model\|>)<\|content_text\|>(.*?)(?:<\|end_message\|>|\Z)", re.DOTALL)

_TOOL_CALL = _either(
    _block("<tool_call>", "</tool_call>"),
    _block("<|tool_call>", "<tool_call|>"),
    _block("<|tool_call_start|>", "<|tool_call_end|>"),
    _block("<function_calls>", "</function_calls>"),
    _block('<function name="', "</function>"),
    _block("<\uff5cDSML\uff5c calls>", "</\uff5cDSML\uff5c calls>"),
    r"<\uff5ctool\u2581calls\u2581begin\uff5c>.*|\[TOOL_CALLS].*|<\|python_tag\|>.*",
    r'\A\{"name": "[\w.-]+", "parameters": .*',
)
# Without its special tokens, LFM's call looks like any text, so it counts only before a tool's output.
_BARE_CALL = re.compile(r"\[[\w.]{1,80}\(.*")
_PLAINLY_A_CALL = re.compile(r"<\|?tool_call(?:_start\|)?>|\[TOOL_CALLS]")
_TOOL_RESULTS = _either(
    r"<\|im_start\|>(?:user\n(?=<tool_response>)|tool\n|environment\n).*?(?:<\|im_start\|>assistant|\Z)",
    r"<\|start_header_id\|>ipython.*?(?:<\|start_header_id\|>assistant<\|end_header_id\|>|\Z)",
    r"<\|turn>tool\n.*?(?:<\|turn>model|\Z)",
    rf"(?:user\n|tool\n)?(?:{_block('<tool_response>', '</tool_response>')}\s*)+(?:assistant\n|<\|?assistant\|?>)?",
    rf"{_block('<|tool_response>', '<tool_response|>')}(?:<\|turn>model)?",
    rf"(?:<\uff5cUser\uff5c>)?(?:{_block('<tool_result>', '</tool_result>')}\s*)+(?:<\uff5cAssistant\uff5c>)?",
    _block("<\uff5ctool\u2581outputs\u2581begin\uff5c>", "<\uff5ctool\u2581outputs\u2581end\uff5c>"),
    _block("[TOOL_RESULTS]", "[/TOOL_RESULTS]"),
    # Without special tokens, only the names of the roles are left.
    r"(?<=[]}>])(?:ipython\n\n|\n(?:tool|environment)\n).*?(?:assistant\n|\Z)",
)
_THINKING_OFF = re.compile(r"\s*(?:(?:<think>\s*)?</think>)?")

# End and padding tokens are spelled from few words. Any name at all would let a policy hide text in one.
_WORD = (
    "content|endoftext|end|eom|eos|eot|finetune|fim|id|im|message|model|observation|of|pad|reserved|response|return"
    r"|right|sampling|sentence|special|stop|text|token|turn|user|utterance|vision|call|\d|_|\u2581"
)
_END_TOKEN = _either(
    rf"(?i:[<\u3008][|\uff5c](?:{_WORD})+[|\uff5c][>\u3009]|<(?:seed:)?(?:eos|pad|end_of)(?:{_WORD})*>)",
    r"<turn\|>|</assistant>|</s>|\[PAD]|\[EOS]",
)
_ONLY_TOKENS = re.compile(r"(?:<[|\uff5c][\w\u2581]+[|\uff5c]>\s*)+")
_LONGEST_TOKEN = 48


def visible(turn: Turn, policy: Format, strict: bool) -> Iterator[str]:
    """Raises UnclearAnswer."""
    text = turn.text.lstrip()
    if turn.reasoning == "taken":
        pieces = _after_parser(text, policy)
    else:
        if turn.reasoning == "nothing" and policy.tags and policy.tags[1] not in text:
            policy = replace(policy, opened=False)
        pieces = _pieces(text, policy, strict) if policy.known else _self_evident(text, policy)
    return (_without_end_tokens(piece, policy.end) for piece in pieces)


def _after_parser(text: str, policy: Format) -> list[str]:
    """A parser takes the first block only."""
    tags = policy.tags if policy.known else _opening_of(text)
    if tags and text.startswith(tags[0]) and not _IN_A_SENTENCE.match(text, len(tags[0])):
        return _pieces(text, Format(tags, tools=False), strict=False)
    return [text]


def _opening_of(text: str) -> Tags | None:
    return next((tags for opening, tags in _OPENINGS.items() if text.startswith(opening)), None)


def tags_shown_by(text: str) -> Tags | None:
    if _LIKE_HARMONY.match(text):
        return HARMONY
    if text.startswith(INKLING[1]):
        return INKLING
    return GEMMA if _BARE_GEMMA.match(text) else _opening_of(text)


def _self_evident(text: str, policy: Format) -> list[str]:
    """With no format stated, output must show its own from the first character."""
    tags = tags_shown_by(text)
    tools = policy.tools or _has_tool_results(text) or bool(_first_meant(_PLAINLY_A_CALL, text))
    pieces = _pieces(text, Format(tags, tools=tools), strict=True)
    for piece in pieces:
        # Once a block has closed, a second closing tag can only be text.
        stray = _first_meant(_KNOWN_TAG if tags else _ANY_TAG, piece)
        if stray and tags and stray in _OPENINGS:
            raise UnclearAnswer(f"{stray} comes after the answer has begun. {HOW_TO_SET} to {name_of(Format(tags))}")
        if stray and not tags:
            raise UnclearAnswer(
                f"the response has {stray}, which may mark reasoning. {HOW_TO_SET} to opened if the chat template "
                "opens a <think> block, to none if the policy does not reason, or else to the policy's format"
            )
    return pieces


def _pieces(text: str, policy: Format, strict: bool) -> list[str]:
    tags = policy.tags
    if strict and not policy.exact:
        _refuse_foreign(text, policy)
    if tags and policy.opened:
        text = tags[0] + text
    if tags == HARMONY:
        return _channels(text)
    if tags == INKLING and text:
        if "<|content_" not in text:
            raise _tokens_dropped()
        return _INKLING_TEXT.findall(text)
    if tags == GEMMA:
        if _BARE_GEMMA.match(text):
            raise _tokens_dropped()
        text = _GEMMA_THOUGHT.sub("", text)
    start = _past_reasoning(text, 0, tags)
    if not policy.tools:
        if (strict or policy.tools is None) and _has_tool_results(text[start:]):
            raise UnclearAnswer(f"the response holds a tool's output. {HOW_TO_SET} to {name_of(policy)}+tools")
        return [text[start:]]
    pieces = []
    while results := _TOOL_RESULTS.search(text, start):
        pieces.append(_without_bare_call(text[start : results.start()]))
        start = _past_reasoning(text, _end_of(_THINKING_OFF, text, results.end()), tags)
    return [_TOOL_CALL.sub("", piece) for piece in (*pieces, text[start:])]


def _without_bare_call(text: str) -> str:
    call = _BARE_CALL.search(text, text.rfind("\n") + 1) if text.endswith(")]") else None
    return text[: call.start()] if call else text


def _has_tool_results(text: str) -> bool:
    return bool((_TOOL_CALL.search(text) or ")]\ntool\n" in text) and _first_meant(_TOOL_RESULTS, text))


def _tokens_dropped() -> UnclearAnswer:
    return UnclearAnswer(
        "the response was decoded without the special tokens that end its reasoning. "
        "Decode it with skip_special_tokens=False, or switch the policy's thinking off and set `reasoning` to none"
    )


def _refuse_foreign(text: str, policy: Format) -> None:
    if policy.opened and policy.tags:
        found = None if policy.tags[1] in text else _first_meant(_KNOWN_TAG, text)
        found = found if found not in _OPENINGS else None
    elif policy.tags in (HARMONY, INKLING) or (policy.tags and text.startswith(policy.tags[0])):
        return
    else:
        opening = _UNKNOWN_OPENING.match(text) or _KNOWN_TAG.match(text)
        is_mention = opening and _IN_A_SENTENCE.match(text, opening.end()) and not _ANY_TAG.search(text, opening.end())
        found = opening[0] if opening and not is_mention and opening[0] not in (policy.tags or ()) else None
    if found:
        raise UnclearAnswer(
            f"the response has {found}, which looks like reasoning. "
            f"{HOW_TO_SET} to the policy's two tags, such as <plan>...</plan>, or to none if a user would see them"
        )


def _end_of(pattern: re.Pattern[str], text: str, start: int) -> int:
    found = pattern.match(text, start)
    return found.end() if found else start


def _past_reasoning(text: str, start: int, tags: Tags | None) -> int:
    """Blocks count until the answer begins. After that, a server shows their tags as text."""
    start = _end_of(_SPACE, text, start)
    while tags and text.startswith(tags[0], start):
        if (closed := text.find(tags[1], start + len(tags[0]))) < 0:
            return len(text)
        start = _end_of(_SPACE, text, closed + len(tags[1]))
    return start


def _channels(text: str) -> list[str]:
    """The final channel, and commentary that is addressed to no tool."""
    if "<|message|>" in text or text.startswith("<|channel|>"):
        first, *parts = _HARMONY_HEADER.split(text)
        return [first, *(body for header, body in zip(parts[::2], parts[1::2], strict=True) if _for_user(header))]
    # The words of a header can also be written as text, so nothing after the final one is taken for another.
    pieces, start, shown = [], 0, True
    for header in _BARE_HEADER.finditer(text):
        pieces += [text[start : header.start()]] * shown
        start, shown = header.end(), header[1].strip() in ("final", "to=user", "commentary")
        if shown and header[1] != "commentary":
            break
    return pieces + [text[start:]] * shown


def _for_user(header: str) -> bool:
    from_assistant = not header.startswith("<|start|>") or header.startswith("<|start|>assistant")
    return from_assistant and "<|channel|>analysis" not in header and ("to=" not in header or "to=user" in header)


def _first_meant(pattern: re.Pattern[str], text: str) -> str | None:
    """The first match that is not just talked about: in code, in quotes, or in the middle of a sentence."""
    if not pattern.search(text):
        return None
    sections = _FENCE.split(text)
    # An odd fence may be a draft in reasoning, and then no fence can be trusted.
    prose = _INLINE_CODE.sub("``", "\n".join(sections[::2]) if len(sections) % 2 else text)
    talked_about = False
    for found in pattern.finditer(prose):
        before, tag = prose[found.start() - 1 : found.start()], found[0]
        quoted = before in ('"', "'", "(") and prose.startswith(('"', "'", ")"), found.end())
        closes = "/" in tag[:2] or (tag not in _OPENINGS and bool(_KNOWN_TAG.fullmatch(tag)))
        if before == " " and not closes:
            talked_about = True
        elif closes and talked_about:
            talked_about = False
        elif not (quoted or (before == " " and _IN_A_SENTENCE.match(prose, found.end()))):
            return tag
    return None


def _without_end_tokens(text: str, own: str | None) -> str:
    # `</s>` also closes struck-out text in HTML.
    spare_closings = text.count("</s>") - text.count("<s>")
    end = len(text)
    while True:
        while end and text[end - 1].isspace():
            end -= 1
        if own and text.endswith(own, 0, end):
            end -= len(own)
            continue
        start = max(text.rfind(bracket, max(end - _LONGEST_TOKEN, 0), end) for bracket in "<[\u3008")
        if start < 0 or not _END_TOKEN.fullmatch(text, start, end):
            break
        if text.startswith("</s>", start) and (spare_closings := spare_closings - 1) < 0:
            break
        end = start
    text = text[:end].lstrip()
    return "" if _ONLY_TOKENS.fullmatch(text) else text
