"""Log events: a fixed name with fields, on standard error. Fields never hold prompts or keys."""

import sys
from functools import cache
from typing import Any


@cache
def logger() -> Any:
    """The application's structlog set-up if it has one. Otherwise text on a terminal, and JSON elsewhere."""
    import structlog  # late: it takes a fifth of the time to the first call

    if structlog.is_configured():
        return structlog.get_logger("armor_async")
    on_terminal = sys.stderr.isatty()
    return structlog.wrap_logger(
        structlog.WriteLogger(_Stderr()),  # type: ignore[arg-type]
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper("%H:%M:%S" if on_terminal else "iso", utc=not on_terminal),
            structlog.processors.format_exc_info,
            structlog.dev.ConsoleRenderer(colors=False, repr_native_str=True, pad_event_to=0)
            if on_terminal
            else structlog.processors.JSONRenderer(),
        ],
    )


class _Stderr:
    """Looks the stream up at each write, as the live display replaces it."""

    def write(self, text: str) -> None:
        sys.stderr.write(text)

    def flush(self) -> None:
        sys.stderr.flush()
