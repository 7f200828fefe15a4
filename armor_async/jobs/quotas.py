"""What a call in the journal took from its model's quotas, as the provider counts."""

from functools import cache

from armor_async.grading import GRADING_ROLES
from armor_async.methods import METHODS
from armor_async.models.call import Dimension
from armor_async.models.providers.catalog import PROVIDERS
from armor_async.store.ledger import Entry


@cache
def _output_caps() -> dict[str, int]:
    roles = (*GRADING_ROLES, *(role for method in METHODS.values() for role in method.roles))
    return {role.name: role.max_tokens for role in roles}


def quota_taken(entry: Entry, max_tokens: int | None) -> dict[Dimension, int]:
    """`max_tokens` is the setting, which raises each role's own cap."""
    cap = max(_output_caps().get(entry.role, 0), max_tokens or 0)
    rule = PROVIDERS[entry.model.partition(":")[0]].quota
    return {"requests": 1, **rule(entry.input, entry.cached, entry.output, cap)}
