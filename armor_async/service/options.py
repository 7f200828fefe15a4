"""The service's own settings: flags first, then ARMOR_SERVE_* variables, then `.env`."""

from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, ValidationError
from pydantic_settings import BaseSettings

from armor_async.errors import ConfigError
from armor_async.formats.answers import stated_reasoning
from armor_async.scoring.scorer import SERVICE_DEADLINE_SECONDS
from armor_async.settings import Settings, provider_environment


class Options(BaseSettings):
    # Not ARMOR_PORT, which Kubernetes sets to a URL wherever a service is named armor.
    model_config = Settings.model_config | {"env_prefix": "ARMOR_SERVE_"}

    host: str = Field("127.0.0.1", min_length=1)
    port: int = Field(8400, ge=0, le=65_535)
    deadline: float = Field(SERVICE_DEADLINE_SECONDS, gt=0, allow_inf_nan=False)
    max_body_mb: float = Field(32, gt=0, allow_inf_nan=False)
    max_queued: int = Field(100_000, gt=0)
    max_scoring: int = Field(50_000, gt=0)
    harden: bool = False
    harden_share: float = Field(0.15, gt=0, allow_inf_nan=False)
    reasoning: Annotated[str, AfterValidator(stated_reasoning)] = Field("", validate_default=True)

    @classmethod
    def load(cls, **given: Any) -> Self:
        try:
            return cls(**{name: value for name, value in given.items() if value is not None})
        except ValidationError as error:
            first = error.errors()[0]
            raise ConfigError(f"--{str(first['loc'][0]).replace('_', '-')}: {first['msg']}") from None


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


def token_for(host: str, token: str | None, file: Path | None) -> str | None:
    """Only loopback may go without one."""
    if token is None and file is None:
        env = provider_environment()
        token = env.get("ARMOR_TOKEN")
        file = Path(env["ARMOR_TOKEN_FILE"]) if "ARMOR_TOKEN_FILE" in env else None
    if token is None and file is not None:
        try:
            token = file.read_text("utf-8-sig").strip()
        except (OSError, UnicodeDecodeError) as error:
            raise ConfigError(f"Cannot read the token's file ({type(error).__name__}).") from None
    if token is None and not is_loopback(host):
        raise ConfigError(
            f"Whoever can reach {host} could spend your money, so the service needs a token there. "
            "Make one with `openssl rand -hex 32`, and put it in ARMOR_TOKEN or give --token-file."
        )
    if token is not None and not (token and all("!" <= character <= "~" for character in token)):
        raise ConfigError("The token should be one word of printable ASCII, and not empty.")
    return token
