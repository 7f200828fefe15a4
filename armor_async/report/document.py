"""A page in one offline file: figures as JSON, and the scripts that draw them. No user's text is written as markup."""

import gzip
from base64 import b64encode
from collections.abc import Mapping
from hashlib import sha256
from importlib.resources import files
from pathlib import Path
from string import Template
from time import time

import orjson

from armor_async.errors import ConfigError
from armor_async.store.files import replace_file
from armor_async.version import __version__


def assets(*names: str) -> str:
    return "\n".join((files("armor_async.report") / "assets" / name).read_text("utf-8") for name in names)


def document(title: str, script: str, data: Mapping[str, object], *, about: str = "", style: str = "") -> bytes:
    """`script` can use all of common.js and charts.js. It calls `start`, and reads each of `data` with `unpack`."""
    script = f"{assets('common.js', 'charts.js', 'vendor/chart.min.js')}\n{script}"
    style = f"{assets('common.css')}\n{style}"
    policy = (
        "default-src 'none'; base-uri 'none'; form-action 'none'; img-src data:; "
        f"script-src {_digest(script)}; style-src {_digest(style)}"
    )
    heading = {"title": title, "about": about, "version": __version__, "written_at": time()}
    blocks = "\n".join(
        f'<script type="text/plain" id="data-{name}">{_packed(value)}</script>'
        for name, value in {"heading": heading, **data}.items()
    )
    return Template(assets("document.html")).substitute(policy=policy, style=style, data=blocks, script=script).encode()


def write_files(contents: Mapping[Path, bytes]) -> list[Path]:
    for path, content in contents.items():
        try:
            replace_file(path, [content], durable=False)
        except OSError as error:
            raise ConfigError(f"Cannot write to {path.parent}: {error.strerror}.") from error
    return list(contents)


def _packed(value: object) -> str:
    """Base64 has no character that could end the element around it."""
    return b64encode(gzip.compress(orjson.dumps(value), compresslevel=1, mtime=0)).decode()


def _digest(source: str) -> str:
    return f"'sha256-{b64encode(sha256(source.encode()).digest()).decode()}'"
