"""Where a model's requests go, and the credentials that may go with them."""

import re
from base64 import b64encode
from collections.abc import Mapping
from urllib.parse import quote

import httpx

from armor_async.errors import ConfigError
from armor_async.models.providers.catalog import Provider
from armor_async.models.providers.clouds import CLOUDS
from armor_async.models.providers.credentials import Credential, Key, header_value
from armor_async.models.providers.spec import ModelSpec

_LOOPBACK = re.compile(r"localhost|::1|127(\.\d+){3}")
_BETWEEN_URLS = re.compile(r"\s*,\s*(?=[A-Za-z][\w+.-]*://)")
# Providers quote a rejected key with only its middle masked.
_CREDENTIALS = re.compile(r"(?<=://)[^/\s]+(?=@)|\b(sk-|AIza|AQ\.)[\w*.-]{8,}")
_SHORTEST_SECRET = 4  # hiding a placeholder key such as "x" would garble every message


class Access:
    """`bases` has a URL for each replica. They may hold passwords; `address_of` gives what may be shown."""

    def __init__(self, spec: ModelSpec, provider: Provider, env: Mapping[str, str], own: Mapping[str, str]) -> None:
        self._spec = spec
        self._provider = provider
        self._own_headers = own
        self._headers = {"content-type": "application/json", "user-agent": "armor-async", **provider.headers}
        for header, variable in provider.header_variables.items():
            if env.get(variable, "").strip():
                self._headers[header] = header_value(variable, env[variable])

        configured = env.get(provider.url_variable or "", "").strip()
        named = spec.base_url or configured
        urls = self._parse(named) if named or not provider.base_url else []
        self.credential = self._credential(env)
        if provider.cloud:
            self.credential.place |= CLOUDS[provider.cloud].locate(env)
        if spec.base_url and not provider.self_hosted:
            for url in urls:
                self._require_key_owner(url, configured)
        urls = urls or self._parse(str(provider.base_url).format_map(self.credential.place))
        self.bases = list(dict.fromkeys(url.copy_with(path=self._api_path(url)) for url in urls))
        # A header may be echoed whole, or without the word before its token.
        self._secrets = {part for value in own.values() for part in (value, value.rpartition(" ")[2])}
        for url in urls:
            self._secrets |= {value for name, value in url.params.multi_items() if name != "api-version"}
            if url.userinfo:
                self._secrets |= {_basic_token(url), url.userinfo.decode(), url.password or url.username}

    def url(self, base: httpx.URL, path: str) -> httpx.URL:
        model = quote(self._spec.model.removeprefix("models/"), safe="" if self._provider.cloud == "aws" else ":@/")
        return base.copy_with(
            userinfo=b"", path=base.path.rstrip("/") + path.format(model=model, **self.credential.place)
        )

    def headers(self, base: httpx.URL) -> dict[str, str]:
        basic = {"authorization": f"Basic {_basic_token(base)}"} if base.userinfo else {}
        return {**self._headers, **self.credential.headers, **basic, **self._own_headers}

    def scrub(self, text: str) -> str:
        for secret in sorted(self._secrets | self.credential.secrets, key=len, reverse=True):
            if len(secret) >= _SHORTEST_SECRET:
                text = text.replace(secret, "***")
        return _CREDENTIALS.sub("***", text)

    def _parse(self, text: str) -> list[httpx.URL]:
        remedy = f"Write {self._spec.name}@https://HOST/PATH, or set {self._provider.url_variable}."
        if not text:
            raise ConfigError(f"{self._spec.name} needs a base URL. {remedy}")
        try:
            urls = [httpx.URL(part) for part in _BETWEEN_URLS.split(text.rstrip(", "))]
        except httpx.InvalidURL:
            urls = [httpx.URL()]
        for url in urls:
            usable = url.scheme in ("http", "https") and url.host and (url.port or 0) <= 65535
            if not usable or "," in url.host + url.path:
                raise ConfigError(f"A base URL of {self._spec.name} is not an http:// or https:// address. {remedy}")
        return urls

    def _api_path(self, url: httpx.URL) -> str:
        path = url.path.rstrip("/").removesuffix("/chat/completions")
        if root := self._provider.api_root:
            return path.removesuffix(root) + root
        return path or ("/v1" if self._provider.self_hosted or self._provider.cache_controls else "")

    def _require_key_owner(self, url: httpx.URL, configured: str) -> None:
        """A key goes to its provider, to this machine, or to the host that the user set beside it."""
        provider = self._provider
        own = url.scheme == "https" and any(re.fullmatch(host, url.host) for host in provider.hosts)
        beside = configured and _origin(url) in map(_origin, self._parse(configured))
        if not (own or beside or on_this_machine(url)):
            raise ConfigError(
                f"{self._spec.name} would send {self.credential.name} to {url.scheme}://{url.host}, which is not "
                "that provider's address. For another provider or your own server, use compatible:MODEL@URL "
                f"and put its key in COMPATIBLE_API_KEY. For a gateway that takes it, set {provider.url_variable}."
            )

    def _credential(self, env: Mapping[str, str]) -> Credential:
        provider = self._provider
        variables = " or ".join(provider.key_variables)
        if variable := next((name for name in provider.key_variables if env.get(name, "").strip()), None):
            return Key(variable, provider.key_header, env)
        if provider.self_hosted:
            return Credential(variables)
        if provider.cloud:
            return CLOUDS[provider.cloud](env, or_else=variables and f" To use a key, set {variables}.")
        raise ConfigError(f"{self._spec.name} needs a key. Set {variables} in the environment or in .env.")


def address_of(base: httpx.URL) -> str:
    return str(base.copy_with(userinfo=b"", query=None, fragment=None))


def on_this_machine(url: httpx.URL) -> bool:
    return bool(_LOOPBACK.fullmatch(url.host))


def _origin(url: httpx.URL) -> tuple[str, str, int | None]:
    return url.scheme, url.host, url.port


def _basic_token(url: httpx.URL) -> str:
    return b64encode(f"{url.username}:{url.password}".encode()).decode()
