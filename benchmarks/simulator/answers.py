"""The simulated model: turns a call into text and token counts."""

import orjson

from .blocks import Content
from .calls import CHARS_PER_TOKEN, Answer, Call, Rejection, Usage, tokens_in
from .catalog import Model
from .options import Options
from .roles import ROLES
from .schemas import fill
from .seeded import chance, digest, prose

REASONING_TOKENS = {"none": 0, "minimal": 0, "low": 100, "medium": 300, "high": 800, "xhigh": 1500, "max": 3000}


def _identity(role: str, content: Content) -> int:
    """Leaves out the blocks that each client words in its own way, such as the history and the finding."""
    if role in ROLES:
        return digest(content.seed, role, content["task"], content.round, content["response"], content["criterion"])
    return digest(content.seed, role, *([text for _, text in content.blocks] or [content.text]))


def _text(call: Call, content: Content, key: int, options: Options) -> str:
    if call.schema is None:
        return prose(300, key)
    planned = (ROLES[call.role](content) if call.role in ROLES else {}) | (options.always or {})
    try:
        return orjson.dumps(fill(call.schema, key, planned)).decode()
    except (LookupError, TypeError, AttributeError, ArithmeticError, RecursionError) as error:
        raise Rejection("bad_request", f"Invalid schema: {error!r}") from error


def answer(call: Call, model: Model, options: Options, fault: str | None) -> Answer:
    effort = (call.effort or model.effort).lower()
    if effort not in REASONING_TOKENS or (effort == "minimal" and model.maker == "openai"):
        raise Rejection("bad_request", f"Unsupported value: the reasoning effort '{effort}' with this model.")
    content = Content(options.seed, call.prompt.text)
    key = _identity(call.role, content)
    usage = Usage(input=tokens_in(len(call.prompt.text)))
    if options.refusal_rate and chance(key, "refusal") < options.refusal_rate:
        return Answer("", "refusal", usage)

    text = _text(call, content, key, options)
    if fault == "unreadable":
        text = f"Certainly. {text[: len(text) // 2]}"
    usage.reasoning = REASONING_TOKENS[effort] * (50 + key % 101) // 100
    usage.output = needed = usage.reasoning + tokens_in(len(text))
    if fault == "cut_off":
        usage.output -= tokens_in(len(text) // 2)
    usage.output = min(usage.output, call.output_cap or needed)
    usage.reasoning = min(usage.reasoning, usage.output)
    text = text[: (usage.output - usage.reasoning) * CHARS_PER_TOKEN]
    return Answer(text, "length" if usage.output < needed else "stop", usage)
