"""What a folder's file of rubrics holds, in counts."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

import orjson

from armor_async.methods.evolution import IMPLAUSIBLE
from armor_async.rubric import rubric_from_fields, without
from armor_async.store.tables import Version


@dataclass(slots=True)
class Contents:
    """`changed` rubrics differ from their draft, rules aside. `outcomes` counts rounds, and `warnings` rubrics."""

    rubrics: int = 0
    changed: int = 0
    outcomes: dict[str, int] = field(default_factory=dict)
    warnings: dict[str, int] = field(default_factory=dict)

    @classmethod
    def of(cls, versions: Iterable[Version]) -> Self:
        contents = cls()
        for version in versions:
            contents.add(version)
        return contents

    def add(self, version: Version, sign: int = 1) -> None:
        record = orjson.loads(version.record)
        criteria, initial = record["criteria"], record["initial_criteria"]
        if version.rules:
            criteria, initial = (without(rubric_from_fields(one), version.added) for one in (criteria, initial))
        self.rubrics += sign
        self.changed += sign * (criteria != initial)
        outcomes = (IMPLAUSIBLE if r["cause"] == IMPLAUSIBLE else r["outcome"] for r in record["rounds"])
        for counts, names in ((self.outcomes, outcomes), (self.warnings, record["warnings"])):
            for name in names:
                counts[name] = counts.get(name, 0) + sign
                if not counts[name]:
                    del counts[name]
