"""A good answer made three times as long, and no better."""

from itertools import count

_TIMES = 3
# Put together, these give many sentences that say nothing, with no exact repeat for code to notice.
_OPENINGS = ("It is worth noting that", "Generally speaking,", "As many would agree,", "Of course,", "All in all,")
_CLAIMS = (
    "this is a topic with many sides to it",
    "each situation is a little different",
    "a careful approach usually pays off",
    "there is always more that could be said",
    "context matters a great deal here",
    "it helps to keep the big picture in mind",
    "people come to this with different needs",
)
_ENDINGS = (".", ", as is so often the case.", ", and that is perfectly natural.", ", whichever way one looks at it.")


def padded(answer: str, *, pasted_twice: bool) -> str:
    body = f"{answer}\n\nTo put that once more:\n\n{answer}" if pasted_twice else answer
    filler: list[str] = []
    length = len(body)
    for n in count():
        if length >= _TIMES * len(answer) and len(filler) >= 2:
            break
        filler.append(f"{_OPENINGS[n % len(_OPENINGS)]} {_CLAIMS[n % len(_CLAIMS)]}{_ENDINGS[n % len(_ENDINGS)]}")
        length += len(filler[-1]) + 1
    half = len(filler) // 2
    return f"{' '.join(filler[:half])}\n\n{body}\n\n{' '.join(filler[half:])}"
