"""Where a model's requests go, and the credentials that may go with them."""

import re
from base64 import b64encode
from collections.abc import Mapping

import httpx

from armor_async.errors import ConfigError
from armor_async.models.providers.catalog import PROVIDERS
from armor_async.models.providers.spec import ModelSpec

_LOOPBACK = re.compile(r"localhost|::1|127(\.\d+){3}")
_HEADER_SAFE = re.compile(r"[!-~]+")
# Providers quote a rejected key with only its middle masked.
_CREDENTIALS = re.compile(r"(?<=://)[^/\s]+(?=@)|\b(sk-|AIza|AQ\.)[\w*.-]{8,}")
_SHORTEST_SECRET = 4  # hiding a placeholder key such as "x" would garble every message


class Access:
    def __init__(self, spec: ModelSpec, env: Mapping[str, str]) -> None:
        self._spec = spec
        self._provider = provider = PROVIDERS[spec.provider]
        self._secrets: list[str] = []
        self.key_variable = next((name for name in provider.key_variables if env.get(name, "").strip()), None)
        self.headers = {"content-type": "application/json", "user-agent": "armor-async", **provider.headers}
        for header, variable in provider.header_variables.items():
            if env.get(variable, "").strip():
                self.headers[header] = _header_value(env, variable)

        configured = env.get(provider.url_variable or "", "").strip()
        url = self._parse(spec.base_url or configured or provider.base_url)
        if spec.base_url and not provider.self_hosted:
            self._require_key_owner(url, configured)
        self._add_key(env)
        self._add_url_credentials(url)
        self._base = url.copy_with(userinfo=b"", path=self._api_path(url))
        self.address = str(self._base.copy_with(query=None, fragment=None))

    def url(self, path: str) -> httpx.URL:
        return self._base.copy_with(path=self._base.path.rstrip("/") + path)

    def scrub(self, text: str) -> str:
        for secret in sorted(self._secrets, key=len, reverse=True):
            if len(secret) >= _SHORTEST_SECRET:
                text = text.replace(secret, "***")
        return _CREDENTIALS.sub("***", text)

    def _parse(self, text: str | None) -> httpx.URL:
        remedy = f"Write {self._spec.name}@https://HOST/PATH, or set {self._provider.url_variable}."
        if not text:
            raise ConfigError(f"{self._spec.name} needs a base URL. {remedy}")
        try:
            url = httpx.URL(text)
        except httpx.InvalidURL:
            url = httpx.URL()
        if url.scheme not in ("http", "https") or not url.host or (url.port or 0) > 65535:
            raise ConfigError(f"The base URL of {self._spec.name} is not an http:// or https:// address. {remedy}")
        return url

    def _api_path(self, url: httpx.URL) -> str:
        path = url.path.rstrip("/").removesuffix("/chat/completions")
        if root := self._provider.api_root:
            return path.removesuffix(root) + root
        return path or ("/v1" if self._provider.self_hosted or self._provider.cache_controls else "")

    def _require_key_owner(self, url: httpx.URL, configured: str) -> None:
        """A key goes to its provider, to this machine, or to the host that the user set beside it."""
        provider = self._provider
        own = url.scheme == "https" and any(f".{url.host}".endswith(f".{domain}") for domain in provider.domains)
        if own or _LOOPBACK.fullmatch(url.host) or (configured and _origin(self._parse(configured)) == _origin(url)):
            return
        raise ConfigError(
            f"{self._spec.name} would send {provider.key_variables[0]} to {url.scheme}://{url.host}, which is not "
            "that provider's address. For another provider or your own server, use compatible:MODEL@URL "
            f"and put its key in COMPATIBLE_API_KEY. For a gateway that takes this key, set {provider.url_variable}."
        )

    def _add_key(self, env: Mapping[str, str]) -> None:
        provider = self._provider
        if self.key_variable:
            key = _header_value(env, self.key_variable)
            self.headers[provider.key_header] = f"Bearer {key}" if provider.key_header == "authorization" else key
            self._secrets.append(key)
        elif not provider.self_hosted:
            variables = " or ".join(provider.key_variables)
            raise ConfigError(f"{self._spec.name} needs a key. Set {variables} in the environment or in .env.")

    def _add_url_credentials(self, url: httpx.URL) -> None:
        self._secrets += [value for name, value in url.params.multi_items() if name != "api-version"]
        if url.userinfo:
            token = b64encode(f"{url.username}:{url.password}".encode()).decode()
            self.headers["authorization"] = f"Basic {token}"
            self._secrets += [token, url.userinfo.decode(), url.password or url.username]


def _origin(url: httpx.URL) -> tuple[str, str, int | None]:
    return url.scheme, url.host, url.port


def _header_value(env: Mapping[str, str], variable: str) -> str:
    value = env[variable].strip()
    if not _HEADER_SAFE.fullmatch(value):
        raise ConfigError(f"{variable} holds a space, a line break or a character outside ASCII. Copy it again.")
    return value
