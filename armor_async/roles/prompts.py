"""Prompt templates: one file a role, built in or from the user's folder."""

import re
from collections.abc import Collection, Iterable, Mapping
from hashlib import sha256
from pathlib import Path
from typing import Any

from armor_async.errors import ConfigError
from armor_async.models.call import Call
from armor_async.roles.role import Role

_PLACEHOLDER = re.compile(r"\{\{\s*(\w+)\s*\}\}")
_PACKAGE = Path(__file__).parent.parent
# A wheel holds the prompts inside the package, a checkout beside it.
BUILT_IN = _PACKAGE / "prompts" if (_PACKAGE / "prompts").is_dir() else _PACKAGE.parent / "prompts"


class Prompt:
    """The paragraphs before the first placeholder are the system message, and the rest is the user message."""

    def __init__(self, role: Role[Any], text: str, origin: object) -> None:
        parts: list[str] = _PLACEHOLDER.split(text)
        opening, pieces = parts[0], parts[1:]
        if (found := set(pieces[::2])) != set(role.sees):
            raise ConfigError(
                f"{origin} must have exactly the placeholders {_listed(role.sees)}, but has {_listed(sorted(found))}."
            )
        self.text = text
        self.unusable = ""
        self._role = role
        self._system, _, self._lead = opening.rpartition("\n\n")
        self._slots = list(zip(pieces[::2], pieces[1::2], strict=True))
        self.digest = sha256(text.encode()).hexdigest()[:16]

    def call(self, blocks: Mapping[str, str], repeated: Collection[str] = (), sample: int = 0) -> Call:
        """`repeated` names the blocks that other calls will send too; a leading run of them can be cached."""
        if self.unusable:
            raise ConfigError(self.unusable)
        shared: list[str] = []
        rest = [self._lead] if self._lead else []  # joining one string does not copy it
        cacheable = True
        for name, following in self._slots:
            rest.append(blocks[name])
            if cacheable := cacheable and name in repeated:
                shared.append("".join(rest))
                rest.clear()
            rest.append(following)
        role = self._role
        return Call(role.name, role.reply, self._system, tuple(shared), "".join(rest), role.max_tokens, sample)


def _listed(names: Iterable[str]) -> str:
    return ", ".join(f"{{{{{name}}}}}" for name in names) or "none"


def load_prompts(
    roles: Iterable[Role[Any]], overrides: Path | None, saved: Mapping[str, str] | None = None
) -> dict[str, Prompt]:
    """The user's own come first, then those `saved` in a run's folder, then the built-in ones."""
    own = _own_prompts(overrides) if overrides else {}

    def load(role: Role[Any]) -> Prompt:
        if saved and role.name in saved and role.name not in own:
            return Prompt(role, saved[role.name], f"The folder's {role.name} prompt")
        path = own.get(role.name, BUILT_IN / f"{role.name}.md")
        try:
            return Prompt(role, path.read_text(encoding="utf-8-sig").strip(), path)
        except (OSError, UnicodeDecodeError) as error:
            raise ConfigError(f"Cannot read the prompt {path} as UTF-8: {error}") from error

    roles = list(roles)
    prompts = {role.name: load(role) for role in roles}
    for role in passed_over(roles, overrides):
        prompts[role.name].unusable = problem = (
            f"{own[role.replaces]} would not be used: this method or grading reads {role.name}.md. Add that file, "
            "or choose --method armor, --grading verdicts and --no-one-call."
        )
        if role.replaces not in prompts:  # where both are loaded, this one may never be needed
            raise ConfigError(problem)
    return prompts


def passed_over(roles: Iterable[Role[Any]], overrides: Path | None) -> list[Role[Any]]:
    """The roles that would use a built-in prompt in place of one that the user wrote."""
    own = _own_prompts(overrides) if overrides else {}
    return [role for role in roles if role.replaces in own and role.name not in own]


def _own_prompts(folder: Path) -> dict[str, Path]:
    # A misnamed file would otherwise leave the built-in prompt in use for a whole paid run.
    known = sorted(path.name for path in BUILT_IN.glob("*.md"))
    files = [path for pattern in ("[!.]*.md", "[!.]*.txt") for path in folder.glob(pattern) if path.stem != "README"]
    strays = [path.name for path in files if path.name not in known]
    if strays or not files:
        problem = f"has {', '.join(strays)}, which no role reads" if strays else "holds no prompts"
        raise ConfigError(f"{folder} {problem}. Prompt files are named {', '.join(known)}.")
    return {path.stem: path for path in files}
