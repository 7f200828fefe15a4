"""Telling a limit from chance. Some providers refuse a share of calls at any rate, and only a rise in it is a limit."""

from bisect import bisect_left
from math import log

# The log of the odds that a rise must have against chance. A false alarm costs only one creep.
_CONVINCING = 9.0
_LONGEST_RISE = 60
_REMEMBERED_CALLS, _KEPT = 1000, 0.8
# What is assumed before any call: one refusal in this many.
_ASSUMED_CALLS = 20


def _fit(refused: float, calls: float) -> float:
    """The log-likelihood of these outcomes at their own share."""
    return sum(count * log(count / calls) for count in (refused, calls - refused) if count > 0)


class Refusals:
    """Calls are known by their numbers, in the order sent. Refusals may come back in any order."""

    def __init__(self) -> None:
        self._numbers: list[int] = []
        self._first = 0
        self._rose_at: int | None = None
        self._refused, self._calls = 1.0, float(_ASSUMED_CALLS)

    @property
    def by_chance(self) -> float:
        """The share that is refused under the limit, at a low estimate."""
        return max(0.0, self._refused - 2 * self._refused**0.5) / self._calls

    def restart(self, number: int) -> None:
        """Calls before this one say nothing more. Those before a rise are kept as what chance does."""
        if self._rose_at is not None:
            self._remember(self._rose_at)
        self._numbers, self._first, self._rose_at = [], number, None

    def rose(self, number: int) -> bool:
        """Notes a refusal. Whether it is the first to end a stretch with too many for chance."""
        if number < self._first:
            return False
        numbers = self._numbers
        numbers.insert(place := bisect_left(numbers, number), number)
        if self._rose_at is not None and number > self._rose_at:
            return False
        known = self._rose_at is not None
        refused, calls = self._refused + place + 1, self._calls + number + 1 - self._first
        best = _CONVINCING + _fit(refused, calls)
        for count in range(2, min(place + 1, _LONGEST_RISE) + 1):
            length = number + 1 - (start := numbers[place + 1 - count])
            fit = _fit(count, length) + _fit(refused - count, calls - length)
            if fit > best and count / length > refused / calls:
                best, self._rose_at = fit, start
        if self._rose_at is None and place >= 4 * _LONGEST_RISE:
            self._remember(numbers[2 * _LONGEST_RISE])
        return self._rose_at is not None and not known

    def _remember(self, until: int) -> None:
        count = bisect_left(self._numbers, until)
        refused, calls = self._refused + count, self._calls + until - self._first
        kept = min(_KEPT, _REMEMBERED_CALLS / calls)
        self._refused, self._calls = max(refused * kept, 1.0), max(calls * kept, _ASSUMED_CALLS)
        self._numbers, self._first = self._numbers[count:], until
