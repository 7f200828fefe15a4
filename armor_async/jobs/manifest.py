"""What made a folder's results. A command that names nothing goes on with it, and one that differs is refused."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from armor_async.errors import ConfigError
from armor_async.models.roster import Roster
from armor_async.roles.prompts import Prompt
from armor_async.roles.role import Role
from armor_async.settings import Settings
from armor_async.store.folder import Manifest, RunFolder, differences
from armor_async.store.journal import LOST_ROLE
from armor_async.version import __version__

Answered = Collection[tuple[str, str]]

# Model SPECs are left out: their URLs may hold credentials.
_RECORDED_SETTINGS = {"rounds", "patience", "tier", "max_cost", "max_tokens", "price", "rpm", "tpm", "shard"}


def inherit(settings: Settings, earlier: Manifest, roles: Sequence[Role[Any]], answered: Answered) -> Settings:
    """A model that never answered, as after a misspelt name, is not handed on."""
    taken = {name: earlier["settings"][name] for name in ("rounds", "patience")}
    proven = {model for _, model in answered}
    for role in roles:
        facts = earlier["roles"].get(role.name)
        if not facts or not (facts["model"] in proven or _lost(answered)):
            continue
        if not settings.spec_for(role.kind):
            if role.name in earlier.get("own_address", ()):  # its usual address would get the user's queries
                raise ConfigError(
                    f"This folder's {role.kind} is {facts['model']}, at a URL that it does not keep. Name it again."
                )
            taken[role.kind] = facts["model"]
        effort = "verifier_effort" if role.kind == "verifier" else "effort"
        taken |= {effort: facts["effort"], "temperature": facts["temperature"], "seed": facts["seed"]}
    return settings.model_copy(update={name: value for name, value in taken.items() if not settings.names(name)})


def manifest_of(
    job: Mapping[str, object], roles: Sequence[Role[Any]], roster: Roster, prompts: Mapping[str, Prompt]
) -> Manifest:
    return {
        "version": __version__,
        "job": dict(job),
        "roles": {role.name: roster.describe(role.kind) | {"prompt": prompts[role.name].digest} for role in roles},
        "own_address": [role.name for role in roles if roster.by_kind[role.kind].spec.base_url],
        "settings": roster.settings.model_dump(mode="json", include=_RECORDED_SETTINGS),
        "prompts": {role.name: prompts[role.name].text for role in roles},
    }


def following(earlier: Manifest, manifest: Manifest, folder: RunFolder, answered: Answered) -> Manifest:
    """Raises ConfigError if results would be mixed. Roles that this job does not use stay as they were."""
    roles = {role for role, _ in answered}
    if binding := [
        change
        for role, change in differences(earlier, manifest)
        if roles and (role is None or role in roles or _lost(answered))
    ]:
        raise ConfigError(
            f"{folder.path} holds results made differently: {'; '.join(binding)}. "
            "Restore those settings, or use another --out."
        )
    unused = [role for role in earlier.get("own_address", ()) if role not in manifest["roles"]]
    kept = {part: earlier.get(part, {}) | manifest[part] for part in ("roles", "prompts")}
    return manifest | kept | {"own_address": manifest["own_address"] + unused}


def _lost(answered: Answered) -> bool:
    """Where a journal was lost, any role may have answered."""
    return any(role == LOST_ROLE for role, _ in answered)
