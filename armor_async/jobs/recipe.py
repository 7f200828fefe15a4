"""How a folder's rubrics are made: as the settings say, and where they are silent, as the folder began."""

from dataclasses import dataclass
from hashlib import sha256
from typing import Any, Self

from armor_async.formats.rules import read_rules
from armor_async.grading import role_for
from armor_async.methods import method_named
from armor_async.methods.armor import ARMOR
from armor_async.methods.evolution import Method, Plan
from armor_async.query import Query
from armor_async.roles.prompts import passed_over
from armor_async.roles.role import VERIFIER, Role
from armor_async.rubric import Grading, Rubric, rubric_fields, rubric_from_fields
from armor_async.settings import Settings
from armor_async.store.folder import RunFolder


@dataclass(frozen=True)
class Recipe:
    settings: Settings
    method: Method
    grading: Grading
    rules: Rubric

    @classmethod
    def of(cls, settings: Settings, folder: RunFolder | None = None, *, folder_grades: bool = False) -> Self:
        """With `folder_grades`, the settings choose the grading only for a new folder."""
        earlier = folder and folder.nearest_manifest()
        if not earlier or "method" not in (job := earlier["job"]):
            method = method_named(settings.method)
            if not settings.names("method") and passed_over(
                [*method.roles, role_for(method.grading)], settings.prompts
            ):
                method = ARMOR  # the one that the user's prompts were written for
            return cls(settings, method, settings.grading_for(method.grading), _named_rules(settings))
        method = method_named(settings.method if settings.names("method") else job["method"])
        usual = Grading(job["grading"], job["one_call"]) if method.name == job["method"] else method.grading
        rules = _named_rules(settings) or rubric_from_fields(earlier.get("rules", ()))
        return cls(settings, method, usual if folder_grades else settings.grading_for(usual), rules)

    @property
    def plan(self) -> Plan:
        return Plan(self.settings.rounds, self.settings.patience)

    def plan_name(self, query: Query | None = None) -> str:
        """Names all that a finished rubric depends on, and that may change within a folder."""
        known = f" reference={sha256(query.reference.encode()).hexdigest()[:12]}" if query and query.reference else ""
        return f"T={self.settings.rounds} P={self.settings.patience}{known}"

    @property
    def roles(self) -> list[Role[Any]]:
        return [role_for(self.grading) if role is VERIFIER else role for role in self.method.roles]

    @property
    def repairing(self) -> Method:
        """The method, if it has a repair of its own for an attack."""
        return self.method if self.method.defence else ARMOR

    @property
    def calls_each(self) -> int:
        """Most of a method's calls are the verifier's."""
        return max(1, self.method.typical_calls // 3) if self.grading.one_call else self.method.typical_calls

    @property
    def identity(self) -> dict[str, object]:
        grading = self.grading
        return {"command": "run", "method": self.method.name, "grading": grading.scale, "one_call": grading.one_call}

    @property
    def remembered(self) -> dict[str, object]:
        return {"rules": rubric_fields(self.rules)}


def _named_rules(settings: Settings) -> Rubric:
    return read_rules(settings.rules) if settings.rules else ()
