"""Every error that the package raises.

ArmorError
├── Stop                 ends the whole job; what was paid for is saved
│   ├── ConfigError      bad usage, input or configuration
│   ├── OutOfBudget      the cost cap, the account's credit or its daily quota
│   └── Interrupted      a signal, a long outage or a full disk
└── CallError            concerns one call; never a verdict
    ├── Refused          the model declined, or the request is too long for it
    └── CallFailed       retries ran out
"""

from typing import ClassVar, Self

EXIT_WITH_FAILURES = 3


class ArmorError(Exception):
    def again(self) -> Self:
        """A copy to raise in another task. One instance would collect thousands of tracebacks."""
        return type(self)(*self.args)


class Stop(ArmorError):
    exit_code: ClassVar[int]


class ConfigError(Stop):
    exit_code = 2


class OutOfBudget(Stop):
    exit_code = 4


class Interrupted(Stop):
    exit_code = 75


class CallError(ArmorError):
    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(reason, detail)
        self.reason = reason
        self.detail = detail

    def __str__(self) -> str:
        return f"{self.reason}: {self.detail}"


class Refused(CallError):
    pass


class CallFailed(CallError):
    pass
