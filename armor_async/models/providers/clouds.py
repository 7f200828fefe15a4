"""Credentials from the libraries of Google, AWS and Microsoft. Construction reads settings and sends nothing."""

import os
import re
from collections.abc import Mapping
from datetime import UTC
from importlib import import_module
from time import time
from typing import Any, ClassVar

import httpx

from armor_async.errors import ConfigError
from armor_async.models.providers.credentials import Credential

_EARLY_SECONDS = 240.0  # a library that caches a token gives a new one in its last five minutes
_AWS_POLL_SECONDS = 60.0  # botocore renews some minutes ahead, when it is asked
_REGION_IN_HOST = re.compile(r"bedrock-runtime(?:-fips)?\.([a-z0-9-]+)\.(?:vpce\.)?amazonaws\.com$")
_REGION = re.compile(r"[a-z0-9-]+")


class Cloud(Credential):
    title: ClassVar[str]
    library: ClassVar[str]
    extra: ClassVar[str]
    variables: ClassVar[tuple[str, ...]]

    def __init__(self, env: Mapping[str, str], or_else: str) -> None:
        super().__init__(self.title)
        self.or_else = or_else
        try:
            import_module(self.library)
        except ImportError:
            raise ConfigError(f'To use {self.title}, run: pip install ".[{self.extra}]".{or_else}') from None
        # The libraries read the process's environment, and would pass over .env for some other account.
        os.environ.update({name: env[name] for name in self.variables if name in env})
        self.secrets = {env[name] for name in self.variables if name in env and "SECRET" in name}
        self.renew_at = 0.0

    @classmethod
    def locate(cls, env: Mapping[str, str]) -> dict[str, str]:
        return {}


class Google(Cloud):
    title, library, extra = "your Google Cloud credentials", "google.auth.transport.requests", "vertex"
    variables = (
        *("GOOGLE_APPLICATION_CREDENTIALS", "GOOGLE_CLOUD_PROJECT"),
        *("GOOGLE_CLOUD_LOCATION", "GOOGLE_CLOUD_QUOTA_PROJECT"),
    )

    @classmethod
    def locate(cls, env: Mapping[str, str]) -> dict[str, str]:
        region = _region(env.get("GOOGLE_CLOUD_LOCATION", "global"), "GOOGLE_CLOUD_LOCATION", "us-central1")
        prefixes = {"global": "aiplatform", "us": "aiplatform.us.rep", "eu": "aiplatform.eu.rep"}
        return {"region": region, "host": f"{prefixes.get(region, f'{region}-aiplatform')}.googleapis.com"}

    def fetch(self) -> tuple[dict[str, str], float]:
        import google.auth
        from google.auth.transport.requests import Request

        found: Any
        found, project = google.auth.default(["https://www.googleapis.com/auth/cloud-platform"])
        if not (project := project or found.quota_project_id):
            raise ConfigError("They name no project. Set GOOGLE_CLOUD_PROJECT.")
        found.refresh(Request())
        self.place["project"] = project
        billed = {"x-goog-user-project": found.quota_project_id} if found.quota_project_id else {}
        expiry = found.expiry.replace(tzinfo=UTC).timestamp() if found.expiry else time() + 3600
        return self.bearer(found.token) | billed, _before(expiry)


class Azure(Cloud):
    title, library, extra = "your Microsoft Entra ID credentials", "azure.identity", "azure"
    variables = (
        *("AZURE_TENANT_ID", "AZURE_CLIENT_ID", "AZURE_CLIENT_SECRET", "AZURE_CLIENT_CERTIFICATE_PATH"),
        *("AZURE_FEDERATED_TOKEN_FILE", "AZURE_AUTHORITY_HOST", "AZURE_TOKEN_CREDENTIALS"),
    )

    def fetch(self) -> tuple[dict[str, str], float]:
        from azure.identity import DefaultAzureCredential

        domain = "us" if os.environ.get("AZURE_AUTHORITY_HOST", "").rstrip("/").endswith(".us") else "com"
        with DefaultAzureCredential() as chain:  # a new one, since an old one would repeat a rejected token
            token = chain.get_token(f"https://cognitiveservices.azure.{domain}/.default")
        return self.bearer(token.token), _before(token.expires_on)


class Aws(Cloud):
    title, library, extra = "your AWS credentials", "botocore.session", "bedrock"
    variables = (
        *("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_PROFILE"),
        *("AWS_ROLE_ARN", "AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"),
        *("AWS_REGION", "AWS_DEFAULT_REGION"),
    )
    signs = True
    _source: Any = None

    @classmethod
    def locate(cls, env: Mapping[str, str]) -> dict[str, str]:
        named = env.get("AWS_REGION") or env.get("AWS_DEFAULT_REGION") or _region_of_profile()
        region = _region(named, "AWS_REGION", "us-east-1")
        return {"region": region, "host": f"bedrock-runtime.{region}.amazonaws.com"}

    def fetch(self) -> tuple[dict[str, str], float]:
        from botocore.session import Session

        rejected = time() < self.renew_at  # so the files that the keys came from may have changed
        if rejected or self._source is None:
            self._source = Session().get_credentials()
        if self._source is None:
            raise ConfigError("None were found. Set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.")
        self._keys = keys = self._source.get_frozen_credentials()
        self.secrets = self.secrets | {keys.access_key, keys.secret_key, keys.token or ""}
        return {}, time() + _AWS_POLL_SECONDS

    def signature(self, url: httpx.URL, body: bytes) -> dict[str, str]:
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest

        request = AWSRequest("POST", str(url), data=body)
        region = named[1] if (named := _REGION_IN_HOST.search(url.host)) else self.place["region"]
        SigV4Auth(self._keys, "bedrock", region).add_auth(request)
        return dict(request.headers)


CLOUDS: dict[str, type[Cloud]] = {"google": Google, "azure": Azure, "aws": Aws}


def _before(expiry: float) -> float:
    now = time()
    return max(expiry - _EARLY_SECONDS, (now + expiry) / 2, now + 0.5)


def _region(name: str, variable: str, example: str) -> str:
    if not _REGION.fullmatch(name):  # it becomes part of the host that gets the credentials
        raise ConfigError(f"Set {variable} to a region's name, such as {example}.")
    return name


def _region_of_profile() -> str:
    try:
        from botocore.exceptions import BotoCoreError
        from botocore.session import Session
    except ImportError:  # a Bedrock API key needs no library
        return ""
    try:
        return Session().get_config_variable("region") or ""
    except BotoCoreError as error:
        raise ConfigError(f"Cannot read your AWS profile: {error}") from None
