"""Which replica of a model gets a call. No clock and no I/O."""

from collections.abc import Container, Hashable
from dataclasses import dataclass

_FIRST_REST_SECONDS = 1.0
_LONGEST_REST_SECONDS = 30.0
_REMEMBERED_GROUPS = 50_000
# A group leaves its prefix cache only for a replica that is much less busy. The calls allow for one fan-out.
_SPARE_SHARE = 1.25
_SPARE_CALLS = 16


@dataclass(slots=True)
class _Replica:
    in_flight: int = 0
    chosen_at: int = 0
    rests: int = 0  # in a row, with no answer between them
    resting_until: float = 0.0


class Replicas:
    """A failing replica is the least busy of all, so it rests, and then gets one call at a time until it answers."""

    def __init__(self, count: int) -> None:
        self._all = [_Replica() for _ in range(count)]
        self._homes: dict[Hashable, int] = {}
        self._choices = 0

    def take(self, group: Hashable, tried: Container[int], now: float) -> int | None:
        """None if this call has tried every replica that might answer. Each index taken must be given back."""
        untried = {index: replica for index, replica in enumerate(self._all) if index not in tried}
        for index, replica in untried.items():
            if replica.rests and now >= replica.resting_until and not replica.in_flight:
                return self._taken(index)
        fewest = min(replica.rests for replica in self._all)
        if not (choices := {index: replica for index, replica in untried.items() if replica.rests == fewest}):
            return None
        index = min(choices, key=lambda index: (choices[index].in_flight, choices[index].chosen_at))
        if group is not None:
            home = self._homes.pop(group, index)
            if home in choices and choices[home].in_flight <= choices[index].in_flight * _SPARE_SHARE + _SPARE_CALLS:
                index = home
            if len(self._homes) >= _REMEMBERED_GROUPS:
                self._homes = dict(list(self._homes.items())[_REMEMBERED_GROUPS // 2 :])
            self._homes[group] = index
        return self._taken(index)

    def _taken(self, index: int) -> int:
        self._choices += 1
        self._all[index].in_flight += 1
        self._all[index].chosen_at = self._choices
        return index

    def give_back(self, index: int) -> None:
        self._all[index].in_flight -= 1

    def answered(self, index: int) -> bool:
        """Whether it had been down."""
        rests, self._all[index].rests = self._all[index].rests, 0
        return rests > 1

    def failed(self, index: int, now: float) -> bool:
        """Whether it now counts as down, having failed again after a rest."""
        replica = self._all[index]
        if replica.rests and now < replica.resting_until:  # calls that fail together count once
            return False
        replica.resting_until = now + min(_FIRST_REST_SECONDS * 2 ** min(replica.rests, 10), _LONGEST_REST_SECONDS)
        replica.rests += 1
        return replica.rests == 2
