"""What tokens cost, in US dollars."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from math import isfinite
from typing import Any, NamedTuple

from armor_async.errors import ConfigError
from armor_async.models.call import Attempt
from armor_async.models.providers import Endpoint
from armor_async.models.providers.catalog import PROVIDERS
from armor_async.models.providers.spec import ModelSpec
from armor_async.usage import Usage

_MILLION = 1e6
_FLEX_SHARE = 0.5
_PRIORITY_FACTOR = 2.0
_QUOTED_RATES = ("prompt", "completion", "input_cache_read", "input_cache_write")


class Rates(NamedTuple):
    """Dollars per million tokens."""

    input: float
    output: float
    cache_read: float
    cache_write: float


@dataclass(frozen=True, slots=True)
class Price:
    rates: Rates
    # In rising order. A prompt longer than the threshold moves all of a call's tokens to these rates.
    long_context: tuple[tuple[int, Rates], ...] = ()

    def cost(self, usage: Usage, flex: bool) -> float:
        prompt, read, written, output, _ = usage
        input_rate, output_rate, read_rate, write_rate = self._rates_at(prompt)
        fresh = prompt - read - written if prompt > read + written else 0
        dollars = (fresh * input_rate + read * read_rate + written * write_rate + output * output_rate) / _MILLION
        return dollars * _FLEX_SHARE if flex else dollars

    def ceiling(self, input_tokens: int, max_tokens: int, priority: bool = False) -> float:
        """The most that such a call can cost."""
        input_rate, output_rate, read_rate, write_rate = self._rates_at(input_tokens)
        dollars = (input_tokens * max(input_rate, read_rate, write_rate) + max_tokens * output_rate) / _MILLION
        return dollars * _PRIORITY_FACTOR if priority else dollars

    def _rates_at(self, input_tokens: int) -> Rates:
        rates = self.rates
        for threshold, higher in self.long_context:
            if input_tokens > threshold:
                rates = higher
        return rates


def cost_of(attempt: Attempt, price: Price | None) -> float | None:
    """What the provider says it charged, or else what the tokens cost on the tier that served them."""
    if attempt.cost is not None or price is None or attempt.usage is None:
        return attempt.cost
    return price.cost(attempt.usage, attempt.flex) * (_PRIORITY_FACTOR if attempt.priority else 1)


async def price_for_cap(endpoint: Endpoint, overrides: Mapping[str, str]) -> Price:
    """A gateway may route a call to any of its upstreams, so a cap counts on the dearest."""
    spec, quoted = endpoint.spec, None
    if PROVIDERS[spec.provider].states_cost and not overrides.keys() & {spec.name, spec.model}:
        quoted = _dearest(await endpoint.get("/models/{model}/endpoints"))
    return quoted or required_price(spec, overrides)


def required_price(spec: ModelSpec, overrides: Mapping[str, str]) -> Price:
    if price := price_of(spec, overrides):
        return price
    raise ConfigError(
        f"--max-cost needs the price of {spec.name}. Give it in dollars per million tokens: --price {spec.name}=IN,OUT"
    )


def _dearest(listing: Any) -> Price | None:
    try:
        quotes = [upstream["pricing"] for upstream in listing["data"]["endpoints"]]
        rates = [max(float(quote.get(name) or 0) for quote in quotes) * _MILLION for name in _QUOTED_RATES]
    except (LookupError, TypeError, ValueError, AttributeError):
        return None
    return Price(Rates(*rates)) if all(isfinite(rate) and rate >= 0 for rate in rates) else None


def price_of(spec: ModelSpec, overrides: Mapping[str, str]) -> Price | None:
    """None if the price is unknown. Overrides are keyed by `provider:model` or by model."""
    for name in (spec.name, spec.model):
        if name in overrides:
            return _parse_override(name, overrides[name])
    if spec.provider == "local":
        return Price(Rates(0, 0, 0, 0))
    price_list = PROVIDERS[spec.provider].price_list
    return _listed_price(price_list, spec.model.removeprefix("models/")) if price_list else None


def _parse_override(name: str, text: str) -> Price:
    try:
        rates = [float(rate) for rate in text.split(",")]
    except ValueError:
        rates = []
    if not 2 <= len(rates) <= 4 or not all(isfinite(rate) and rate >= 0 for rate in rates):
        raise ConfigError(
            f"The price of {name} is {text!r}. Write in,out[,cache_read[,cache_write]] "
            "in dollars per million tokens, such as 0.25,1.5."
        )
    return Price(Rates(*(rates + rates[:1] * 2)[:4]))


@cache
def _listed_price(price_list: str, model: str) -> Price | None:
    from genai_prices.data_snapshot import get_snapshot

    try:
        _, listing = get_snapshot().find_provider_model(model, None, price_list, None)
    except LookupError:
        return None
    # Where the price depends on the hour, take the highest, so that a cost cap holds all night.
    now = datetime.now(UTC)
    prices = [_converted(listing.get_prices(now.replace(hour=hour))) for hour in range(24)]
    return max(filter(None, prices), key=lambda price: price.rates, default=None)


def _converted(listed: Any) -> Price | None:
    if listed.input_mtok is None or listed.output_mtok is None:
        return None
    columns = [listed.input_mtok, listed.output_mtok, listed.cache_read_mtok, listed.cache_write_mtok]
    columns = [listed.input_mtok if column is None else column for column in columns]

    def rates_at(tokens: int) -> Rates:
        return Rates(*(_rate_at(column, tokens) for column in columns))

    thresholds = sorted({tier.start for column in columns for tier in getattr(column, "tiers", ())})
    return Price(rates_at(0), tuple((threshold, rates_at(threshold + 1)) for threshold in thresholds))


def _rate_at(column: Any, tokens: int) -> float:
    """A column is a number, or a base rate with tiers."""
    reached = [tier.price for tier in getattr(column, "tiers", ()) if tokens > tier.start]
    return float(reached[-1] if reached else getattr(column, "base", column))
